//! Getting a plan for a goal: from the coordinator or the team file, and past the plan gate.

use super::Steps;
use super::asking::Request;
use crate::store::records::AnswerForm;
use crate::team::{Agent, Task};
use crate::types::text::brief;
use crate::types::{GateKind, Halt, Prompt};

const PLAN: &str = include_str!("../prompts/plan.md");

pub(super) struct AgreedPlan {
    pub tasks: Vec<Task>,
    /// What the person who approved it said.
    pub note: Option<String>,
}

struct Rejection {
    plan: String,
    message: String,
}

pub(super) async fn agree_on_a_plan(steps: &Steps, goal: Option<&str>) -> Result<AgreedPlan, Halt> {
    let team = steps.team();
    let goal_to_plan = goal.filter(|_| team.tasks.is_empty());
    let mut rejection = None;
    let mut round = 0;
    loop {
        round += 1;
        let tasks = match goal_to_plan {
            Some(goal) => ask_for_plan(steps, round, goal, rejection.as_ref()).await?,
            None => team.tasks.clone(),
        };
        if !team.approves("plan") {
            return Ok(AgreedPlan { tasks, note: None });
        }
        let plan = describe(&tasks);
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
    team.tasks = ask_for_plan(&steps.with_inputs(goal)?, 1, goal, None).await?;
    team.goal = Some(goal.to_owned());
    team.coordinator.name.clear();
    serde_saphyr::to_string(&team)
        .map_err(|error| Halt::caused_by("the plan cannot be written", error))
}

async fn ask_for_plan(
    steps: &Steps,
    round: u32,
    goal: &str,
    rejection: Option<&Rejection>,
) -> Result<Vec<Task>, Halt> {
    let team = steps.team();
    let roster: String = team.agents.iter().map(introduction).collect();
    let mut prompt = Prompt::new(format!(
        "{}\n\nAgents:{roster}\n\nGoal: {goal}",
        PLAN.trim()
    ));
    if let Some(Rejection { plan, message }) = rejection {
        prompt = prompt.section("Your last plan", plan).then(format!(
            "A person rejected it: {message}\nWrite a new plan."
        ));
    }
    let key = &format!("plan/round/{round}");
    let request = Request {
        key,
        label: key,
        agent: &team.coordinator,
        prompt,
        form: Some(AnswerForm::Plan),
    };
    let outcome = steps.converse(request).await?;
    serde_json::from_value(outcome.structured.unwrap_or_default())
        .map_err(|error| Halt::caused_by("the stored plan cannot be read", error))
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

/// A plan as a person reads it.
fn describe(tasks: &[Task]) -> String {
    let mut lines = Vec::new();
    for task in tasks {
        let mut who = task.assignee().unwrap_or("any agent").to_owned();
        if !task.depends_on.is_empty() {
            who.push_str(&format!(", after {}", task.depends_on.join(", ")));
        }
        lines.push(format!("- {} ({who}): {}", task.id, task.description));
        lines.extend(task.checks.iter().map(|check| format!("  check: {check}")));
    }
    lines.join("\n")
}
