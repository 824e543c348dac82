use super::Steps;
use crate::Halt;
use crate::agent::Prompt;

/// A plan, the work, and a critique of the work.
pub(super) async fn roleplay(steps: &Steps, goal: &str) -> Result<String, Halt> {
    let brief = Prompt::new(format!("Goal: {goal}"));
    let plan = steps.ask_about("roleplay/plan", "planner", brief.clone().then("Write the plan.")).await?.text;
    let brief = brief.section("The plan", plan);
    let work = steps.ask_about("roleplay/work", "executor", brief.clone().then("Do the work.")).await?.text;
    let brief = brief.section("The work", &work).then("Write your critique of the work.");
    let critique = steps.ask_about("roleplay/critique", "critic", brief).await?.text;
    Ok(format!("{}\n\n## Critique\n\n{}", work.trim(), critique.trim()))
}
