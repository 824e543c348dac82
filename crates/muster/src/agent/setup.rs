//! An agent's system prompt and tool definitions. They are stored at first use and never change within a run,
//! because caches and reasoning signatures are bound to their exact bytes.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use muster_journal::{Journal, JournalError};
use muster_model::ToolSpec;
use muster_tools::{BUILTIN_TOOLS, lock};
use serde::{Deserialize, Serialize};

use crate::Agent;
use crate::collaboration::{BLACKBOARD_TOOLS, team_tool_spec};
use crate::flows::only_reads;
use crate::run::{Change, Context, decode};

const PROJECT_NOTES_BYTES: u64 = 32_000;

#[derive(Serialize, Deserialize)]
pub(super) struct Setup {
    pub system: String,
    pub tools: Vec<ToolSpec>,
    /// The bytes that a model reads for both.
    pub size: u64,
}

pub(crate) struct Setups(Mutex<HashMap<String, Arc<Setup>>>);

impl Setups {
    pub async fn read(journal: &dyn Journal, run: &str) -> Result<Self, JournalError> {
        let stored = journal
            .logs_under(run, "setup/")
            .await?
            .into_iter()
            .map(|entry| Ok((entry.key, decode(&entry.body)?)));
        Ok(Self(Mutex::new(
            stored.collect::<Result<_, JournalError>>()?,
        )))
    }

    /// Before any worker needs them, so that all workers read the same ones.
    pub fn store_all(&self, run: &Context) {
        crate::flows::players(&run.flow, &run.team)
            .into_iter()
            .for_each(|agent| drop(self.of(run, agent)));
    }

    pub(super) fn of(&self, run: &Context, agent: &Agent) -> Arc<Setup> {
        let key = if run.is_coordinator(agent) {
            "setup/coordinator".to_owned()
        } else {
            format!("setup/agent/{}", agent.name)
        };
        let mut setups = lock(&self.0);
        let setup = setups.entry(key).or_insert_with_key(|key| {
            let setup = compose(run, agent);
            run.recorder.record(Change::default().entry(key, 0, &setup));
            Arc::new(setup)
        });
        setup.clone()
    }
}

impl Context {
    pub fn is_coordinator(&self, agent: &Agent) -> bool {
        std::ptr::eq(agent, &self.team.coordinator)
    }

    pub fn shares_memory_with(&self, agent: &Agent) -> bool {
        self.team.shared_memory == Some(true) && !self.is_coordinator(agent)
    }
}

fn compose(run: &Context, agent: &Agent) -> Setup {
    let granted = BLACKBOARD_TOOLS
        .into_iter()
        .filter(|_| run.shares_memory_with(agent));
    let mut tools: Vec<ToolSpec> = Vec::new();
    let listed = agent
        .tool_names()
        .flat_map(|name| run.resources.granted_by(name, only_reads(&run.flow, agent)));
    for name in listed.chain(granted) {
        if tools.iter().all(|listed| listed.name != name) {
            let own = run
                .resources
                .tools
                .get(name)
                .map(|t| ToolSpec::new(name, &t.description, t.parameters.clone()));
            tools.extend(own.or_else(|| team_tool_spec(name, &run.team, agent)));
        }
    }
    let by_role = || {
        agent
            .role
            .as_ref()
            .map(|role| format!("You are {}. Your role: {role}", agent.name))
    };
    let own = agent
        .instructions
        .clone()
        .or_else(by_role)
        .unwrap_or_default();
    let system = format!(
        "{}\n\n{}",
        own.trim(),
        project_notes(run, agent).unwrap_or_default()
    )
    .trim()
    .to_owned();
    let size = system.len()
        + tools
            .iter()
            .map(|t| t.name.len() + t.description.len() + t.parameters.to_string().len() + 64)
            .sum::<usize>();
    Setup {
        system,
        tools,
        size: size as u64,
    }
}

/// The workspace's `AGENTS.md`, for an agent that can touch its files.
fn project_notes(run: &Context, agent: &Agent) -> Option<String> {
    BUILTIN_TOOLS.iter().find(|tool| agent.has_tool(tool))?;
    // About a quarter of the smallest window that the agent may meet, at four bytes a token.
    let windows = run.endpoints_of(agent).map(|endpoint| {
        agent
            .context_tokens
            .map_or(endpoint.context_tokens, u64::from)
    });
    let limit = windows.fold(PROJECT_NOTES_BYTES, u64::min);
    let notes = run.places.main.workspace.start_of("AGENTS.md", limit);
    if notes.is_none() && run.places.main.workspace.root().join("AGENTS.md").exists() {
        run.risk(
            "AGENTS.md was left out, because it is not a UTF-8 text file inside the workspace",
        );
    }
    let notes = notes.filter(|notes| !notes.trim().is_empty())?;
    let ending = if notes.len() as u64 >= limit / 10 * 9 {
        "\n[it may go on; read the file for the rest]"
    } else {
        ""
    };
    Some(format!(
        "## The project's AGENTS.md\n{}{ending}",
        notes.trim()
    ))
}
