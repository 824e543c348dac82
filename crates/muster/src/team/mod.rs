//! A team: its agents, tasks, models and limits. These types are also the team file's format.

mod acp;
mod addition;
mod agent;
mod agent_file;
mod backlog;
mod diagram;
mod file;
mod job;
mod lenient;
mod locate;
mod mcp;
mod open_multi_agent;
mod output_schema;
mod overrides;
mod personal;
mod placeholders;
mod problem;
mod protection;
mod provider;
mod roster;
mod settings;
mod shape;
mod task;
pub(crate) mod tool_names;
mod validate;
mod worktrees;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use muster_model::{Effort, Environment, Price};
use muster_tools::BUILTIN_TOOLS;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::{As, DefaultOnNull};

pub(crate) use self::acp::{Acp, Settings as AcpSettings};
pub(crate) use self::addition::{AddedTask, with_added};
pub use self::agent::Agent;
pub(crate) use self::agent_file::ModelsAtHand;
pub(crate) use self::backlog::Backlog;
pub use self::backlog::issues_needed_by;
pub(crate) use self::file::DEFAULT_FILE;
pub(crate) use self::job::Flow;
pub use self::job::{Delivery, Job};
use self::lenient::{LONGEST_SPAN, Span, is_default};
pub(crate) use self::mcp::{McpServer, ServerCommand};
pub(crate) use self::output_schema::OutputSchema;
pub(crate) use self::overrides::Overrides;
pub(crate) use self::personal::PersonalConfig;
use self::placeholders::with_variables;
pub(crate) use self::problem::Problem;
pub(crate) use self::protection::{Protection, anchored};
pub(crate) use self::provider::Provider;
pub(crate) use self::roster::{
    add_built_ins, agents_in_use, is_the_built_in_reviewer, only_reads, possible_reviewers,
    short_form, spare_agents,
};
pub(crate) use self::settings::{Limits, OnUnknown, SandboxSettings};
pub use self::settings::{ReviewPolicy, Scheduler};
pub(crate) use self::shape::{Shape, WorkBehind};
pub use self::task::Task;
pub(crate) use self::validate::check_tasks;
pub(crate) use self::worktrees::WorktreeSettings;
use crate::types::text::{quoted, suggestion};
use crate::types::{Budget, TeamError};

const DEFAULT_REPLANS: u32 = 3;

