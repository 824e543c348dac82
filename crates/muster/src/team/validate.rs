//! All that can be known to be wrong with a team before any model is called.

use std::collections::{HashMap, HashSet};

use muster_tools::CommandPatterns;

use super::Shape;
use super::lenient::MOST_TASKS;
use super::{Agent, Problem, Protection, Task, Team, quoted, suggestion};

/// Enough for a model to mend its plan in one go, and few enough to stay quick on a huge file.
const MOST_PROBLEMS: usize = 5;

impl Team {
    /// `tools` are the names that agents may list.
    pub(crate) fn validate(&self, tools: &[&str]) -> Result<(), Problem> {
        self.check_settings()?;
        if self.checks.iter().any(|check| check.trim().is_empty()) {
            return Err(Problem::at(
                &["checks"],
                "a check is empty, so it could never fail",
            ));
        }
        Protection::new(&self.protect)?;
        if self
            .worktrees
            .iter()
            .flat_map(|settings| settings.setup.iter().flatten())
            .any(|command| command.trim().is_empty())
        {
            return Err(Problem::at(
                &["worktrees", "setup"],
                "a setup command is empty",
            ));
        }
        self.mcp
            .iter()
            .try_for_each(|(name, server)| server.check(name, tools))?;
        self.check_servers_in_use()?;
        let mut names = HashSet::new();
        for (index, agent) in self.agents.iter().enumerate() {
            if agent.name.trim().is_empty() || agent.name == "*" {
                return Err(Problem::at(
                    &["agents", &index.to_string()],
                    "an agent needs a `name`",
                ));
            }
            if !names.insert(&agent.name) {
                return Err(Problem::at(
                    &["agents", &agent.name],
                    format!("two agents are named {}", quoted(&agent.name)),
                ));
            }
            check_agent(self, agent, &["agents", &agent.name], tools)?;
        }
        check_agent(self, &self.coordinator, &["coordinator"], tools)?;
        let gated = ["plan", "rounds"].into_iter().chain(tools.iter().copied());
        if let Some(unknown) = self.approve.iter().find(|what| {
            !gated.clone().any(|known| known == *what) && self.server_of(what).is_none()
        }) {
            let message = format!(
                "cannot approve {}: it is not `plan`, `rounds` or a tool",
                quoted(unknown)
            );
            return Err(
                Problem::at(&["approve", unknown], message).hint(suggestion(unknown, gated))
            );
        }
        check_tasks(&self.tasks, self)
            .map(drop)
            .map_err(|mut problems| problems.swap_remove(0))
    }

    /// Those that a person's own config can have too.
    pub(super) fn check_settings(&self) -> Result<(), Problem> {
        self.check_limits()?;
        check_patterns(&self.allow, &["allow"])?;
        self.providers
            .iter()
            .try_for_each(|(name, provider)| provider.check(name))?;
        if let Some((model, _)) = self.prices.iter().find(|(_, price)| !price.is_valid()) {
            return Err(Problem::at(
                &["prices", model],
                format!("the prices of {} must be 0 or more", quoted(model)),
            ));
        }
        Ok(())
    }

    fn check_limits(&self) -> Result<(), Problem> {
        let limits = &self.limits;
        for (key, is_zero) in [
            ("agents", limits.agents == Some(0)),
            ("tools", limits.tools == Some(0)),
            ("tokens", limits.tokens == Some(0)),
        ] {
            if is_zero {
                return Err(Problem::at(
                    &["limits", key],
                    format!("the limit on {key} must be at least 1"),
                ));
            }
        }
        match limits.cost {
            Some(cost) if !cost.is_finite() || cost < 0.0 => Err(Problem::at(
                &["limits", "cost"],
                "the limit on cost must be 0 or more",
            )),
            _ => Ok(()),
        }
    }
}

fn check_patterns(patterns: &[String], path: &[&str]) -> Result<(), Problem> {
    CommandPatterns::new(patterns).map(drop).map_err(|pattern| {
        let message = format!("the pattern {} is not one plain command", quoted(pattern));
        Problem::at(&[path, &[pattern]].concat(), message)
            .hint("give each command a pattern of its own, with no variable or redirection, such as `cargo test*`")
    })
}

