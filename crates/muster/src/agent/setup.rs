//! An agent's system prompt and tool definitions. They are stored at first use and never change
//! within a run, because caches and reasoning signatures are bound to their exact bytes.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use muster_journal::JournalError;
use muster_model::ToolSpec;
use muster_tools::{BUILTIN_TOOLS, lock};

use super::team_tools::team_tool_spec;
use crate::runtime::{Models, Risks, Toolbox};
use crate::store::records::Setup;
use crate::store::{Change, Log, Logs, Recorder, RunStore};
use crate::team::tool_names::BLACKBOARD_TOOLS;
use crate::team::{Agent, Flow, Team, only_reads};
use crate::workspace::Workdir;

const PROJECT_NOTES_BYTES: u64 = 32_000;
/// About what a protocol puts around each tool's definition.
const TOOL_WRAPPING_BYTES: usize = 64;

pub(crate) struct Setups {
    /// By the name of each one's log.
    pub stored: Mutex<HashMap<String, Arc<Setup>>>,
    pub flow: Arc<Flow>,
    pub team: Arc<Team>,
    pub workdir: Workdir,
    pub models: Arc<Models>,
    pub toolbox: Arc<Toolbox>,
    pub risks: Arc<Risks>,
    pub recorder: Arc<Recorder>,
}

impl Setups {
    pub async fn read(
        store: &RunStore,
    ) -> Result<Mutex<HashMap<String, Arc<Setup>>>, JournalError> {
        let stored = store.read_all(&Logs::setups()).await?.into_iter();
        Ok(Mutex::new(
            stored
                .map(|stored| (stored.log.name().to_owned(), Arc::new(stored.record)))
                .collect(),
        ))
    }

    pub fn of(&self, agent: &Agent) -> Arc<Setup> {
        let log = if self.team.is_coordinator(agent) {
            Log::coordinator_setup()
        } else {
            Log::agent_setup(&agent.name)
        };
        let mut stored = lock(&self.stored);
        let setup = stored.entry(log.name().to_owned()).or_insert_with(|| {
            let setup = self.compose(agent);
            self.recorder
                .record(Change::default().record(&log, 0, &setup));
            Arc::new(setup)
        });
        setup.clone()
    }

    fn compose(&self, agent: &Agent) -> Setup {
        let system = self.system_prompt(agent);
        let tools = self.tools(agent);
        let size_of = |tool: &ToolSpec| {
            tool.name.len()
                + tool.description.len()
                + tool.parameters.to_string().len()
                + TOOL_WRAPPING_BYTES
        };
        let size = system.len() + tools.iter().map(size_of).sum::<usize>();
        Setup {
            system,
            tools,
            size: size as u64,
        }
    }

    fn tools(&self, agent: &Agent) -> Vec<ToolSpec> {
        let only_reading = only_reads(&self.flow, agent);
        let mut names: Vec<&str> = agent
            .tool_names()
            .flat_map(|name| self.toolbox.granted_by(name, only_reading))
            .collect();
        if self.team.shares_memory_with(agent) {
            names.extend(BLACKBOARD_TOOLS);
        }
        let mut tools: Vec<ToolSpec> = Vec::new();
        for name in names {
            if tools.iter().any(|listed| listed.name == name) {
                continue;
            }
            match self.toolbox.tools.get(name) {
                Some(tool) => tools.push(ToolSpec::new(
                    name,
                    &tool.description,
                    tool.parameters.clone(),
                )),
                None => tools.extend(team_tool_spec(name, &self.team, agent)),
            }
        }
        tools
    }

    fn system_prompt(&self, agent: &Agent) -> String {
        let own = match (&agent.instructions, &agent.role) {
            (Some(instructions), _) => instructions.clone(),
            (None, Some(role)) => format!("You are {}. Your role: {role}", agent.name),
            (None, None) => String::new(),
        };
        let notes = self.project_notes(agent).unwrap_or_default();
        format!("{}\n\n{notes}", own.trim()).trim().to_owned()
    }

    /// The workspace's `AGENTS.md`, for an agent that can touch its files.
    fn project_notes(&self, agent: &Agent) -> Option<String> {
        BUILTIN_TOOLS.iter().find(|tool| agent.has_tool(tool))?;
        // About a quarter of the smallest window that the agent may meet, at four bytes a token.
        let limit = self.models.smallest_window(agent).min(PROJECT_NOTES_BYTES);
        let notes = self.workdir.files.start_of("AGENTS.md", limit);
        if notes.is_none() && self.workdir.root().join("AGENTS.md").exists() {
            self.risks.record(
                "AGENTS.md was left out, because it is not a UTF-8 text file inside the workspace",
            );
        }
        let notes = notes.filter(|notes| !notes.trim().is_empty())?;
        let may_be_cut = notes.len() as u64 >= limit / 10 * 9;
        let ending = if may_be_cut {
            "\n[it may go on; read the file for the rest]"
        } else {
            ""
        };
        Some(format!(
            "## The project's AGENTS.md\n{}{ending}",
            notes.trim()
        ))
    }
}
