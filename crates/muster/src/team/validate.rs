//! All that can be known to be wrong with a team before any model is called.

use std::collections::{HashMap, HashSet};

use muster_tools::CommandPatterns;

use super::Shape;
use super::lenient::MOST_TASKS;
use super::{Agent, OutputSchema, Problem, Protection, Task, Team, quoted, suggestion};
use crate::types::text::brief;

/// Enough for a model to mend its plan in one go, and few enough to stay quick on a huge file.
const MOST_PROBLEMS: usize = 5;

fn refuse(path: &[&str], message: impl Into<String>) -> Result<(), Problem> {
    Err(Problem::at(path, message))
}

pub(super) fn has_a_blank(commands: &[String]) -> bool {
    commands.iter().any(|command| command.trim().is_empty())
}

impl Team {
    /// `tools` are the names that agents may list.
    pub(crate) fn validate(&self, tools: &[&str]) -> Result<(), Problem> {
        self.check_settings()?;
        if has_a_blank(self.checks()) {
            return refuse(&["checks"], "a check is empty, so it could never fail");
        }
        Protection::new(&self.protect)?;
        if let Some(pattern) = self
            .tests
            .iter()
            .find(|own| Protection::new(&[(*own).clone()]).is_err())
        {
            let message = format!(
                "{} is no pattern for files inside the workspace, such as qa/**",
                quoted(pattern)
            );
            return refuse(&["tests", pattern], &message);
        }
        let setup = self.worktrees.as_ref().and_then(|own| own.setup.as_deref());
        if setup.is_some_and(has_a_blank) {
            return refuse(&["worktrees", "setup"], "a setup command is empty");
        }
        for (name, server) in &self.mcp {
            server.check(name, tools)?;
        }
        self.check_servers_in_use()?;
        let mut names = HashSet::new();
        for (index, agent) in self.agents.iter().enumerate() {
            if agent.name.trim().is_empty() || agent.name == "*" {
                return refuse(&["agents", &index.to_string()], "an agent needs a `name`");
            }
            let path = ["agents", &agent.name];
            if !names.insert(&agent.name) {
                let message = format!("two agents are named {}", quoted(&agent.name));
                return refuse(&path, message);
            }
            check_agent(self, agent, &path, tools)?;
        }
        check_agent(self, &self.coordinator, &["coordinator"], tools)?;
        let gated = [&["plan", "rounds"], tools].concat();
        for what in &self.approve {
            if !gated.contains(&what.as_str()) && self.server_of(what).is_none() {
                let name = quoted(what);
                let message =
                    format!("cannot approve {name}: it is not `plan`, `rounds` or a tool");
                let hint = suggestion(what, gated.into_iter());
                return Err(Problem::at(&["approve", what], message).hint(hint));
            }
        }
        check_tasks(&self.tasks, self).map_err(|mut problems| problems.swap_remove(0))?;
        Ok(())
    }

