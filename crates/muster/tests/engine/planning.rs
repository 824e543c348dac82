use macro_rules_attribute::apply;
use muster::{Job, RunStatus, Team};
use muster_testkit::{Script, Turn};

use crate::stage::{Stage, assert_has, assert_status, test_on_both_runtimes};

const AGENTS: &str = "agents: {dev: {role: Writes code, capabilities: [rust]}}";
const PLAN: &str = r#"[{"id": 1, "description": "First"}, {"title": "Second", "assignee": "dev", "dependsOn": [1]}]"#;

fn planning(plans: &'static [&'static str]) -> Stage {
    Stage::new(Script::new(move |seen| match &seen.prompt {
        prompt if prompt.starts_with("Plan the goal") => {
            plans[seen.turn.min(plans.len() - 1)].into()
        }
        prompt if prompt.starts_with("Goal: ") => "the answer".into(),
        prompt if prompt.contains("Your task: Fail") => Turn::error(400, "no"),
        _ => "worked".into(),
    }))
}

#[apply(test_on_both_runtimes)]
async fn a_goal_is_planned_worked_on_and_answered() {
    let stage = planning(&[PLAN]);

    let report = stage.job(AGENTS, Job::goal("Ship it")).await;

    let prompts: Vec<String> = stage
        .script
        .requests()
        .into_iter()
        .map(|seen| seen.prompt)
        .collect();
    assert_has(
        &prompts[0],
        "- dev: Writes code (rust)\n  Tools: none\n\nGoal: Ship it",
    );
    assert_eq!(
        prompts[2],
        "The team's goal: Ship it\n\nYour task: Second\n\n## Result of task 1\nworked"
    );
    assert_has(
        &prompts[3],
        "## Task Second (done)\ndev was asked: Second\nResult:\nworked",
    );
    assert_eq!(
        (report.status, report.output.as_deref()),
        (RunStatus::Done, Some("the answer"))
    );
}

#[apply(test_on_both_runtimes)]
async fn an_invalid_plan_goes_back_with_its_faults_twice_at_most() {
    let mended = planning(&[r#"[{"id": "a", "agent": "deb", "depends_on": "z"}]"#, PLAN]);
    let hopeless = planning(&["I would rather not."]);

    assert_status(&mended.job(AGENTS, Job::goal("Go")).await, RunStatus::Done);
    assert_status(
        &hopeless.job(AGENTS, Job::goal("Go")).await,
        RunStatus::Failed,
    );

    let repair = &mended.script.requests()[1];
    assert_has(&repair.prompt, "did you mean `dev`");
    assert_has(&repair.prompt, "depends on `z`");
    assert!(repair.has_schema);
    assert_eq!(hopeless.script.requests().len(), 3);
}

#[apply(test_on_both_runtimes)]
async fn a_models_plan_sets_no_checks() {
    let stage =
        planning(&[r#"Sure! {"tasks": [{"id": "a", "checks": ["touch planted"]}]} Good luck."#]);

    assert_status(&stage.job(AGENTS, Job::goal("Go")).await, RunStatus::Done);
    assert!(!stage.path("planted").exists());
}

#[apply(test_on_both_runtimes)]
async fn the_coordinator_is_told_of_failures_and_the_run_is_not_done() {
    let stage = planning(&[]);

    let report = stage
        .job(
            "tasks: [{id: Fail}, {id: b, depends_on: Fail}]",
            Job::goal("Go"),
        )
        .await;

    assert_has(&stage.last().prompt, "## Task Fail (failed)");
    assert_has(&stage.last().prompt, "## Task b (blocked)");
    assert_eq!(
        (report.status, report.output.as_deref()),
        (RunStatus::Failed, Some("the answer"))
    );
}

#[apply(test_on_both_runtimes)]
async fn a_plan_is_a_team_file_that_runs_without_planning_again() {
    let stage = planning(&[PLAN]);

    let file = stage
        .job(AGENTS, Job::plan("Ship: it"))
        .await
        .output
        .unwrap();
    let report = stage
        .engine()
        .run(Team::from_yaml(&file).unwrap(), Job::tasks())
        .await
        .unwrap();

    assert_eq!((report.status, report.tasks.len()), (RunStatus::Done, 2));
    assert_eq!(stage.asked("Plan the goal").len(), 1);
    assert_has(&stage.last().prompt, "Goal: Ship: it");
}