/// Agents, with the tasks, models and limits that they work under.
///
/// A team with no agents runs as the built-in one: architect, developer and reviewer. Settings that have no
/// method here are set in YAML, through [`Team::load`] or [`Team::from_yaml`].
#[serde_with::apply(
    _ => #[serde(skip_serializing_if = "is_default")],
    Vec<String> => #[serde(deserialize_with = "lenient::list")] #[schemars(with = "lenient::Texts")],
)]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Team {
    /// Where an editor finds this schema.
    #[serde(rename = "$schema", skip_serializing)]
    _editor_schema: Option<String>,
    /// For people. muster does not use it.
    #[serde(rename = "name", skip_serializing)]
    _name: Option<String>,
    // These three are open-multi-agent's, and are emptied as the file is read.
    #[serde(rename = "team", skip_serializing)]
    #[schemars(skip)]
    inner_team: Option<open_multi_agent::InnerTeam>,
    #[serde(skip_serializing)]
    #[schemars(skip)]
    orchestrator: Option<open_multi_agent::Orchestrator>,
    #[serde(rename = "maxConcurrency", skip_serializing)]
    #[schemars(skip)]
    max_concurrency: Option<usize>,
    /// What to achieve. A goal on the command line replaces it.
    pub(crate) goal: Option<String>,
    /// `provider/model`. A list is a fallback order.
    #[serde(alias = "defaultModel")]
    pub(crate) model: Vec<String>,
    /// How much models reason. Left out: each model's own default.
    pub(crate) effort: Option<Effort>,
    /// The agents, by name. Left out: architect, developer and reviewer.
    #[serde(deserialize_with = "lenient::agents")]
    #[schemars(with = "lenient::Agents")]
    pub(crate) agents: Vec<Agent>,
    /// The agent that plans a goal and writes the answer.
    #[serde(deserialize_with = "As::<DefaultOnNull>::deserialize")]
    pub(crate) coordinator: Agent,
    /// A fixed task graph. Left out: the coordinator plans one.
    #[serde(deserialize_with = "lenient::tasks")]
    pub(crate) tasks: Vec<Task>,
    /// Commands that must exit with 0 on the finished work. Left out: the project's test command. `[]` is none.
    #[serde(deserialize_with = "lenient::some_list")]
    #[schemars(with = "lenient::Texts")]
    pub(crate) checks: Option<Vec<String>>,
    /// Test files beside the usual ones, as patterns like those of `.gitignore`.
    pub(crate) tests: Vec<String>,
    /// Which changes the built-in reviewer reads. Default `auto`.
    pub(crate) review: Option<ReviewPolicy>,
    /// Files that no agent may change, delete or add, as patterns like those of `.gitignore`.
    pub(crate) protect: Vec<String>,
    /// How often the coordinator may add tasks. Default 3, or 0 where this file lists the tasks.
    pub(crate) replans: Option<u32>,
    /// Gives each task a git worktree, and lands the work on one branch. Its keys also hold for `deliver`.
    #[serde(deserialize_with = "worktrees::switch_or_settings")]
    #[schemars(with = "Option<worktrees::SwitchOrSettings>")]
    pub(crate) worktrees: Option<WorktreeSettings>,
    /// How tasks are ordered and given to agents.
    pub(crate) scheduler: Scheduler,
    /// Gives the agents a blackboard.
    #[serde(alias = "sharedMemory", deserialize_with = "lenient::switch")]
    pub(crate) shared_memory: Option<bool>,
    /// How much runs at once, and the budgets.
    #[serde(deserialize_with = "As::<DefaultOnNull>::deserialize")]
    pub(crate) limits: Limits,
    /// Gates: `plan`, `rounds`, or the name of a tool.
    pub(crate) approve: Vec<String>,
    /// Commands that need no gate, such as `git status` or `cargo test*`.
    pub(crate) allow: Vec<String>,
    /// A shell command for when a gate opens or the run ends. It reads `$MUSTER_MESSAGE`, and runs outside the sandbox.
    pub(crate) notify: Option<String>,
    /// What happens to a call that a crash cut.
    pub(crate) on_unknown: OnUnknown,
    /// What commands may do.
    #[serde(deserialize_with = "As::<DefaultOnNull>::deserialize")]
    pub(crate) sandbox: SandboxSettings,
    /// Model servers of your own, and changes to presets.
    #[serde(deserialize_with = "As::<DefaultOnNull>::deserialize")]
    pub(crate) providers: BTreeMap<String, Provider>,
    /// US dollars for a million tokens, by model.
    #[serde(deserialize_with = "As::<DefaultOnNull>::deserialize")]
    pub(crate) prices: BTreeMap<String, Price>,
    /// MCP servers, by name.
    #[serde(alias = "mcpServers", deserialize_with = "mcp::servers")]
    pub(crate) mcp: BTreeMap<String, McpServer>,
    /// Markdown agents: files, or folders of them.
    pub(crate) agent_files: Vec<String>,
    /// The settings that came from the person's own `config.yaml`, each as its path of keys.
    #[schemars(skip)]
    pub(crate) from_config: Vec<Vec<String>>,
    /// What its file said of the settings that methods can change.
    #[serde(skip)]
    pub(crate) in_file: Overrides,
    /// Tasks for an agent that can write, once the agents are known.
    #[serde(skip)]
    pub(crate) backlog: Backlog,
    /// What was left out of the files that it was read from.
    #[serde(skip)]
    pub(crate) notices: Vec<String>,
    /// Not a key, so that no file can turn the sandbox off.
    #[serde(skip)]
    pub(crate) unsandboxed: bool,
    #[serde(skip)]
    pub(crate) source: Option<Arc<file::Source>>,
}