    /// Those that a person's own config can have too.
    pub(super) fn check_settings(&self) -> Result<(), Problem> {
        for (key, value) in self.limits.listed() {
            if key != "cost" && value == "0" {
                let message = format!("the limit on {key} must be at least 1");
                return refuse(&["limits", key], message);
            }
        }
        if !(0.0..=f64::INFINITY).contains(&self.limits.cost.unwrap_or_default()) {
            return refuse(&["limits", "cost"], "the limit on cost must be 0 or more");
        }
        check_patterns(&self.allow, &["allow"])?;
        for (name, provider) in &self.providers {
            provider.check(name)?;
        }
        if let Some((model, _)) = self.prices.iter().find(|(_, price)| !price.is_valid()) {
            let message = format!("the prices of {} must be 0 or more", quoted(model));
            return refuse(&["prices", model], message);
        }
        Ok(())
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
    let name = quoted(path.last().unwrap_or(&""));
    let problem = |steps: &[&str], what: &str| {
        Problem::at(&[path, steps].concat(), format!("agent {name} {what}"))
    };
    let is_unknown = |tool: &&str| !tools.contains(tool) && team.server_of(tool).is_none();
    if let Some(tool) = agent.tool_names().find(is_unknown) {
        let what = format!("lists the tool {}, which does not exist", quoted(tool));
        let servers = team.mcp.keys().map(String::as_str);
        let hint = suggestion(tool, tools.iter().copied().chain(servers));
        return Err(problem(&["tools", tool], &what).hint(hint));
    }
    for (key, value, least) in [
        ("max_turns", agent.max_turns, 1),
        ("max_output_tokens", agent.max_output_tokens, 1),
        ("context_tokens", agent.context_tokens, 1000),
    ] {
        if value.is_some_and(|value| value < least) {
            let what = format!("needs `{key}` to be at least {least}");
            return Err(problem(&[key], &what));
        }
    }
    if !agent.temperature.iter().all(Agent::is_a_temperature) {
        let what = "needs `temperature` to be from 0 to 2";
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
        return Err(problem(&["disallowed_tools", tool], &what));
    }
    if let Some(Err(error)) = agent.output_schema.as_ref().map(OutputSchema::compile) {
        let why = brief(&error, 400);
        let what = format!("has an invalid `output_schema`: {why}");
        return Err(problem(&["output_schema"], &what));
    }
    Ok(())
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
    let mut indexes: HashMap<&str, usize> = HashMap::new();
    for (index, task) in tasks.iter().enumerate() {
        indexes.entry(&task.id).or_insert(index);
    }
    let index_of = |id: &String| indexes.get(id.as_str()).copied();
    let mut problems = Vec::new();
    let mut needs = Vec::with_capacity(tasks.len());
    for (index, task) in tasks.iter().enumerate() {
        if index_of(&task.id) != Some(index) {
            let what = "has the same id as an earlier task";
            problems.push(problem(index, &["id"], what));
        }
        if let Some(agent) = task.assignee().filter(|agent| !agents.contains(agent)) {
            let name = quoted(agent);
            let what = format!("names the agent {name}, which the team does not have");
            let hint = suggestion(agent, team.agent_names());
            problems.push(problem(index, &["agent"], &what).hint(hint));
        }
        let mut needed = task.depends_on.iter().enumerate();
        if let Some((nth, id)) = needed.find(|(_, id)| index_of(id).is_none()) {
            let others = tasks.iter().map(Task::id).filter(|other| *other != task.id);
            let what = format!("depends on {}, which is not a task", quoted(id));
            let path = ["depends_on", &nth.to_string()];
            problems.push(problem(index, &path, &what).hint(suggestion(id, others)));
        }
        problems.extend(own_problem(task).map(|(key, what)| problem(index, &[key], what)));
        if problems.len() >= MOST_PROBLEMS {
            break;
        }
        needs.push(task.depends_on.iter().filter_map(index_of).collect());
    }
    if !problems.is_empty() {
        return Err(problems);
    }
    Shape::new(needs).map_err(|cycle| {
        let shown = cycle.iter().chain(cycle.first()).take(9);
        let mut names: Vec<String> = shown.map(|index| quoted(&tasks[*index].id)).collect();
        if cycle.len() >= 9 {
            names.push(format!("… ({} tasks in all)", cycle.len()));
        }
        let what = format!("is in a cycle of dependencies: {}", names.join(" → "));
        let first = cycle.first().copied().unwrap_or_default();
        vec![problem(first, &["depends_on"], &what)]
    })
}

fn own_problem(task: &Task) -> Option<(&'static str, &'static str)> {
    Some(if task.description.trim().is_empty() {
        ("description", "needs a `description`")
    } else if has_a_blank(&task.checks) {
        ("checks", "has an empty check, which could never fail")
    } else if !(1.0..f64::MAX).contains(&task.retry_backoff.unwrap_or(1.0)) {
        ("retry_backoff", "needs `retry_backoff` to be at least 1")
    } else if task.timeout.is_some_and(|span| span.0.is_zero()) {
        ("timeout", "needs a `timeout` above 0")
    } else {
        return None;
    })
}
