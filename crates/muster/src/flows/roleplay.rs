//! `roleplay`: a plan, the work, and a critique of the work.

use super::Steps;
use crate::types::{GateKind, Halt, Prompt};

pub(super) async fn roleplay(steps: &Steps, goal: &str) -> Result<String, Halt> {
    // Each step follows from the stored ones before it, so the goal is all that could differ.
    let steps = &steps.with_inputs(goal)?;
    let brief = Prompt::new(format!("Goal: {goal}"));
    let plan = agreed_plan(steps, brief.clone()).await?;
    let brief = brief.section("The plan", plan);
    let work = steps
        .ask_with(
            "roleplay/work",
            "executor",
            brief.clone().then("Do the work."),
        )
        .await?
        .text;
    let brief = brief
        .section("The work", &work)
        .then("Write your critique of the work.");
    let critique = steps
        .ask_with("roleplay/critique", "critic", brief)
        .await?
        .text;
    Ok(format!(
        "{}\n\n## Critique\n\n{}",
        work.trim(),
        critique.trim()
    ))
}

/// With `approve: [plan]`, a rejection's message sends the plan back.
async fn agreed_plan(steps: &Steps, mut brief: Prompt) -> Result<String, Halt> {
    let mut key = "roleplay/plan".to_owned();
    let mut tries = 1;
    loop {
        let plan = steps
            .ask_with(&key, "planner", brief.clone().then("Write the plan."))
            .await?
            .text;
        if !steps.team().approves("plan") {
            return Ok(plan);
        }
        let decision = steps
            .gate(
                &key,
                GateKind::Plan,
                format!("Carry out this plan?\n\n{plan}"),
            )
            .await?;
        if decision.is_approval() {
            if let Some(message) = &decision.message {
                steps.tell(&key, message);
            }
            return Ok(plan);
        }
        let message = decision
            .message
            .ok_or_else(|| Halt::cancelled("the plan was rejected"))?;
        brief = brief
            .section("A plan that was rejected", plan)
            .section("Why", message);
        tries += 1;
        key = format!("roleplay/plan/{tries}");
    }
}
