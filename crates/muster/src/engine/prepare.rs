//! From a team and a job to something that can run, with every fault found before any model is called.

use std::collections::HashMap;
use std::path::Path;

use muster_model::{Catalog, CatalogError, Endpoint, Environment, GOOGLE_KEY, Tariff};
use muster_tools::{AnyTool, BUILTIN_TOOLS, FetchPolicy, WEB_FETCH, builtin_tool, web_fetch};

use super::EngineCore;
use super::servers::servers_in_use;
use crate::runtime::{Models, Secrets, Toolbox};
use crate::store::records::{Definition, RunOptions};
use crate::team::tool_names::{ASK_USER, READING, TEAM_TOOLS};
use crate::team::{
    Agent, Flow, McpServer, ModelsAtHand, Overrides, Problem, Provider, Team, add_built_ins,
    agents_in_use, possible_reviewers, spare_agents,
};
use crate::types::text::quoted;
use crate::types::{Budget, Error};

/// What a definition's names stand for in this process.
pub(crate) struct Resources {
    pub models: Models,
    pub toolbox: Toolbox,
    pub secrets: Secrets,
    /// The names of the agents that the coordinator can give tasks to.
    pub roster: Vec<String>,
    /// The built-in one. `None` where there is nothing to review, or no model for it.
    pub reviewer: Option<Agent>,
}

#[derive(Default)]
struct Found {
    endpoints: HashMap<String, Endpoint>,
    tools: HashMap<String, AnyTool>,
}

fn is_valid_tool_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    (1..=64).contains(&name.len()) && name.chars().all(is_allowed)
}

/// Whether any of its agents has a tool that could write.
pub(super) fn may_change_files(definition: &Definition) -> bool {
    let only_reads = |tool: &str| {
        READING.contains(&tool)
            || TEAM_TOOLS.contains(&tool)
            || [WEB_FETCH, ASK_USER].contains(&tool)
    };
    let mut agents = definition.team.agents.iter();
    agents.any(|agent| agent.acp.is_some() || !agent.tool_names().all(only_reads))
}

impl EngineCore {
    pub(super) fn catalog(&self, team: &Team, workspace: &Path) -> Catalog {
        self.catalog_in(&self.environment, team, workspace)
    }

    pub(super) fn catalog_in(
        &self,
        environment: &Environment,
        team: &Team,
        workspace: &Path,
    ) -> Catalog {
        let providers = team.providers.iter();
        let providers = providers.map(|(name, own)| (name.clone(), own.config(environment)));
        Catalog::new(
            environment.clone(),
            providers.collect(),
            self.home.clone(),
            workspace.to_owned(),
        )
    }

    /// Fills in the built-in agents and the default model, and validates the result.
    pub(super) async fn define(&self, team: Team, flow: Flow) -> Result<Definition, Error> {
        let mut definition = self.define_but_for_the_model(team, flow).await?;
        self.fill_in_the_model(&mut definition).await?;
        Ok(definition)
    }

    pub(super) async fn fill_in_the_model(&self, definition: &mut Definition) -> Result<(), Error> {
        let Definition { flow, team, .. } = definition;
        let lacks_one = |agent: &&Agent| agent.model.is_empty() && !agent.has_its_own_login();
        if team.model.is_empty() && agents_in_use(flow, team).iter().any(lacks_one) {
            let catalog = self.catalog(team, &self.workspace);
            let found = catalog.default_model().await;
            team.model = vec![found.ok_or_else(|| Error::NoModel {
                can_serve_locally: catalog.has_llama_server(),
            })?];
        }
        Ok(())
    }

    pub(super) async fn define_but_for_the_model(
        &self,
        team: Team,
        mut flow: Flow,
    ) -> Result<Definition, Error> {
        let mut overrides = Overrides::of(&team);
        if let Flow::Team { goal: Some(goal) } = &flow {
            overrides.goal = Some(goal.clone());
        }
        let mut team = self.with_config(team)?;
        let mut allowed_by_config = team.allow.clone();
        allowed_by_config.retain(|pattern| team.has_from_config(&["allow", pattern]));
        let given = RunOptions {
            overrides,
            model_in_file: team.in_file.model.clone(),
            allowed_by_config,
        };
        let own_tools: Vec<&str> = self.tools.iter().map(|tool| &*tool.name).collect();
        if let Some(name) = own_tools.iter().find(|name| !is_valid_tool_name(name)) {
            let message = format!(
                "the tool name {} must match [A-Za-z0-9_-]{{1,64}}",
                quoted(name)
            );
            return Err(Error::Usage(message));
        }
        // A team may have an MCP server of such a name, and then means that.
        let mut opt_in = vec![WEB_FETCH, ASK_USER];
        opt_in.retain(|tool| !team.mcp.contains_key(*tool));
        let tools = [&BUILTIN_TOOLS[..], &opt_in, &TEAM_TOOLS, &own_tools].concat();
        let catalog = self.catalog(&team, &self.workspace);
        if !team.agent_files.is_empty() {
            let model = match team.model.first() {
                Some(model) => Some(model.clone()),
                None => catalog.default_model().await,
            };
            let on_anthropic = model.is_some_and(|model| {
                model.starts_with("anthropic/") || model.starts_with("claude-")
            });
            let is_usable =
                |model: &str| self.models.contains_key(model) || catalog.endpoint(model).is_ok();
            let models = ModelsAtHand {
                on_anthropic,
                is_usable: &is_usable,
            };
            team.read_agent_files(&self.workspace, &self.environment, &models)?;
        }
        add_built_ins(&mut flow, &mut team).map_err(|problem| team.explain(problem))?;
        team.validate(&tools)
            .map_err(|problem| team.explain(problem))?;
        let team_file = team.source.as_ref().and_then(|source| source.path.clone());
        Ok(Definition {
            sandboxed: !team.unsandboxed,
            flow,
            team,
            team_file,
            given,
            has_a_queue: false,
            default_check: None,
            origin: None,
            project: None,
            remote: None,
        })
    }

