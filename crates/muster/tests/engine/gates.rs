use macro_rules_attribute::apply;
use muster::{Decision, Error, GateKind, Job, Resume, RunStatus, TaskStatus};
use muster_testkit::{Script, Turn};

use crate::stage::{ONE_TASK, Stage, assert_has, assert_status, task, team, test_on_both_runtimes};

fn planner() -> Stage {
    Stage::new(Script::new(|seen| {
        match seen.prompt.starts_with("Plan the goal") {
            true if seen.prompt.contains("smaller, please") => r#"[{"id": "small"}]"#.into(),
            true => r#"[{"id": "big"}]"#.into(),
            false => "done".into(),
        }
    }))
}

#[apply(test_on_both_runtimes)]
async fn a_rejected_plan_goes_back_with_the_message_and_without_one_cancels() {
    let stage = planner();

    let first = stage.job("approve: plan", Job::goal("Go")).await;
    let second = stage
        .decide(&first, Decision::reject().with_message("smaller, please"))
        .await;
    assert!(stage.asked("Your task").is_empty());
    let done = stage.decide(&second, Decision::approve()).await;
    let other = stage.job("approve: plan", Job::goal("Go")).await;

    assert_has(&first.gates[0].prompt, "big");
    assert_eq!(
        (done.status, &*done.tasks[0].id),
        (RunStatus::Done, "small")
    );
    assert_status(
        &stage.decide(&other, Decision::reject()).await,
        RunStatus::Cancelled,
    );
}

#[apply(test_on_both_runtimes)]
async fn a_rejected_round_skips_the_rest() {
    let stage = planner();

    let first = stage
        .run("{approve: rounds, tasks: [{id: a}, {id: b, depends_on: a}, {id: c, depends_on: b}]}")
        .await;
    let second = stage.decide(&first, Decision::approve()).await;
    let ended = stage.decide(&second, Decision::reject()).await;

    assert_eq!(first.gates[0].kind, GateKind::Round);
    assert_status(&ended, RunStatus::Cancelled);
    assert_eq!(
        (task(&ended, "b").status, task(&ended, "c").status),
        (TaskStatus::Done, TaskStatus::Skipped)
    );
}

#[apply(test_on_both_runtimes)]
async fn a_tool_gate_shows_the_call_holds_no_slot_and_a_rejection_is_a_result() {
    let stage = Stage::new(Script::new(|seen| match (&*seen.prompt, seen.turn) {
        ("a", 0) => Turn::bash("touch ran"),
        _ => "done".into(),
    }));

    let paused = stage
        .run("{approve: bash, limits: {agents: 1}, agents: {dev: {tools: bash}}, tasks: [{id: a}, {id: b}]}")
        .await;
    let done = stage
        .decide(&paused, Decision::reject().with_message("not today"))
        .await;

    assert_has(&paused.gates[0].prompt, "command: touch ran");
    assert_eq!(task(&paused, "b").status, TaskStatus::Done);
    assert_has(&stage.last().results[0], "not today");
    assert!(done.status == RunStatus::Done && !stage.path("ran").exists());
}

#[apply(test_on_both_runtimes)]
async fn two_decisions_at_once_take_effect_once() {
    let stage = Stage::doing([Turn::bash("echo x >> ran")]);
    let paused = stage.run(&format!("{ONE_TASK}approve: bash")).await;
    let (one, other) = (stage.engine(), stage.engine());

    let (first, second) = tokio::join!(
        one.decide(&paused.run, None, Decision::approve()),
        other.decide(&paused.run, None, Decision::approve())
    );
    stage.resume(&paused, Resume::default()).await;

    assert!(first.is_ok() != second.is_ok());
    assert_eq!(stage.read("ran"), "x\n");
}

#[apply(test_on_both_runtimes)]
async fn a_callback_decides_gates_in_place() {
    let stage = Stage::doing([Turn::bash("touch yes"), Turn::bash("touch no")]);
    let decide = |gate: muster::Gate| async move {
        Some(if gate.prompt.contains("yes") {
            Decision::approve()
        } else {
            Decision::reject()
        })
    };

    let engine = stage.builder().on_gate(decide).build().unwrap();
    let report = engine
        .run(team(ONE_TASK).approve("bash"), Job::tasks())
        .await
        .unwrap();

    assert_status(&report, RunStatus::Done);
    assert!(stage.path("yes").exists() && !stage.path("no").exists());
}

