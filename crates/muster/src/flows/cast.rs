//! The built-in agents, and which agents a job needs.

use muster_tools::BUILTIN_TOOLS;

use crate::collaboration::ASK_AGENT;
use crate::job::Flow;
use crate::team::{Fault, READING, quoted, suggestion};
use crate::{Agent, Task, Team};

const WRITING: [&str; 3] = ["bash", "file_write", "file_edit"];
const GENERAL_AGENT: &str = "agent";

fn built_in(name: &str, instructions: &str, tools: &[&str]) -> Agent {
    Agent::new(name)
        .instructions(instructions.trim())
        .tools(tools.iter().copied())
}

fn built_in_team() -> Vec<Agent> {
    vec![
        built_in(
            "architect",
            include_str!("../prompts/team/architect.md"),
            &READING,
        )
        .role("Designs larger changes. Cannot write files"),
        built_in(
            "developer",
            include_str!("../prompts/team/developer.md"),
            &BUILTIN_TOOLS,
        )
        .role("Writes files and runs commands"),
        built_in(
            "reviewer",
            include_str!("../prompts/team/reviewer.md"),
            &READING,
        )
        .role("Reviews finished work. Cannot write files"),
    ]
}

fn roles(flow: &Flow) -> Vec<Agent> {
    match flow {
        Flow::Agent { agent: None, .. } => {
            vec![built_in(
                GENERAL_AGENT,
                include_str!("../prompts/agent.md"),
                &BUILTIN_TOOLS,
            )]
        }
        Flow::Deliver(_) => vec![
            built_in(
                "planner",
                include_str!("../prompts/deliver/planner.md"),
                &READING,
            ),
            built_in(
                "reviewer",
                include_str!("../prompts/deliver/reviewer.md"),
                &READING,
            ),
            built_in(
                "executor",
                include_str!("../prompts/deliver/executor.md"),
                &BUILTIN_TOOLS,
            )
            .max_turns(150),
            built_in(
                "verifier",
                include_str!("../prompts/deliver/verifier.md"),
                &["bash", "file_read", "grep", "glob"],
            ),
        ],
        Flow::Debate { .. } => vec![
            built_in("pro", include_str!("../prompts/debate/pro.md"), &[]),
            built_in("con", include_str!("../prompts/debate/con.md"), &[]),
            built_in("judge", include_str!("../prompts/debate/judge.md"), &[]),
        ],
        Flow::Roleplay { .. } => vec![
            built_in(
                "planner",
                include_str!("../prompts/roleplay/planner.md"),
                &[],
            ),
            built_in(
                "executor",
                include_str!("../prompts/roleplay/executor.md"),
                &[],
            ),
            built_in("critic", include_str!("../prompts/roleplay/critic.md"), &[]),
        ],
        _ => Vec::new(),
    }
}

/// Fills in the agents and tasks that the job brings with it.
pub(crate) fn cast(flow: &mut Flow, team: &mut Team) -> Result<(), Fault> {
    let roles = roles(flow);
    if team.agents.is_empty() && roles.is_empty() {
        team.agents = built_in_team();
        team.shared_memory.get_or_insert(true);
    }
    roles.into_iter().for_each(|role| team.adopt(role));
    team.coordinator.name = "coordinator".to_owned();
    match flow {
        Flow::Team { goal } => {
            *goal = goal
                .take()
                .or(team.goal.take().filter(|goal| !goal.trim().is_empty()))
        }
        Flow::Agent { agent, prompt } => {
            let name = agent.as_deref().unwrap_or(GENERAL_AGENT);
            if team.find_agent(name).is_none() {
                return Err(
                    Fault::at(&[], format!("the team has no agent {}", quoted(name)))
                        .hint(suggestion(name, team.agent_names())),
                );
            }
            team.tasks = vec![Task::new(name, &*prompt).agent(name)];
            team.approve.retain(|what| what != "plan");
        }
        _ => team.tasks.clear(),
    }
    if matches!(flow, Flow::Deliver(_)) {
        let judges = team
            .agents
            .iter_mut()
            .filter(|agent| only_reads(flow, agent));
        judges.flat_map(|agent| &mut agent.tools).for_each(|tools| {
            tools.retain(|tool| !WRITING.contains(&tool.as_str()) && tool != ASK_AGENT)
        });
    }
    Ok(())
}

/// A delivery's planner and reviewer cannot write, nor ask someone who can, whatever the team file says.
pub(crate) fn only_reads(flow: &Flow, agent: &Agent) -> bool {
    matches!(flow, Flow::Deliver(_)) && ["planner", "reviewer"].contains(&&*agent.name)
}

/// The agents that may be called, which are the ones whose models must work.
pub(crate) fn players<'a>(flow: &Flow, team: &'a Team) -> Vec<&'a Agent> {
    let roles = roles(flow);
    let assigned: std::collections::HashSet<Option<&str>> = team
        .tasks
        .iter()
        .map(|task| task.agent.as_deref())
        .collect();
    let plays = |agent: &&Agent| match flow {
        Flow::Plan { .. } => false,
        Flow::Team { .. } | Flow::Agent { .. } => {
            assigned.is_empty()
                || assigned.contains(&None)
                || assigned.contains(&Some(&*agent.name))
        }
        Flow::Custom { .. } => true,
        _ => roles.iter().any(|role| role.name == agent.name),
    };
    let mut players: Vec<&Agent> = team.agents.iter().filter(plays).collect();
    if players.iter().any(|agent| agent.has_tool(ASK_AGENT)) {
        players = team.agents.iter().collect();
    }
    players.extend(
        matches!(flow, Flow::Plan { .. } | Flow::Team { goal: Some(_) })
            .then_some(&team.coordinator),
    );
    players
}
