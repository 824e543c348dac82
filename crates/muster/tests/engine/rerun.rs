//! A new run that keeps what has not changed.

use muster::{Job, Report, Rerun, RerunPlan, RunStatus};
use muster_testkit::{Script, Seen, Turn};
use serde_json::json;

use crate::deliver::repository;
use crate::replanning::{add, job, work};
use crate::stage::{MODEL, Stage, assert_has, assert_status, task, team};

const CHAIN: &str = "
agents: {dev: {tools: bash}, other: {tools: bash}}
tasks:
- {id: a, agent: dev, description: echo a > a}
- {id: b, agent: other, description: echo b > b, depends_on: a}
- {id: c, agent: dev, description: echo c > c}
";

/// Runs the first line of its prompt.
fn obedient(seen: &Seen) -> Turn {
    match seen.turn {
        0 => Turn::bash(seen.prompt.lines().next().unwrap()),
        _ => "finished".into(),
    }
}

async fn plan(stage: &Stage, earlier: &Report, yaml: &str, rerun: Rerun) -> RerunPlan {
    let engine = stage.engine();
    engine
        .plan_rerun(&earlier.run, team(yaml), rerun)
        .await
        .unwrap()
}

async fn carry_out(stage: &Stage, plan: RerunPlan) -> Report {
    let run = stage.engine().rerun(plan).await.unwrap();
    run.finish().await.unwrap()
}

async fn rerun(stage: &Stage, earlier: &Report, yaml: &str) -> Report {
    carry_out(stage, plan(stage, earlier, yaml, Rerun::default()).await).await
}

fn reasons(plan: &RerunPlan) -> Vec<String> {
    let running = plan.tasks.iter().filter(|task| !task.reused);
    running
        .map(|task| format!("{}: {}", task.id, task.reason.as_ref().unwrap()))
        .collect()
}

fn files_on(stage: &Stage, report: &Report) -> String {
    let branch = report.branch.as_ref().unwrap();
    stage.shell(&format!("git diff main {branch} | grep '^+[^+]' | xargs"))
}

#[tokio::test]
async fn each_kind_of_change_runs_its_task_and_the_dependants() {
    let stage = Stage::new(Script::new(obedient));
    let first = stage.run(CHAIN).await;
    let calls = stage.script.requests().len();
    let dependant = "b: it depends on `a`, which runs again";

    for (from, to, expected) in [
        ("tasks:", "limits: {agents: 1}\ntasks:", vec![]),
        (
            "echo a",
            "echo A",
            vec!["a: its description changed", dependant],
        ),
        (
            "> c}",
            "> c, checks: 'true'}",
            vec!["c: its checks changed"],
        ),
        (
            "other: {",
            "other: {instructions: New, ",
            vec!["b: its agent's definition changed"],
        ),
        (
            "agent: other",
            "agent: dev",
            vec!["b: it has another agent"],
        ),
        (
            "depends_on: a",
            "depends_on: [a, c]",
            vec!["b: its dependencies changed"],
        ),
        ("id: c", "id: d", vec!["d: it is new"]),
    ] {
        let plan = plan(&stage, &first, &CHAIN.replace(from, to), Rerun::default()).await;

        assert_eq!(reasons(&plan), expected);
        assert!(!plan.rewinds_files);
        assert!(plan.tasks[0].last_usage.input_tokens > 0);
    }
    let forced = plan(&stage, &first, CHAIN, Rerun::default().task("a")).await;
    assert_eq!(reasons(&forced), ["a: it was asked for", dependant]);
    assert_eq!(stage.script.requests().len(), calls);
}

#[tokio::test]
async fn a_kept_task_costs_nothing_and_its_output_reaches_its_dependant() {
    let stage = Stage::new(Script::new(|seen| {
        Turn::text(format!("<{}>", seen.prompt.lines().next().unwrap()))
    }));
    let first = stage.run(CHAIN).await;

    let second = rerun(&stage, &first, &CHAIN.replace("echo b", "echo B")).await;

    assert_eq!(stage.script.requests().len(), 4);
    assert_has(&stage.last().prompt, "<echo a > a>");
    assert_eq!(second.usage.input_tokens, stage.last().input_tokens);
    assert_eq!(
        ["a", "b", "c"].map(|id| task(&second, id).reused),
        [true, false, true]
    );
    assert_eq!(second.parent, Some(first.run));
}

#[tokio::test]
async fn a_kept_task_whose_check_now_fails_fails_the_rerun() {
    let stage = Stage::new(Script::new(obedient));
    let yaml = CHAIN.replace("> c}", "> c, checks: test -f c}");
    let first = stage.run(&yaml).await;
    stage.shell("rm c");

    let second = rerun(&stage, &first, &yaml).await;

    assert_status(&second, RunStatus::Failed);
    assert_has(&second.error.unwrap(), "test -f c");
}

#[tokio::test]
async fn a_task_that_was_undone_runs_again() {
    let stage = repository(obedient);
    let first = stage.run(CHAIN).await;
    stage.engine().undo(&first.run).await.unwrap();

    let second = rerun(&stage, &first, CHAIN).await;

    assert!(second.tasks.iter().all(|task| !task.reused));
    assert_eq!(stage.shell("cat a b c | xargs"), "a b c");
}

