//! From a team and a job to something that can run, with every fault found before any model is called.

use std::collections::HashMap;
use std::path::Path;

use muster_model::{Catalog, Endpoint};
use muster_tools::{BUILTIN_TOOLS, builtin_tool, sandbox_support};

use super::Shared;
use super::servers::servers_in_use;
use crate::collaboration::TEAM_TOOLS;
use crate::flows::{cast, players};
use crate::job::Flow;
use crate::run::{Definition, Places, Resources};
use crate::team::{Fault, McpServer, quoted};
use crate::{Agent, Error, Team};

/// Shorter values are placeholders such as `none`, and taking them out of text would only garble it.
const SHORTEST_KEY: usize = 8;
/// What the guides of local servers and databases say to use, and which ordinary files and paths hold too.
const PLACEHOLDERS: [&str; 6] = [
    "lm-studio",
    "lmstudio",
    "not-needed",
    "placeholder",
    "password",
    "postgres",
];

impl Shared {
    pub(super) fn catalog(&self, team: &Team, workspace: &Path) -> Catalog {
        let providers = team
            .providers
            .iter()
            .map(|(name, provider)| (name.clone(), provider.clone().into()))
            .collect();
        Catalog::new(
            self.environment.clone(),
            providers,
            self.home.clone(),
            workspace.to_owned(),
        )
    }

