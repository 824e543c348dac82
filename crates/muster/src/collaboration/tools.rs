//! The tools through which agents reach each other. Their effect is stored in the same commit as their result.

use muster_model::ToolSpec;
use muster_tools::{ToolError, parse_arguments, schema_for};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::blackboard::VALUE_BYTES;
use crate::Mail;
use crate::run::{Change, Context};
use crate::team::{quoted, suggestion};
use crate::types::text::brief;
use crate::{Agent, Team};

pub(crate) const ASK_AGENT: &str = "ask_agent";
pub(crate) const BLACKBOARD_TOOLS: [&str; 2] = ["memory_write", "memory_read"];
pub(crate) const TEAM_TOOLS: [&str; 4] = ["memory_write", "memory_read", "send_message", ASK_AGENT];
const DEEPEST_QUESTION: usize = 3;

/// Leave a note for your teammates. It is not a file.
#[derive(Deserialize, JsonSchema)]
struct MemoryWrite {
    key: String,
    #[schemars(with = "String")]
    value: Value,
}

/// Read your teammates' notes.
#[derive(Deserialize, JsonSchema)]
struct MemoryRead {
    key: Option<String>,
    agent: Option<String>,
}

/// Send a message. It arrives at the recipient's next turn, and no reply comes back.
#[derive(Deserialize, JsonSchema)]
struct SendMessage {
    content: String,
    /// An agent, or `*` for all.
    to: Option<String>,
    /// In place of `to`.
    topic: Option<String>,
}

/// Ask a teammate and wait for the answer.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Question {
    agent: String,
    question: String,
}

impl Question {
    /// Who is asked and what, unless that would go round in a circle or too deep.
    pub fn read<'a>(
        arguments: Value,
        team: &'a Team,
        askers: &[&str],
    ) -> Result<(&'a Agent, String), ToolError> {
        let Self {
            agent: name,
            question,
        } = parse_arguments(arguments)?;
        let unknown = || {
            format!(
                "there is no agent {}; {}",
                quoted(&name),
                suggestion(&name, team.agent_names())
            )
        };
        let agent = team.find_agent(&name).ok_or_else(unknown)?;
        if askers.contains(&&*name) {
            return Err(format!(
                "{} is waiting for you, so asking would be a cycle; answer with what you have",
                quoted(&name)
            )
            .into());
        }
        if askers.len() > DEEPEST_QUESTION {
            return Err(format!(
                "questions go at most {DEEPEST_QUESTION} agents deep; answer with what you have"
            )
            .into());
        }
        Ok((agent, question))
    }
}

pub(crate) fn team_tool_spec(name: &str, team: &Team, user: &Agent) -> Option<ToolSpec> {
    let (mut description, parameters) = match name {
        "memory_write" => schema_for::<MemoryWrite>(),
        "memory_read" => schema_for::<MemoryRead>(),
        "send_message" => schema_for::<SendMessage>(),
        ASK_AGENT => schema_for::<Question>(),
        _ => return None,
    };
    if !BLACKBOARD_TOOLS.contains(&name) {
        let described = |agent: &Agent| {
            agent.role.as_ref().map_or(agent.name.clone(), |role| {
                format!("{} ({})", agent.name, brief(role, 80))
            })
        };
        let others: Vec<String> = team
            .agents
            .iter()
            .filter(|agent| agent.name != user.name)
            .take(50)
            .map(described)
            .collect();
        description.push_str(&format!(" Teammates: {}.", others.join(", ")));
    }
    Some(ToolSpec::new(name, description, parameters))
}

/// Runs any of them but `ask_agent`. The change must be recorded before the next await.
pub(crate) fn run_team_tool(
    run: &Context,
    agent: &str,
    name: &str,
    arguments: Value,
) -> Result<(String, Change), ToolError> {
    let given = |text: Option<String>| text.filter(|text| !text.is_empty());
    match name {
        "memory_write" => {
            let MemoryWrite { key, value } = parse_arguments(arguments)?;
            let value = value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned);
            if key.len() + value.len() > VALUE_BYTES {
                return Err("a note holds at most 16,000 bytes; write a file instead".into());
            }
            Ok((
                format!("Noted as {agent}/{key}."),
                run.blackboard.write(agent, &key, &value, Change::default()),
            ))
        }
        "memory_read" => {
            let MemoryRead { key, agent } = parse_arguments(arguments)?;
            let found = run
                .blackboard
                .look_up(given(agent).as_deref(), given(key).as_deref());
            Ok((
                if found.is_empty() {
                    "There is no such note.".to_owned()
                } else {
                    found
                },
                Change::default(),
            ))
        }
        "send_message" => {
            let SendMessage { content, to, topic } = parse_arguments(arguments)?;
            let mail = Mail {
                from: agent.to_owned(),
                to: given(to),
                topic: given(topic),
                content,
            };
            Ok(run
                .bus
                .send(&run.team, mail, |recipients, change| match recipients {
                    [] => ("Sent, but no agent is listening.".to_owned(), change),
                    _ => (format!("Sent to {}.", recipients.join(", ")), change),
                })?)
        }
        _ => Err(format!("the tool {} is not available in this process", quoted(name)).into()),
    }
}