#[tokio::test]
async fn with_worktrees_it_forks_the_branch_and_outlives_the_earlier_run() {
    let stage = repository(obedient);
    let yaml = format!("{CHAIN}worktrees: true");
    let first = stage.run(&yaml).await;
    let changed = yaml.replace("echo b > b", "echo x > x");

    let second = rerun(&stage, &first, &changed).await;
    let earlier_files = files_on(&stage, &first);
    stage.engine().delete(&first.run).await.unwrap();
    stage.shell(&format!(
        "git branch -D {} || true; git gc -q --prune=now",
        first.branch.unwrap()
    ));
    let third = rerun(&stage, &second, &changed).await;

    assert_eq!(earlier_files, "+a +b +c");
    assert_eq!(files_on(&stage, &second), "+a +c +x");
    assert_eq!(files_on(&stage, &third), "+a +c +x");
    assert!(third.tasks.iter().all(|task| task.reused));
    let diff = stage.engine().diff(&second.run, Some("a")).await.unwrap();
    assert_has(&String::from_utf8_lossy(diff.as_ref()), "+a");
}

#[tokio::test]
async fn a_kept_commit_that_no_longer_applies_makes_its_task_run_again() {
    let stage = repository(obedient);
    let yaml = format!("{CHAIN}worktrees: true");
    let first = stage.run(&yaml).await;
    stage.write("c", "mine\n");
    stage.commit_all();

    let plan = plan(&stage, &first, &yaml, Rerun::default()).await;

    assert_eq!(reasons(&plan), ["c: its commit no longer applies"]);
    assert_eq!(files_on(&stage, &carry_out(&stage, plan).await), "+a +b +c");
}

#[tokio::test]
async fn a_planned_run_keeps_its_plan_and_another_model_runs_only_what_is_asked_for() {
    let stage = Stage::new(Script::new(|seen| match work(seen) {
        Some(turn) => turn,
        None if seen.prompt.starts_with("Plan") => {
            r#"[{"id": "a", "description": "true"}, {"id": "b", "description": "false"}]"#.into()
        }
        None => "the answer".into(),
    }))
    .served();
    let yaml = "agents: {dev: {tools: bash}}";
    let first = stage.job(yaml, Job::goal("Go")).await;
    let calls = stage.script.requests().len();

    let asked_for = Rerun::default().task("b").model("openai/stronger");
    let second = carry_out(&stage, plan(&stage, &first, yaml, asked_for).await).await;

    assert_status(&second, RunStatus::Done);
    assert!(task(&second, "a").reused);
    let new_calls = &stage.script.requests()[calls..];
    assert!(
        new_calls
            .iter()
            .all(|seen| seen.model == "stronger" && !seen.prompt.starts_with("Plan"))
    );
    let followup = stage
        .engine()
        .followup(&second.run, "More", |team| team)
        .await;
    followup.unwrap().finish().await.unwrap();
    assert_ne!(stage.last().model, "stronger");
}

#[tokio::test]
async fn work_that_git_took_back_runs_again_or_is_a_risk_also_after_a_rerun() {
    let stage = repository(obedient);
    let first = stage.run(CHAIN).await;
    let second = rerun(&stage, &first, CHAIN).await;
    stage.engine().delete(&first.run).await.unwrap();

    stage.shell("rm c");
    let partly = rerun(&stage, &second, CHAIN).await;
    stage.shell("rm a b");
    let wholly = rerun(&stage, &partly, CHAIN).await;

    assert_has(&partly.risks[0], "does not make them again: c");
    assert!(wholly.tasks.iter().all(|task| !task.reused));
    assert_eq!(stage.shell("cat a b c | xargs"), "a b c");
}

#[tokio::test]
async fn a_commit_that_was_merged_and_reverted_is_applied_again() {
    let stage = repository(obedient);
    let yaml = format!("{CHAIN}worktrees: true");
    let first = stage.run(&yaml).await;
    stage.engine().merge(&first.run).await.unwrap();
    stage.shell("rm c");
    stage.commit_all();

    assert_eq!(files_on(&stage, &rerun(&stage, &first, &yaml).await), "+c");
}

#[tokio::test]
async fn tasks_that_the_coordinator_added_to_the_files_are_kept_or_named() {
    let stage = repository(|seen| match work(seen) {
        Some(turn) => turn,
        None if seen.turn == 0 && !seen.prompt.contains("## Task fix ") => add(json!([job(
            "fix",
            "echo fix > fix",
            json!({"depends_on": ["a"]})
        )])),
        None => "the answer".into(),
    });
    let yaml = "
{goal: Go, replans: 1, worktrees: true, agents: {dev: {tools: bash}}, tasks: [{id: a, description: echo a > a}]}";
    let first = stage.run(yaml).await;

    let second = rerun(&stage, &first, yaml).await;
    let third = rerun(&stage, &second, yaml).await;
    let renamed = plan(
        &stage,
        &third,
        &yaml.replace("id: a", "id: z"),
        Rerun::default(),
    )
    .await;

    assert!(task(&third, "fix").reused);
    assert_eq!(files_on(&stage, &third), "+a +fix");
    assert_has(&renamed.warnings[0], "task `fix`");
}

#[tokio::test]
async fn a_gate_and_a_budget_that_repeated_the_file_outlast_it() {
    let stage = Stage::new(Script::new(obedient));
    stage.write(
        "muster.yaml",
        format!("{CHAIN}approve: bash\nlimits: {{tokens: 90000}}"),
    );
    let engine = stage.engine();
    let flagged = engine
        .load_team(None)
        .unwrap()
        .model(MODEL)
        .approve("bash")
        .max_tokens(90_000);
    let first = engine.run(flagged, Job::tasks()).await.unwrap();
    stage.write("muster.yaml", CHAIN);

    let team = engine.team_for_rerun(&first.run, None).await.unwrap();
    let plan = engine.plan_rerun(&first.run, team, Rerun::default()).await;
    let second = carry_out(&stage, plan.unwrap()).await;

    assert_status(&second, RunStatus::Paused);
    assert_eq!(
        engine.view(&second.run).await.unwrap().budget.tokens,
        Some(90_000)
    );
}
