//! A run that goes on from an ended one.

use muster::{Decision, Error, Job, Report, RunStatus};
use muster_testkit::{Script, Seen, Turn};

use crate::deliver::{agreeable, delivery, repository};
use crate::replanning::work;
use crate::stage::{ONE_TASK, Stage, assert_has, assert_status};

const DEV: &str = "agents: {dev: {tools: bash}}\n";

async fn follow_up(stage: &Stage, earlier: &Report, message: &str) -> Report {
    let engine = stage.engine();
    let run = engine.followup(&earlier.run, message, |team| team).await;
    run.unwrap().finish().await.unwrap()
}

/// A goal `Make NAME` is planned as one task that makes that file.
fn maker(seen: &Seen) -> Turn {
    work(seen).unwrap_or_else(|| {
        let name = seen.prompt.split("Make ").nth(1).unwrap();
        let name = name.split_whitespace().next().unwrap();
        if seen.prompt.starts_with("Plan") {
            Turn::text(format!(
                r#"[{{"id": "make", "description": "touch {name}"}}]"#
            ))
        } else {
            Turn::text(format!("<made {name}>"))
        }
    })
}

#[tokio::test]
async fn a_goal_is_followed_up_with_its_history_and_checks_on_a_branch_of_its_own() {
    let stage = repository(maker);
    let yaml = format!("{DEV}worktrees: true\nchecks: test -f walrus");
    let first = stage.job(&yaml, Job::goal("Make walrus")).await;

    let second = follow_up(&stage, &first, "Make seal").await;

    assert_status(&second, RunStatus::Done);
    assert_eq!(second.parent, Some(first.run));
    assert_eq!(second.checks[0].command, "test -f walrus");
    for part in ["Make walrus", "<made walrus>", "changed: walrus"] {
        assert_has(&stage.asked("Make seal")[0].prompt, part);
    }
    let added_on = |branch: Option<String>| {
        stage.shell(&format!("git diff --name-only main {}", branch.unwrap()))
    };
    assert_eq!(added_on(first.branch), "walrus");
    assert_eq!(added_on(second.branch), "seal\nwalrus");
}

#[tokio::test]
async fn a_lone_agent_goes_on_with_its_conversation_and_repeats_no_command() {
    let stage = Stage::new(Script::turns([
        Turn::bash("echo once | tee -a log"),
        "first answer".into(),
        "second answer".into(),
    ]));
    let first = stage.job(DEV, Job::agent("dev", "Begin")).await;

    let second = follow_up(&stage, &first, "Go on").await;

    assert_eq!(second.output.unwrap(), "second answer");
    assert_has(&stage.last().results[0], "once");
    assert_has(&stage.last().prompt, "Go on");
    assert_eq!(stage.read("log"), "once\n");
}

#[tokio::test]
async fn a_delivery_is_followed_up_from_its_commit() {
    let stage = repository(|seen| agreeable(seen, "echo right > value; echo round >> log"));
    let first = stage.job("{}", Job::deliver(delivery().unattended())).await;

    let second = follow_up(&stage, &first, "Once more").await;

    assert_status(&second, RunStatus::Done);
    let log_on = |branch: Option<String>| stage.shell(&format!("git show {}:log", branch.unwrap()));
    assert_eq!(log_on(first.branch), "round");
    assert_eq!(log_on(second.branch), "round\nround");
}

#[tokio::test]
async fn a_long_chain_stays_within_the_window() {
    let brain = |seen: &Seen| match seen.prompt.starts_with("Plan") {
        true => r#"[{"id": "a"}]"#.into(),
        false => Turn::text("word ".repeat(500)),
    };
    let yaml = "{agents: {dev: {context_tokens: 8000}}, coordinator: {context_tokens: 8000}}";
    for job in [Job::goal("The first goal"), Job::agent("dev", "Begin")] {
        let stage = Stage::new(Script::new(brain));
        let mut report = stage.job(yaml, job).await;

        for number in 0..30 {
            let message = format!("Step {number}: {}", "more ".repeat(200));
            report = follow_up(&stage, &report, &message).await;
        }

        assert_status(&report, RunStatus::Done);
        let largest = stage
            .script
            .requests()
            .iter()
            .map(|seen| seen.input_tokens)
            .max();
        assert!(largest.unwrap() < 8000, "{largest:?}");
        assert_has(&stage.last().prompt, "Step 29");
    }
}

#[tokio::test]
async fn a_follow_up_has_a_budget_of_its_own_and_needs_an_ended_run() {
    let stage = Stage::new(Script::turns([Turn::text("done").output_tokens(6000)]));
    let yaml = format!("{ONE_TASK}approve: bash\nlimits: {{tokens: 20000}}");
    let paused = stage.run(&format!("{ONE_TASK}approve: plan")).await;
    let engine = stage.engine();

    let too_early = engine.followup(&paused.run, "More", |team| team).await;
    stage.decide(&paused, Decision::reject()).await;
    let mut report = stage.job(&yaml, Job::agent("dev", "Begin")).await;
    for _ in 0..4 {
        report = follow_up(&stage, &report, "More").await;
    }

    assert!(matches!(too_early, Err(Error::RunHasNotEnded(..))));
    assert_status(&report, RunStatus::Done);
    assert_eq!(report.usage.output_tokens, 6000);
    assert_eq!(
        engine.view(&report.run).await.unwrap().budget.tokens,
        Some(20000)
    );
}

#[tokio::test]
async fn the_checks_of_the_earlier_tasks_hold_for_the_follow_up() {
    let stage = Stage::new(Script::new(maker));
    let yaml =
        format!("{DEV}replans: 0\ntasks: [{{id: a, description: 'true', checks: test -f need}}]");
    let failed = stage.job(&yaml, Job::goal("Make nothing")).await;

    let claimed = follow_up(&stage, &failed, "Make other").await;
    let mended = follow_up(&stage, &claimed, "Make need").await;

    assert_status(&claimed, RunStatus::Failed);
    assert_status(&mended, RunStatus::Done);
    assert_eq!(mended.checks[0].command, "test -f need");
}

#[tokio::test]
async fn a_follow_up_has_what_a_person_committed_after_merging() {
    let stage = repository(maker);
    let first = stage
        .job(&format!("{DEV}worktrees: true"), Job::goal("Make walrus"))
        .await;
    stage.engine().merge(&first.run).await.unwrap();
    stage.write("mine", "");
    stage.commit_all();

    let second = follow_up(&stage, &first, "Make seal").await;

    let branch = second.branch.unwrap();
    assert_eq!(
        stage.shell(&format!("git diff --name-only main {branch}")),
        "seal"
    );
}
