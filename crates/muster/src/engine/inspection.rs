//! What a team would do, worked out without running it. A team file is code, so people should read this first.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::Serialize;

use super::{Engine, Setting, Shared};
use crate::store::records::Definition;
use crate::team::{Agent, Flow, McpServer, Provider, Team, agents_in_use};
use crate::types::Error;
use crate::workspace::extra_writable_folders;

/// The reach of a valid team.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// Each agent, with its tools.
    pub agents: Vec<(String, Vec<String>)>,
    /// How many tasks it has.
    pub tasks: usize,
    /// The commands that must pass on the finished work.
    pub checks: Vec<String>,
    /// The patterns of the files that no agent may change.
    pub protect: Vec<String>,
    /// Each model, with the address that its prompts go to.
    pub models: BTreeSet<(String, String)>,
    /// The variables that are read: keys, and those passed to commands by name.
    pub variables: BTreeSet<String>,
    /// The commands that the engine itself would start.
    pub commands: BTreeSet<String>,
    /// Each MCP server in use, with the command that starts it outside the sandbox, or its address.
    pub servers: BTreeSet<(String, String)>,
    /// Each outside agent, with its program and the files that its own login copies.
    pub outside_agents: Vec<(String, String)>,
    /// The folders that agents and commands could write.
    pub writable: Vec<PathBuf>,
    /// Whether commands could use the network.
    pub network: bool,
    /// The private hosts that `web_fetch` could reach.
    pub private_hosts: Vec<String>,
    /// The tools, keys and files that were left out in reading the team, or read as something else.
    pub notices: Vec<String>,
    /// The model, limits and the like, each with where it was set.
    pub settings: Vec<Setting>,
}

impl Shared {
    pub(super) async fn define_for_any_goal(&self, team: Team) -> Result<Definition, Error> {
        // With no tasks, any goal would bring in the coordinator.
        let goal = team.tasks.is_empty().then(String::new);
        self.define(team, Flow::Team { goal }).await
    }
}

fn outside_agent(agent: &Agent) -> Option<(String, String)> {
    let acp = agent.acp.as_ref()?;
    let words = [acp.program()]
        .into_iter()
        .chain(acp.args.iter().map(String::as_str));
    let command = Vec::from_iter(words).join(" ");
    let access = match acp.login_files() {
        _ if !acp.own_login => "metered".to_owned(),
        [] => "not metered".to_owned(),
        files => format!("not metered, with copies of ~/{}", files.join(" and ~/")),
    };
    Some((agent.name.clone(), format!("{command} ({access})")))
}

impl Engine {
    /// Validates a team as [`Engine::start`] would, and says what it could reach. No model is called.
    pub async fn inspect(&self, team: Team) -> Result<Inspection, Error> {
        let shared = &self.0;
        let definition = shared.define_for_any_goal(team).await?;
        let resources = shared.resolve(&definition, &shared.workspace, definition.team.budget())?;
        let team = &definition.team;
        let endpoints = resources.models.endpoints.values();
        let providers = endpoints
            .clone()
            .filter_map(|endpoint| team.providers.get(endpoint.provider()));
        let mut commands: BTreeSet<String> = team
            .tasks
            .iter()
            .flat_map(|task| &task.checks)
            .chain(&team.checks)
            .chain(
                team.worktrees
                    .iter()
                    .flat_map(|settings| settings.setup.iter().flatten()),
            )
            .cloned()
            .collect();
        let runs_commands = !commands.is_empty()
            || team.agents.iter().any(|agent| agent.acp.is_some())
            || resources.toolbox.tools.contains_key("bash");
        commands.extend(
            providers
                .clone()
                .filter_map(|provider| provider.api_key_command.clone()),
        );
        commands.extend(team.notify.clone());
        let mut writable = extra_writable_folders(
            &shared.environment,
            &shared.workspace,
            if runs_commands {
                &team.sandbox.write
            } else {
                &[]
            },
        );
        if runs_commands
            || resources
                .toolbox
                .tools
                .values()
                .any(|tool| tool.changes_files)
        {
            let folder = match team.worktrees {
                Some(_) => shared
                    .worktree_source(team, &shared.workspace)
                    .pools_folder(),
                None => shared.workspace.clone(),
            };
            writable.insert(0, folder);
        }
        let agents = agents_in_use(&definition.flow, team).into_iter();
        let servers = super::servers::servers_in_use(&definition);
        let reach = |server: &McpServer| {
            server
                .url
                .iter()
                .chain(&server.command)
                .chain(&server.args)
                .cloned()
                .collect::<Vec<_>>()
                .join(" ")
        };
        Ok(Inspection {
            outside_agents: agents.clone().filter_map(outside_agent).collect(),
            servers: servers
                .iter()
                .map(|(name, server)| ((*name).clone(), reach(server)))
                .collect(),
            agents: agents
                .map(|agent| (agent.name.clone(), agent.tools.clone().unwrap_or_default()))
                .collect(),
            tasks: team.tasks.len(),
            checks: team.checks.clone(),
            protect: team.protect.clone(),
            models: endpoints
                .clone()
                .map(|endpoint| (endpoint.id.clone(), endpoint.address.clone()))
                .collect(),
            variables: endpoints
                .filter_map(|endpoint| endpoint.key_env.clone())
                .chain(team.sandbox.env.clone())
                .chain(providers.flat_map(Provider::variables).map(str::to_owned))
                .chain(
                    servers
                        .values()
                        .flat_map(|server| server.variables().map(str::to_owned)),
                )
                .collect(),
            network: runs_commands && team.sandbox.allows_network(),
            private_hosts: team.sandbox.fetch.clone(),
            notices: team.notices.clone(),
            settings: shared.settings_of(&definition),
            commands,
            writable,
        })
    }
}