    /// All that a run needs in this process, with its MCP servers started.
    pub async fn equip(
        &self,
        definition: &Definition,
        workspace: &Path,
        budget: Budget,
    ) -> Result<Resources, Error> {
        let mut resources = self.resolve(definition, workspace, budget)?;
        let endpoints = resources.models.endpoints.values();
        futures_util::future::join_all(endpoints.map(Endpoint::learn_key)).await;
        self.start_servers(definition, workspace, &mut resources)
            .await?;
        Ok(resources)
    }

    /// Finds the definition's models and tools in this process, and checks that it may run here.
    pub(super) fn resolve(
        &self,
        definition: &Definition,
        workspace: &Path,
        budget: Budget,
    ) -> Result<Resources, Error> {
        let catalog = self.catalog(&definition.team, workspace);
        self.resolve_from(&catalog, definition, workspace, budget)
    }

    pub(super) fn resolve_from(
        &self,
        catalog: &Catalog,
        definition: &Definition,
        workspace: &Path,
        budget: Budget,
    ) -> Result<Resources, Error> {
        let Definition { flow, team, .. } = definition;
        if matches!(flow, Flow::Custom { name, .. } if !self.flows.contains_key(name)) {
            let name = quoted(flow.name());
            return Err(Error::Usage(format!(
                "this program has no flow {name}; use the one that defines it"
            )));
        }
        let agents = agents_in_use(flow, team);
        let mut found = Found::default();
        for agent in &agents {
            self.find_for(agent, team, catalog, (workspace, budget), &mut found)?;
        }
        self.check_sandbox(definition, &agents, workspace)?;
        self.check_server_variables(definition)?;

        let mut roster: Vec<String> = team.agent_names().map(str::to_owned).collect();
        let servers = servers_in_use(definition);
        for agent in spare_agents(flow, team) {
            let mut own_servers = agent.tool_names().filter_map(|tool| team.server_of(tool));
            let is_usable = own_servers.all(|(name, _)| servers.contains_key(name))
                && !agent.asks_teammates()
                && self.check_sandbox(definition, &[agent], workspace).is_ok()
                && self
                    .find_for(agent, team, catalog, (workspace, budget), &mut found)
                    .is_ok();
            if !is_usable {
                roster.retain(|name| name != agent.name());
            }
        }
        let mut reviewers = possible_reviewers(flow, team)
            .into_iter()
            .filter(|_| may_change_files(definition));
        let reviewer = reviewers.find_map(|mut reviewer| {
            if self
                .check_sandbox(definition, &[&reviewer], workspace)
                .is_err()
            {
                reviewer = reviewer.tools(READING);
            }
            let is_usable = self
                .find_for(&reviewer, team, catalog, (workspace, budget), &mut found)
                .is_ok();
            is_usable.then_some(reviewer)
        });
        Ok(Resources {
            reviewer,
            models: Models::new(found.endpoints, team.model.clone()),
            toolbox: Toolbox {
                tools: found.tools,
                ..Toolbox::default()
            },
            secrets: self.secrets(catalog, team),
            roster,
        })
    }

    /// Adds an agent's models and tools, but for those of MCP servers.
    fn find_for(
        &self,
        agent: &Agent,
        team: &Team,
        catalog: &Catalog,
        (workspace, budget): (&Path, Budget),
        found: &mut Found,
    ) -> Result<(), Error> {
        let models = Models::names_of(agent, &team.model, false).iter();
        let models = models.chain(&agent.retry_model);
        for name in models.clone() {
            if !found.endpoints.contains_key(name) {
                let endpoint = self.endpoint(catalog, team, agent, name)?;
                require_price(&endpoint, budget)?;
                found.endpoints.insert(name.clone(), endpoint);
            }
        }
        let own: Vec<&Endpoint> = models
            .filter_map(|name| found.endpoints.get(name))
            .collect();
        self.check_outside_agent(agent, team, &own, workspace, budget)?;
        let mut names: Vec<&str> = agent.tool_names().collect();
        if team.coordinator_reads(agent) {
            names.extend(READING);
        }
        for name in names {
            let asks_the_user = name == ASK_USER && self.tools.iter().all(|own| own.name != name);
            let is_supplied_elsewhere =
                asks_the_user || TEAM_TOOLS.contains(&name) || team.server_of(name).is_some();
            if !is_supplied_elsewhere && !found.tools.contains_key(name) {
                found.tools.insert(name.to_owned(), self.tool(name, team)?);
            }
        }
        Ok(())
    }