#[apply(test_on_both_runtimes)]
async fn a_live_owner_keeps_others_out_and_picks_up_their_decisions() {
    let stage = Stage::new(Script::new(|seen| match (&*seen.prompt, seen.turn) {
        ("waits", 0) => Turn::bash("touch started; until [ -f approved ]; do sleep 0.02; done"),
        ("gated", 0) => Turn::call("file_write", r#"{"path": "approved", "content": ""}"#),
        _ => "done".into(),
    }));
    let yaml = "{approve: file_write, agents: {dev: {tools: [bash, file_write]}}, tasks: [{id: gated}, {id: waits}]}";
    let run = stage
        .engine()
        .start(team(yaml), Job::tasks())
        .await
        .unwrap();
    stage.until_exists("started").await;

    assert!(matches!(
        stage.engine().resume(run.id(), Resume::default()).await,
        Err(Error::RunIsLive(_))
    ));
    stage
        .engine()
        .decide(run.id(), None, Decision::approve())
        .await
        .unwrap();

    assert_status(&run.finish().await.unwrap(), RunStatus::Done);
}

#[apply(test_on_both_runtimes)]
async fn cancel_stops_a_live_run_for_good() {
    let stage = Stage::doing([Turn::bash("echo $$ > pid; touch started; sleep 600")]);
    let run = stage
        .engine()
        .start(team(ONE_TASK), Job::tasks())
        .await
        .unwrap();
    stage.until_exists("started").await;

    let cancelled = stage.engine().cancel(run.id()).await.unwrap();

    assert_status(&run.finish().await.unwrap(), RunStatus::Cancelled);
    assert_status(
        &stage
            .resume(&cancelled, Resume::default().retry_failed())
            .await,
        RunStatus::Cancelled,
    );
    stage.shell("! kill -0 $(cat pid) || exit 1");
}

#[apply(test_on_both_runtimes)]
async fn a_gate_keeps_a_command_and_a_file_change_in_their_order() {
    let write = serde_json::json!({"path": "note", "content": "new"});
    for (gated, turn, copied) in [
        (
            "file_write",
            Turn::call("file_write", &write).and_call("bash", r#"{"command": "cp note copy"}"#),
            "new",
        ),
        (
            "bash",
            Turn::bash("cat note > copy").and_call("file_write", &write),
            "",
        ),
    ] {
        let stage = Stage::doing([turn]);

        let paused = stage.run(&format!("approve: {gated}{ONE_TASK}")).await;

        assert!(!stage.path("note").exists() && !stage.path("copy").exists());
        assert_status(
            &stage.decide(&paused, Decision::approve()).await,
            RunStatus::Done,
        );
        assert_eq!([stage.read("note"), stage.read("copy")], ["new", copied]);
    }
}

#[apply(test_on_both_runtimes)]
async fn a_round_that_a_retry_brings_back_is_asked_about() {
    let stage = planner();
    let tasks =
        "[{id: a, checks: test -f ready}, {id: b, depends_on: a}, {id: x}, {id: y, depends_on: x}]";
    let first = stage
        .run(&format!("{{approve: rounds, tasks: {tasks}}}"))
        .await;
    let failed = stage.decide(&first, Decision::approve()).await;
    stage.write("ready", "");

    let again = stage
        .resume(&failed, Resume::default().retry_failed())
        .await;

    assert_has(&again.gates[0].prompt, "with 1 task(s)?\n- `b`");
    assert_status(
        &stage.decide(&again, Decision::approve()).await,
        RunStatus::Done,
    );
}

#[apply(test_on_both_runtimes)]
async fn role_play_and_debate_stop_where_approval_is_asked_for() {
    let stage = Stage::doing([]);

    let at_plan = stage.job("approve: plan", Job::roleplay("Write")).await;
    let again = stage
        .decide(&at_plan, Decision::reject().with_message("shorter, please"))
        .await;
    assert_has(&stage.last().prompt, "shorter, please");
    assert_status(
        &stage.decide(&again, Decision::approve()).await,
        RunStatus::Done,
    );

    let between = stage.job("approve: rounds", Job::debate("Tabs", 2)).await;
    assert_status(
        &stage.decide(&between, Decision::reject()).await,
        RunStatus::Cancelled,
    );
    assert!(stage.asked("Round 2 of 2").is_empty());
}
