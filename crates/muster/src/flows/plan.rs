//! Getting a plan for a goal: from the coordinator or the team file, and past the plan gate.

use super::Steps;
use super::asking::Request;
use super::review::with_checks;
use crate::store::records::AnswerForm;
use crate::team::{Agent, Task};
use crate::types::text::brief;
use crate::types::{Check, GateKind, Halt, Prompt};

const PLAN: &str = include_str!("../prompts/plan.md");
const SHORT_PLAN: &str = include_str!("../prompts/plan.short.md");
const IN_ONE_FOLDER: &str = "in the same folder. Parts that all touch one file, such as an export list or a changelog, are one task or a chain.";
const IN_WORKTREES: &str = "each in a git worktree of its own. Each is merged and checked as it ends, and its dependants start from the result. \
    A conflict goes back to its author for a few turns, so tasks may share an export list or a changelog, but not the same function.";
const LISTED_FILES: usize = 300;
const LISTED_IN_A_SMALL_WINDOW: usize = 30;

pub(super) struct AgreedPlan {
    pub tasks: Vec<Task>,
    /// What the person who approved it said.
    pub note: Option<String>,
}

struct Rejection {
    plan: String,
    message: String,
}

/// `checks` are the run's, as they ran before any work.
pub(super) async fn agree_on_a_plan(
    steps: &Steps,
    goal: Option<&str>,
    checks: &[Check],
) -> Result<AgreedPlan, Halt> {
    let team = steps.team();
    let goal_to_plan = goal.filter(|_| team.tasks.is_empty());
    let mut rejection = None;
    let mut round = 0;
    loop {
        round += 1;
        let tasks = match goal_to_plan {
            Some(goal) => ask_for_plan(steps, round, goal, checks, rejection.as_ref()).await?,
            None => team.tasks.clone(),
        };
        if !team.approves("plan") {
            return Ok(AgreedPlan { tasks, note: None });
        }
        let plan = tasks
            .iter()
            .map(|task| describe(task, None))
            .collect::<Vec<_>>()
            .join("\n");
        let key = format!("plan/round/{round}");
        let decision = steps
            .gate(&key, GateKind::Plan, format!("Run this plan?\n{plan}"))
            .await?;
        match (decision.is_approval(), decision.message) {
            (true, note) => return Ok(AgreedPlan { tasks, note }),
            (false, Some(message)) if goal_to_plan.is_some() => {
                rejection = Some(Rejection { plan, message })
            }
            (false, _) => return Err(Halt::cancelled("the plan was rejected")),
        }
    }
}

/// The team with a plan for `goal`, as YAML.
pub(super) async fn as_team_file(steps: &Steps, goal: &str) -> Result<String, Halt> {
    let mut team = steps.team().clone();
    team.tasks = ask_for_plan(&steps.with_inputs(goal)?, 1, goal, &[], None).await?;
    team.goal = Some(goal.to_owned());
    team.coordinator.name.clear();
    team.drop_personal_settings();
    serde_saphyr::to_string(&team)
        .map_err(|error| Halt::caused_by("the plan cannot be written", error))
}

async fn ask_for_plan(
    steps: &Steps,
    round: u32,
    goal: &str,
    checks: &[Check],
    rejection: Option<&Rejection>,
) -> Result<Vec<Task>, Halt> {
    let mut prompt = briefing(steps, goal, checks).await?;
    if let Some(Rejection { plan, message }) = rejection {
        prompt = prompt.section("Your last plan", plan).then(format!(
            "A person rejected it: {message}\nWrite a new plan."
        ));
    }
    let key = &format!("plan/round/{round}");
    let agent = &steps.team().coordinator;
    let request = Request {
        key,
        label: key,
        agent,
        prompt,
        form: Some(AnswerForm::Plan),
        may_block: true,
    };
    let outcome = steps.converse(request).await?;
    if let Some(blocked) = outcome.failure {
        return Err(Halt::failed(format!(
            "the coordinator says: {}",
            blocked.message
        )));
    }
    serde_json::from_value(outcome.structured.unwrap_or_default())
        .map_err(|error| Halt::caused_by("the stored plan cannot be read", error))
}

async fn briefing(steps: &Steps, goal: &str, checks: &[Check]) -> Result<Prompt, Halt> {
    let team = steps.team();
    let is_small = steps.services.models.has_a_small_window(&team.coordinator);
    let place = if team.worktrees.is_some() {
        IN_WORKTREES
    } else {
        IN_ONE_FOLDER
    };
    let how = if is_small {
        SHORT_PLAN.to_owned()
    } else {
        PLAN.replace("{where}", place)
    };
    let mut prompt = Prompt::new(format!(
        "{}\n\nAgents:{}\n\nGoal: {goal}",
        how.trim(),
        roster(steps)
    ));
    if is_small {
        prompt = prompt.section("These must pass in the end", team.checks.join("\n"));
    } else if checks.is_empty() {
        prompt = prompt.section(
            "Checks that must pass on the finished work",
            team.checks.join("\n"),
        );
    } else {
        prompt = with_checks(
            prompt,
            "Before any work, a check that must pass in the end",
            checks,
        );
    }
    if team.sees_files(&team.coordinator) {
        let most = if is_small {
            LISTED_IN_A_SMALL_WINDOW
        } else {
            LISTED_FILES
        };
        prompt = prompt.section("Files", steps.workdir.listing(most).await?);
    }
    Ok(prompt)
}

/// A line for each agent that can be given a task.
pub(super) fn roster(steps: &Steps) -> String {
    let services = &steps.services;
    let is_small = services
        .models
        .has_a_small_window(&steps.team().coordinator);
    let mut lines = String::new();
    for agent in services
        .roster
        .iter()
        .filter_map(|name| steps.team().find_agent(name))
    {
        lines.push_str(&introduction(agent));
        if !is_small {
            let tools: Vec<&str> = agent
                .tool_names()
                .flat_map(|name| services.toolbox.granted_by(name, false))
                .collect();
            let tools = if tools.is_empty() {
                "none".to_owned()
            } else {
                brief(&tools.join(", "), 600)
            };
            lines.push_str(&format!("\n  Tools: {tools}"));
        }
    }
    lines
}

fn introduction(agent: &Agent) -> String {
    let role = match (&agent.role, &agent.instructions) {
        (Some(role), _) => role.clone(),
        (None, Some(instructions)) => brief(instructions, 200),
        (None, None) => String::new(),
    };
    let mut line = format!("\n- {}: {role}", agent.name);
    if !agent.capabilities.is_empty() {
        line.push_str(&format!(" ({})", agent.capabilities.join(", ")));
    }
    line
}

/// A task of a plan, as a person reads it.
pub(super) fn describe(task: &Task, replaces: Option<&str>) -> String {
    let mut who = task.assignee().unwrap_or("any agent").to_owned();
    if let Some(failed) = replaces {
        who.push_str(&format!(", in place of {failed}"));
    }
    if !task.depends_on.is_empty() {
        who.push_str(&format!(", after {}", task.depends_on.join(", ")));
    }
    let checks: String = task
        .checks
        .iter()
        .map(|check| format!("\n  check: {check}"))
        .collect();
    format!("- {} ({who}): {}{checks}", task.id, task.description)
}