fn check_agent(team: &Team, agent: &Agent, path: &[&str], tools: &[&str]) -> Result<(), Problem> {
    let problem = |steps: &[&str], what: String| {
        Problem::at(
            &[path, steps].concat(),
            format!("agent {} {what}", quoted(path.last().unwrap_or(&""))),
        )
    };
    if let Some(tool) = agent
        .tool_names()
        .find(|tool| !tools.contains(tool) && team.server_of(tool).is_none())
    {
        let unknown = problem(
            &["tools", tool],
            format!("lists the tool {}, which does not exist", quoted(tool)),
        );
        return Err(unknown.hint(suggestion(
            tool,
            tools
                .iter()
                .copied()
                .chain(team.mcp.keys().map(String::as_str)),
        )));
    }
    for (key, value, least) in [
        ("max_turns", agent.max_turns, 1),
        ("max_output_tokens", agent.max_output_tokens, 1),
        ("context_tokens", agent.context_tokens, 1000),
    ] {
        if value.is_some_and(|value| value < least) {
            return Err(problem(
                &[key],
                format!("needs `{key}` to be at least {least}"),
            ));
        }
    }
    if agent
        .temperature
        .is_some_and(|value| !Agent::is_a_temperature(&value))
    {
        let what = "needs `temperature` to be from 0 to 2".to_owned();
        return Err(problem(&["temperature"], what));
    }
    if let Some(acp) = &agent.acp {
        acp.check(team, agent, path)?;
    }
    if let Some(commands) = &agent.commands {
        check_patterns(commands, &[path, &["commands"]].concat())?;
    }
    let mut disallowed = agent.disallowed_tools.iter();
    if let Some(tool) = disallowed.find(|tool| team.server_of(tool).is_none()) {
        let what = format!("disallows {}, which is of no MCP server", quoted(tool));
        return Err(problem(&["disallowed_tools", tool], what));
    }
    match agent.output_schema.as_ref().map(jsonschema::validator_for) {
        Some(Err(error)) => Err(problem(
            &["output_schema"],
            format!(
                "has an invalid `output_schema`: {}",
                quoted(&error.to_string())
            ),
        )),
        _ => Ok(()),
    }
}

/// The graph's shape, or at least one problem.
pub(crate) fn check_tasks(tasks: &[Task], team: &Team) -> Result<Shape, Vec<Problem>> {
    if tasks.len() > MOST_TASKS {
        return Err(vec![Problem::at(&["tasks"], "the limit is 100,000 tasks")]);
    }
    let problem = |index: usize, steps: &[&str], what: &str| {
        let message = format!("task {} {what}", quoted(&tasks[index].id));
        Problem::at(&[&["tasks", &index.to_string()], steps].concat(), message)
    };
    let agents: HashSet<&str> = team.agent_names().collect();
    let indexes: HashMap<&str, usize> = tasks
        .iter()
        .enumerate()
        .rev()
        .map(|(index, task)| (&*task.id, index))
        .collect();
    let mut problems = Vec::new();
    let mut needs = Vec::with_capacity(tasks.len());
    for (index, task) in tasks.iter().enumerate() {
        if indexes.get(&*task.id) != Some(&index) {
            problems.push(problem(
                index,
                &["id"],
                "has the same id as an earlier task",
            ));
        }
        if let Some(agent) = task
            .agent
            .as_deref()
            .filter(|agent| !agents.contains(agent))
        {
            let what = format!(
                "names the agent {}, which the team does not have",
                quoted(agent)
            );
            problems.push(
                problem(index, &["agent"], &what).hint(suggestion(agent, team.agent_names())),
            );
        }
        if let Some((nth, id)) = task
            .depends_on
            .iter()
            .enumerate()
            .find(|(_, id)| !indexes.contains_key(id.as_str()))
        {
            let others = tasks
                .iter()
                .map(|other| other.id.as_str())
                .filter(|other| *other != task.id);
            let what = format!("depends on {}, which is not a task", quoted(id));
            problems.push(
                problem(index, &["depends_on", &nth.to_string()], &what)
                    .hint(suggestion(id, others)),
            );
        }
        problems.extend(own_problem(task).map(|(key, what)| problem(index, &[key], what)));
        if problems.len() >= MOST_PROBLEMS {
            break;
        }
        needs.push(
            task.depends_on
                .iter()
                .filter_map(|id| indexes.get(id.as_str()).copied())
                .collect(),
        );
    }
    if !problems.is_empty() {
        return Err(problems);
    }
    Shape::new(needs).map_err(|cycle| {
        let mut names: Vec<String> = cycle
            .iter()
            .chain(cycle.first())
            .take(9)
            .map(|index| quoted(&tasks[*index].id))
            .collect();
        if cycle.len() >= 9 {
            names.push(format!("… ({} tasks in all)", cycle.len()));
        }
        let what = format!("is in a cycle of dependencies: {}", names.join(" → "));
        vec![problem(
            cycle.first().copied().unwrap_or_default(),
            &["depends_on"],
            &what,
        )]
    })
}

fn own_problem(task: &Task) -> Option<(&'static str, &'static str)> {
    [
        (
            task.description.trim().is_empty(),
            "description",
            "needs a `description`",
        ),
        (
            task.checks.iter().any(|check| check.trim().is_empty()),
            "checks",
            "has an empty check, which could never fail",
        ),
        (
            task.retry_backoff
                .is_some_and(|factor| !(1.0..f64::MAX).contains(&factor)),
            "retry_backoff",
            "needs `retry_backoff` to be at least 1",
        ),
        (
            task.timeout.is_some_and(|span| span.0.is_zero()),
            "timeout",
            "needs a `timeout` above 0",
        ),
    ]
    .into_iter()
    .find_map(|(is_wrong, key, what)| is_wrong.then_some((key, what)))
}