    /// A program's own tool replaces a built-in one of the same name.
    fn tool(&self, name: &str, team: &Team) -> Result<AnyTool, Error> {
        let own = self.tools.iter().rfind(|tool| tool.name == name).cloned();
        let built_in = || match name {
            WEB_FETCH => Some(web_fetch(FetchPolicy {
                network: team.sandbox.allows_network(),
                private_hosts: team.sandbox.fetch.clone(),
            })),
            _ => builtin_tool(name),
        };
        own.or_else(built_in).ok_or_else(|| {
            Error::Usage(format!(
                "this program has no tool {}; use the one that defines it",
                quoted(name)
            ))
        })
    }

    pub(super) fn secrets(&self, catalog: &Catalog, team: &Team) -> Secrets {
        let variables = catalog
            .key_variables()
            .chain(team.providers.values().flat_map(Provider::secrets))
            .chain(team.mcp.values().flat_map(McpServer::secrets));
        let values = variables.filter_map(|name| self.environment.get(name));
        let values = values.chain(self.secrets.iter().map(String::as_str));
        let real = values.filter(|key| Secrets::is_real(key));
        Secrets {
            from_variables: real.map(str::to_owned).collect(),
            from_commands: catalog.printed_keys(),
            from_files: Vec::new(),
        }
    }

    /// Google's key also serves its other APIs, so `sandbox.env` can pass it on.
    pub(super) fn keys_kept_from_commands(&self, secrets: &Secrets, team: &Team) -> Vec<String> {
        let is_passed = team.sandbox.env.iter().any(|name| name == GOOGLE_KEY);
        let passed = self.environment.get(GOOGLE_KEY).filter(|_| is_passed);
        let mut keys = secrets.from_variables.clone();
        keys.retain(|key| passed != Some(key));
        keys
    }

    fn check_server_variables(&self, definition: &Definition) -> Result<(), Error> {
        for (name, server) in servers_in_use(definition) {
            let mut required = server.required_variables();
            if let Some(unset) = required.find(|name| self.environment.get(name).is_none()) {
                let name = quoted(name);
                return Err(Error::Mcp(format!(
                    "the MCP server {name} needs the variable {unset}, which is not set"
                )));
            }
        }
        Ok(())
    }

    pub(super) fn endpoint(
        &self,
        catalog: &Catalog,
        team: &Team,
        agent: &Agent,
        name: &str,
    ) -> Result<Endpoint, Error> {
        let mut endpoint = match self.models.get(name) {
            Some(model) => Endpoint::custom(name, model.clone()),
            None => catalog
                .endpoint(name)
                .map_err(|error| self.model_error(team, agent, name, &error))?,
        };
        let provider = team.providers.get(endpoint.provider());
        let mut needed = provider.into_iter().flat_map(Provider::required_variables);
        if let Some(variable) = needed.find(|name| !catalog.has_variable(name)) {
            let error = CatalogError::Unset {
                model: endpoint.id,
                variable: variable.to_owned(),
            };
            return Err(self.model_error(team, agent, name, &error));
        }
        let own_price = team.prices.get(name).or(team.prices.get(&endpoint.id));
        endpoint.tariff = own_price.copied().map(Tariff::from).or(endpoint.tariff);
        Ok(endpoint)
    }

    /// The error with the line of the file that names the model.
    fn model_error(&self, team: &Team, agent: &Agent, name: &str, error: &CatalogError) -> Error {
        let is_for_retries = agent.retry_model.iter().any(|model| model == name);
        let own = (!agent.model.is_empty()).then_some("model");
        let own_key = is_for_retries.then_some("retry_model").or(own);
        let mut path = match own_key {
            Some(key) if team.is_coordinator(agent) => vec!["coordinator", key, name],
            Some(key) => vec!["agents", &agent.name, key, name],
            None => vec!["model", name],
        };
        let mut message = error.to_string();
        if own_key.is_some() {
            let agent = quoted(&agent.name);
            message.push_str(&format!(" (the agent {agent} sets it for itself)"));
        } else if team.has_from_config(&["model"])
            && let Ok(config) = self.config()
        {
            return Error::Model(config.explain(Problem::at(&path, message)).to_string());
        }
        // The file's model is not at fault where the caller has replaced it.
        if !team.source.iter().any(|source| source.text.contains(name)) {
            path.clear();
        }
        Error::Model(team.explain(Problem::at(&path, message)).to_string())
    }
}

fn require_price(endpoint: &Endpoint, budget: Budget) -> Result<(), Error> {
    if budget.cost.is_none() || endpoint.tariff.is_some() {
        return Ok(());
    }
    let id = &endpoint.id;
    Err(Error::Usage(format!(
        "a cost limit needs the price of {id}; add `prices: {{\"{id}\": {{input: 1.0, output: 4.0}}}}` \
         (USD for a million tokens) to the team file"
    )))
}