impl Team {
    /// An empty team.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a team file, YAML or JSON.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, TeamError> {
        file::load(path.as_ref(), path.as_ref())
    }

    /// Reads a team from YAML or JSON text.
    ///
    /// ```
    /// let error = muster::Team::from_yaml("agnets: {}").unwrap_err();
    /// assert_eq!(error.to_string(), "line 1: unknown key `agnets`");
    /// ```
    pub fn from_yaml(text: &str) -> Result<Self, TeamError> {
        file::parse(file::Source {
            name: None,
            path: None,
            text: text.to_owned(),
        })
    }

    /// The JSON Schema of a team file, for editors.
    pub fn file_schema() -> serde_json::Value {
        let settings = schemars::generate::SchemaSettings::draft07();
        let schema = settings.into_generator().into_root_schema_for::<Self>();
        schema.to_value()
    }

    /// Sets the model, as `provider/model`, of every agent that names none.
    pub fn model(mut self, model: impl Into<String>) -> Self {
        self.model = vec![model.into()];
        self
    }

    /// Adds a model to use when those before it are down.
    pub fn fallback(mut self, model: impl Into<String>) -> Self {
        self.model.push(model.into());
        self
    }

    /// Sets how much models reason, for every agent that does not say.
    pub fn effort(mut self, effort: Effort) -> Self {
        self.effort = Some(effort);
        self
    }

    /// Adds an agent.
    pub fn agent(mut self, agent: Agent) -> Self {
        self.agents.push(agent);
        self
    }

    /// Adds a task.
    pub fn task(mut self, task: Task) -> Self {
        self.tasks.push(task);
        self
    }

    /// Adds a command that must exit with 0 on the finished work, or the run is not done.
    pub fn check(mut self, command: impl Into<String>) -> Self {
        let command = command.into();
        self.in_file.checks.retain(|own| *own != command);
        let checks = self.checks.get_or_insert_default();
        if !checks.contains(&command) {
            checks.push(command);
        }
        self
    }

    /// Drops its checks, and does not put the project's test command in their place. Tasks keep theirs.
    pub fn without_checks(mut self) -> Self {
        self.in_file.without_checks = false;
        self.checks = Some(Vec::new());
        self
    }

    /// Sets which changes the built-in reviewer reads.
    pub fn review(mut self, when: ReviewPolicy) -> Self {
        self.in_file.review = None;
        self.review = Some(when);
        self
    }

    /// Keeps agents from changing, deleting or adding the files of a pattern like those of `.gitignore`.
    pub fn protect(mut self, pattern: impl Into<String>) -> Self {
        let pattern = pattern.into();
        self.in_file.protect.retain(|own| *own != pattern);
        self.protect.push(pattern);
        self
    }

    /// Sets how often the coordinator may add tasks. Default 3, or 0 where the team has its own.
    pub fn replans(mut self, replans: u32) -> Self {
        self.replans = Some(replans);
        self
    }

    /// Gives each task a git worktree, and lands the work on one branch. The checkout is not touched.
    pub fn worktrees(mut self) -> Self {
        self.worktrees.get_or_insert_default();
        self
    }

    /// As [`Self::worktrees`], starting from this git revision and not from HEAD.
    pub fn base(mut self, revision: impl Into<String>) -> Self {
        self.worktrees.get_or_insert_default().base = Some(revision.into());
        self
    }

    /// Replaces its tasks with the open items of a Markdown checklist, or of a JSON array of `{number, title, body}`.
    ///
    /// Items that wait for each other are an error.
    pub fn backlog(self, text: &str) -> Result<Self, TeamError> {
        let backlog = Backlog::read(text).map_err(TeamError::new)?;
        Ok(Self { backlog, ..self })
    }

    /// Sets how tasks are ordered and given to agents.
    pub fn scheduler(self, scheduler: Scheduler) -> Self {
        Self { scheduler, ..self }
    }

    /// Gives the agents a blackboard, on which each task's result is posted.
    pub fn shared_memory(mut self, shared: bool) -> Self {
        self.shared_memory = Some(shared);
        self
    }

    /// Sets how many tasks run at once. Default 5.
    pub fn max_agents(mut self, agents: usize) -> Self {
        self.limits.agents = Some(agents);
        self
    }

    /// Sets the budget in tokens.
    pub fn max_tokens(mut self, tokens: u64) -> Self {
        self.in_file.limits.tokens = None;
        self.limits.tokens = Some(tokens);
        self
    }

    /// Sets the budget in US dollars. Infinity lifts the default of $25, as `none` does in a file.
    pub fn max_cost(mut self, dollars: f64) -> Self {
        self.in_file.limits.cost = None;
        self.limits.cost = Some(dollars);
        self
    }

    /// Has a run sit out an outage or a usage limit for this long before it pauses.
    pub fn wait(mut self, longest: Duration) -> Self {
        self.in_file.limits.wait = None;
        self.limits.wait = Some(Span(longest.min(LONGEST_SPAN)));
        self
    }

    /// Sets the price of a model.
    pub fn price(mut self, model: impl Into<String>, price: Price) -> Self {
        self.prices.insert(model.into(), price);
        self
    }

    /// Puts a gate before `plan`, between `rounds`, or before each call of the tool of that name.
    pub fn approve(mut self, what: impl Into<String>) -> Self {
        let what = what.into();
        self.in_file.approve.retain(|own| *own != what);
        self.approve.push(what);
        self
    }

    /// Lets the commands of a pattern, such as `cargo test*`, run with no gate.
    pub fn allow(mut self, pattern: impl Into<String>) -> Self {
        let pattern = pattern.into();
        self.in_file.allow.retain(|own| *own != pattern);
        self.allow.push(pattern);
        self
    }

    /// Sets the shell command for when a gate opens or the run ends. It reads `$MUSTER_MESSAGE`.
    pub fn notify(mut self, command: impl Into<String>) -> Self {
        self.notify = Some(command.into());
        self
    }

    /// Lets commands do all that the user can. The run records this as a risk.
    pub fn without_sandbox(mut self) -> Self {
        self.unsandboxed = true;
        self
    }

    /// The goal that the team file gives.
    pub fn goal(&self) -> Option<&str> {
        self.goal.as_deref()
    }

    /// The models of agents that name none, in their fallback order.
    pub fn models(&self) -> &[String] {
        &self.model
    }

    /// Its agents, without the coordinator.
    pub fn agents(&self) -> &[Agent] {
        &self.agents
    }

    /// The agent of this name.
    pub fn find_agent(&self, name: &str) -> Option<&Agent> {
        self.agents.iter().find(|agent| agent.name == name)
    }

    /// Its own tasks. With none, the coordinator plans.
    pub fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    /// The commands that must exit with 0 on the finished work.
    pub fn checks(&self) -> &[String] {
        self.checks.as_deref().unwrap_or_default()
    }

    /// Whether it says nothing of checks, so that the project's test command stands in for them.
    pub fn has_the_default_check(&self) -> bool {
        self.checks.is_none()
    }

    /// Whether its tasks work in git worktrees.
    pub fn has_worktrees(&self) -> bool {
        self.worktrees.is_some()
    }

    /// The budget that a run starts with.
    pub fn budget(&self) -> Budget {
        Budget {
            tokens: self.limits.tokens,
            cost: self.limits.cost.filter(|most| most.is_finite()),
        }
    }

    /// Whether [`Self::approve`] has put a gate at `what`.
    pub fn approves(&self, what: &str) -> bool {
        self.approve.iter().any(|gated| gated == what)
    }

    pub(crate) fn load_named(path: &Path, name: &Path) -> Result<Self, TeamError> {
        file::load(path, name)
    }

    /// Adds an agent, or fills in what the team's own entry of that name leaves unset.
    pub(crate) fn adopt(&mut self, agent: Agent) {
        match self.agents.iter_mut().find(|own| own.name == agent.name) {
            Some(own) => own.fill_from(agent),
            None => self.agents.push(agent),
        }
    }

    pub(crate) fn agent_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.agents.iter().map(|agent| agent.name.as_str())
    }

    /// Its checks and `setup`, which the engine itself starts in the sandbox.
    pub(crate) fn own_commands(&self) -> impl Iterator<Item = &String> {
        let of_tasks = self.tasks.iter().flat_map(|task| &task.checks);
        let setup = self.worktrees.iter().flat_map(|own| &own.setup).flatten();
        of_tasks.chain(self.checks()).chain(setup)
    }

    pub(crate) fn most_replans(&self) -> u32 {
        let is_planned = self.tasks.is_empty();
        let usual = if is_planned { DEFAULT_REPLANS } else { 0 };
        self.replans.unwrap_or(usual)
    }

    /// What a person should know when the work is done in a worktree.
    pub(crate) fn worktree_warnings(
        &self,
        workspace: &Path,
        environment: &Environment,
    ) -> Vec<String> {
        let tools = self.agents.iter().flat_map(Agent::tool_names);
        let in_use = tools.filter_map(|tool| self.server_of(tool));
        let commands =
            in_use.filter(|(_, server)| server.stays_in_the_checkout(workspace, environment));
        let warning =
            |name| format!("the MCP server {name} works on your checkout, and not in a worktree");
        commands.map(|(name, _)| warning(quoted(name))).collect()
    }

    pub(crate) fn is_coordinator(&self, agent: &Agent) -> bool {
        std::ptr::eq(agent, &self.coordinator)
    }

    /// Whether this is the coordinator of a team that has file tools, when it gets those that read.
    pub(crate) fn coordinator_reads(&self, agent: &Agent) -> bool {
        let mut tools = self.agents.iter().flat_map(Agent::tool_names);
        self.is_coordinator(agent)
            && tools.any(|tool| tool != "bash" && BUILTIN_TOOLS.contains(&tool))
    }

    /// Whether the workspace's files are any of this agent's business.
    pub(crate) fn sees_files(&self, agent: &Agent) -> bool {
        agent.tool_names().any(|tool| BUILTIN_TOOLS.contains(&tool))
            || self.coordinator_reads(agent)
    }

    pub(crate) fn shares_memory_with(&self, agent: &Agent) -> bool {
        self.shared_memory == Some(true) && !self.is_coordinator(agent) && !agent.is_the_judges
    }
}