    /// Fills in the built-in agents and the default model, and validates the result.
    pub(super) async fn define(&self, mut team: Team, mut flow: Flow) -> Result<Definition, Error> {
        let is_valid_name = |name: &str| {
            (1..=64).contains(&name.len())
                && name
                    .bytes()
                    .all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b))
        };
        if let Some(tool) = self.tools.iter().find(|tool| !is_valid_name(&tool.name)) {
            return Err(Error::Usage(format!(
                "the tool name {} must match [A-Za-z0-9_-]{{1,64}}",
                quoted(&tool.name)
            )));
        }
        let own_tools = self.tools.iter().map(|tool| tool.name.as_str());
        let tools: Vec<&str> = BUILTIN_TOOLS
            .into_iter()
            .chain(TEAM_TOOLS)
            .chain(own_tools)
            .collect();
        let catalog = self.catalog(&team, &self.workspace);
        if !team.agent_files.is_empty() {
            let model = match team.model.first() {
                Some(model) => Some(model.clone()),
                None => catalog.default_model().await,
            };
            let on_anthropic = model.is_some_and(|model| {
                model.starts_with("anthropic/") || model.starts_with("claude-")
            });
            team.read_agent_files(&self.workspace, &self.environment, on_anthropic)?;
        }
        cast(&mut flow, &mut team)
            .and_then(|()| team.validate(&tools))
            .map_err(|fault| team.explain(fault))?;
        if team.model.is_empty()
            && players(&flow, &team)
                .iter()
                .any(|agent| agent.model.is_empty())
        {
            let found = catalog.default_model().await;
            team.model = vec![found.ok_or_else(|| Error::NoModel {
                can_serve_locally: catalog.has_llama_server(),
            })?];
        }
        let team_file = team.source.as_ref().and_then(|source| source.path.clone());
        Ok(Definition {
            sandboxed: !team.unsandboxed,
            flow,
            team,
            team_file,
        })
    }

    /// All that a run needs in this process, with its MCP servers started.
    pub(super) async fn equip(
        &self,
        definition: &Definition,
        workspace: &Path,
        has_cost_limit: bool,
    ) -> Result<Resources, Error> {
        let mut resources = self.resolve(definition, workspace, has_cost_limit)?;
        self.start_servers(definition, workspace, &mut resources)
            .await?;
        Ok(resources)
    }

    /// Finds the definition's models and tools in this process, and checks that it may run here.
    pub(super) fn resolve(
        &self,
        definition: &Definition,
        workspace: &Path,
        has_cost_limit: bool,
    ) -> Result<Resources, Error> {
        let Definition { flow, team, .. } = definition;
        if matches!(flow, Flow::Custom { name, .. } if !self.flows.contains_key(name)) {
            return Err(Error::Usage(format!(
                "this program has no flow {}; use the one that defines it",
                quoted(flow.name())
            )));
        }
        let (catalog, players) = (self.catalog(team, workspace), players(flow, team));
        let (mut endpoints, mut tools) = (HashMap::new(), HashMap::new());
        for agent in &players {
            for name in if agent.model.is_empty() {
                &team.model
            } else {
                &agent.model
            } {
                if !endpoints.contains_key(name) {
                    endpoints.insert(
                        name.clone(),
                        self.endpoint(&catalog, team, agent, name, has_cost_limit)?,
                    );
                }
            }
            for name in agent
                .tool_names()
                .filter(|name| !TEAM_TOOLS.contains(name) && team.server_of(name).is_none())
            {
                let own = || self.tools.iter().rfind(|tool| tool.name == name).cloned();
                if !tools.contains_key(name) {
                    let missing = || {
                        Error::Usage(format!(
                            "this program has no tool {}; use the one that defines it",
                            quoted(name)
                        ))
                    };
                    tools.insert(
                        name.to_owned(),
                        own().or_else(|| builtin_tool(name)).ok_or_else(missing)?,
                    );
                }
            }
        }
        if definition.sandboxed {
            self.check_sandbox(definition, &players, workspace)?;
        }
        for (name, server) in servers_in_use(definition) {
            if let Some(unset) = server
                .required_variables()
                .find(|variable| self.environment.get(variable).is_none())
            {
                return Err(Error::Mcp(format!(
                    "the MCP server {} needs the variable {unset}, which is not set",
                    quoted(name)
                )));
            }
        }
        let keys = catalog
            .key_variables()
            .chain(team.mcp.values().flat_map(McpServer::secrets))
            .filter_map(|name| self.environment.get(name))
            .filter(|key| key.len() >= SHORTEST_KEY && !PLACEHOLDERS.contains(key));
        Ok(Resources {
            endpoints,
            tools,
            keys: keys.map(str::to_owned).collect(),
            ..Resources::default()
        })
    }

    pub(super) fn endpoint(
        &self,
        catalog: &Catalog,
        team: &Team,
        agent: &Agent,
        name: &str,
        needs_price: bool,
    ) -> Result<Endpoint, Error> {
        let mut endpoint = match self.models.get(name) {
            Some(model) => Endpoint::custom(name, model.clone()),
            None => catalog.endpoint(name).map_err(|error| {
                let path: &[&str] = match (
                    agent.model.is_empty(),
                    std::ptr::eq(agent, &team.coordinator),
                ) {
                    (true, _) => &["model", name],
                    (false, true) => &["coordinator", "model", name],
                    (false, false) => &["agents", &agent.name, "model", name],
                };
                // The file's model is not at fault where a flag has replaced it.
                let whose = if agent.model.is_empty() {
                    String::new()
                } else {
                    format!(" (the agent {} sets it for itself)", quoted(&agent.name))
                };
                let is_from_file = team
                    .source
                    .as_ref()
                    .is_some_and(|source| source.text.contains(name));
                Error::Model(
                    team.explain(Fault::at(
                        if is_from_file { path } else { &[] },
                        format!("{error}{whose}"),
                    ))
                    .to_string(),
                )
            })?,
        };
        endpoint.price = team
            .prices
            .get(name)
            .or(team.prices.get(&endpoint.id))
            .copied()
            .or(endpoint.price);
        if needs_price && endpoint.price.is_none() {
            let example = format!(
                "prices: {{\"{}\": {{input: 1.0, output: 4.0}}}}",
                endpoint.id
            );
            return Err(Error::Usage(format!(
                "a cost limit needs the price of {}; add `{example}` (USD for a million tokens) to the team file",
                endpoint.id
            )));
        }
        Ok(endpoint)
    }

    fn check_sandbox(
        &self,
        Definition { flow, team, .. }: &Definition,
        players: &[&Agent],
        workspace: &Path,
    ) -> Result<(), Error> {
        let uses = |tool: &str| players.iter().any(|agent| agent.has_tool(tool));
        let has_checks = team.tasks.iter().any(|task| !task.checks.is_empty())
            || matches!(flow, Flow::Deliver(d) if !d.checks.is_empty());
        let runs_commands = uses("bash") || has_checks;
        if runs_commands {
            sandbox_support(team.sandbox.allows_network())
                .map_err(|why| Error::NoSandbox(format!("this team runs commands, and {why}")))?;
        }
        if !runs_commands && !uses("file_write") && !uses("file_edit") {
            return Ok(());
        }
        let home = self
            .environment
            .get("HOME")
            .and_then(|home| Path::new(home).canonicalize().ok());
        let guarded = [
            ("your home folder", home.as_ref()),
            ("muster's state folder (MUSTER_HOME)", Some(&self.home)),
        ];
        let opened = Places::opened_folders(self, workspace, &team.sandbox.write);
        for folder in opened.iter().map(|folder| &**folder).chain([workspace]) {
            if let Some((what, _)) = guarded
                .iter()
                .find(|(_, path)| path.is_some_and(|path| path.starts_with(folder)))
            {
                let role = if folder == workspace {
                    "the workspace"
                } else {
                    "the `sandbox.write` folder"
                };
                return Err(Error::Usage(format!(
                    "{role} {} contains {what}, which agents must not write; use a folder for the project alone",
                    folder.display()
                )));
            }
        }
        Ok(())
    }
}
