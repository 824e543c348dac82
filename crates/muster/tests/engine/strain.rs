//! Time limits, lost calls, runaways, many gates, and folders and processes that go away.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use muster::model::{Fault, Model, ModelError, OnText, Reply, Request, Usage};
use muster::{Decision, GateKind, Job, Resume, RunStatus};
use muster_testkit::{Script, Turn};
use serde_json::json;

use crate::dying_journal::Dying;
use crate::stage::{MODEL, ONE_TASK, Stage, assert_has, assert_status, instructions, team};

fn tasks(count: usize, fields: &str) -> String {
    let tasks: String = (0..count)
        .map(|id| format!("- {{id: {id}, {fields}}}\n"))
        .collect();
    format!("tasks:\n{tasks}")
}

fn read_something(turn: usize) -> Turn {
    Turn::call("file_read", json!({"path": turn.to_string()}))
}

/// Each reply takes four seconds, and the fourth is the answer.
fn slow_reader() -> Stage {
    Stage::new(Script::new(|seen| {
        let turn = if seen.turn < 3 {
            read_something(seen.turn)
        } else {
            "done".into()
        };
        turn.after(Duration::from_secs(4))
    }))
}

#[tokio::test(start_paused = true)]
async fn a_timeout_counts_the_work_between_gates_and_not_the_waits() {
    for (timeout, status) in [("10s", RunStatus::Failed), ("20s", RunStatus::Done)] {
        let stage = slow_reader();
        let yaml = format!(
            "agents: {{dev: {{tools: file_read}}}}\napprove: file_read\n{}",
            tasks(1, &format!("timeout: {timeout}"))
        );

        let mut report = stage.run(&yaml).await;
        while report.status == RunStatus::Paused {
            tokio::time::sleep(Duration::from_secs(60)).await;
            report = stage.decide(&report, Decision::approve()).await;
        }

        assert_status(&report, status);
    }
}

#[tokio::test(start_paused = true)]
async fn a_timeout_carries_on_after_an_interruption() {
    let stage = slow_reader();
    let yaml = format!(
        "agents: {{dev: {{tools: file_read}}}}\n{}",
        tasks(1, "timeout: 14s")
    );
    let run = stage
        .engine()
        .start(team(&yaml), Job::tasks())
        .await
        .unwrap();
    tokio::time::sleep(Duration::from_secs(9)).await;
    run.control().interrupt();
    let interrupted = run.finish().await.unwrap();

    let report = stage.resume(&interrupted, Resume::default()).await;

    assert_has(&report.error.unwrap(), "timed out after 14s");
}

#[tokio::test(start_paused = true)]
async fn waiting_for_the_budget_or_a_provider_is_not_on_the_clock() {
    let one_at_a_time = Stage::new(Script::turns([
        Turn::text("done").after(Duration::from_millis(500))
    ]));
    let limits = "agents: {dev: {max_output_tokens: 16000}}\nlimits: {agents: 8, tokens: 30000}\n";
    let rate_limited = Stage::new(Script::in_order([
        Turn::rate_limited(Duration::from_secs(30)),
        "done".into(),
    ]));

    for (stage, count) in [(one_at_a_time, 8), (rate_limited, 1)] {
        assert_status(
            &stage
                .run(&format!("{limits}{}", tasks(count, "timeout: 2s")))
                .await,
            RunStatus::Done,
        );
    }
}

/// Reports the input that it read, and then a rate limit.
struct LimitedInTheStream;

#[muster::async_trait]
impl Model for LimitedInTheStream {
    async fn complete(&self, _: &Request<'_>, _: OnText<'_>) -> Result<Reply, ModelError> {
        let mut error = ModelError::new(Fault::RateLimit, "Slow down.");
        error.usage = Some(Usage::new(5000, 0));
        Err(error)
    }
}

#[tokio::test(start_paused = true)]
async fn input_that_was_reported_before_an_error_is_charged() {
    let stage = Stage::doing([]);
    let engine = stage
        .builder()
        .model(MODEL, LimitedInTheStream)
        .build()
        .unwrap();
    let yaml = format!(
        "agents: {{dev: {{max_output_tokens: 1024}}}}\nlimits: {{tokens: 17000}}\n{}",
        tasks(1, &format!("description: {}", "x".repeat(5000)))
    );

    let report = engine.run(team(&yaml), Job::tasks()).await.unwrap();

    assert_eq!(
        (report.gates[0].kind, report.usage.input_tokens),
        (GateKind::Budget, 15_000)
    );
    assert_eq!(
        engine.costs(&report.run).await.unwrap().agents["dev"].input_tokens,
        15_000
    );
}

#[tokio::test(start_paused = true)]
async fn calls_that_were_lost_before_there_was_a_budget_count_against_it() {
    let stage = Stage::new(Script::turns([Turn::text("half").dropped()]));
    let down = stage
        .run(&format!(
            "agents: {{dev: {{max_output_tokens: 4000}}}}\n{}",
            tasks(1, "")
        ))
        .await;

    let limited = stage
        .resume(&down, Resume::default().max_tokens(21_000))
        .await;

    assert!((20_000..21_000).contains(&down.held.tokens), "{down:?}");
    assert_eq!(
        stage.engine().view(&down.run).await.unwrap().held,
        down.held
    );
    assert_eq!(
        (limited.gates[0].kind, stage.script.requests().len()),
        (GateKind::Budget, 5)
    );
}

#[tokio::test(start_paused = true)]
async fn a_callback_that_approves_everything_does_not_go_round_for_ever() {
    for (turn, limits, kind) in [
        (
            Turn::text("done"),
            "limits: {tokens: 10}\n",
            GateKind::Budget,
        ),
        (Turn::error(401, "invalid_api_key"), "", GateKind::Provider),
    ] {
        let stage = Stage::new(Script::turns([turn]));
        let asked = Arc::new(AtomicUsize::new(0));
        let counter = asked.clone();
        let engine = stage.builder().on_gate(move |_| {
            counter.fetch_add(1, SeqCst);
            async { Some(Decision::approve()) }
        });

        let report = engine
            .build()
            .unwrap()
            .run(team(&format!("{ONE_TASK}{limits}")), Job::tasks())
            .await
            .unwrap();

        assert_eq!(
            (report.status, report.gates[0].kind, asked.load(SeqCst)),
            (RunStatus::Paused, kind, 3)
        );
    }
}

#[tokio::test]
async fn agents_that_keep_asking_one_another_share_one_limit_on_calls_across_a_pause() {
    let stage = Stage::new(Script::new(|seen| {
        let next = match instructions(seen) {
            "a" => "b",
            "b" => "c",
            _ => "d",
        };
        match (instructions(seen), seen.turn) {
            ("a", 1) => read_something(0),
            ("d", _) | (_, 10..) => "enough".into(),
            _ => Turn::call(
                "ask_agent",
                json!({"agent": next, "question": seen.turn.to_string()}),
            ),
        }
    }));
    let agents: String = ["a", "b", "c", "d"]
        .map(|name| format!("  {name}: {{instructions: {name}, tools: [ask_agent, file_read]}}\n"))
        .concat();

    let paused = stage
        .run(&format!(
            "agents:\n{agents}approve: file_read\ntasks: [{{id: t, agent: a}}]"
        ))
        .await;
    let done = stage.decide(&paused, Decision::approve()).await;

    let by_teammates = stage
        .script
        .requests()
        .into_iter()
        .filter(|seen| instructions(seen) != "a");
    assert_eq!((done.status, by_teammates.count()), (RunStatus::Done, 200));
    assert_has(
        stage.last().results.last().unwrap(),
        "have used their 200 model calls",
    );
}

#[tokio::test]
async fn a_decision_replays_only_the_task_that_waited_for_it() {
    const TASKS: usize = 40;
    let stage = Stage::doing([read_something(0)]);
    let journal = Dying::after(usize::MAX, &stage);
    let engine = stage
        .builder()
        .journal(journal.clone())
        .on_gate(|_| async { Some(Decision::approve()) });
    let yaml = format!(
        "agents: {{dev: {{tools: file_read}}}}\napprove: file_read\nlimits: {{agents: {TASKS}}}\n{}",
        tasks(TASKS, "")
    );

    let report = engine
        .build()
        .unwrap()
        .run(team(&yaml), Job::tasks())
        .await
        .unwrap();

    assert_status(&report, RunStatus::Done);
    assert_eq!(journal.conversations_read().await, 2 * TASKS);
}

#[tokio::test]
async fn an_answer_nested_as_deep_as_json_allows_can_be_read_back() {
    let nested = "[".repeat(126) + &"]".repeat(126);
    let stage = Stage::new(Script::turns([&*nested]));

    let report = stage
        .run("{agents: {dev: {output_schema: {type: array}}}, tasks: [{id: a}]}")
        .await;

    assert_eq!(report.structured.unwrap().to_string(), nested);
    assert_eq!(
        stage
            .engine()
            .transcript(&report.run, "task/a/attempt/1")
            .await
            .unwrap()
            .len(),
        2
    );
}

#[tokio::test]
async fn a_run_whose_workspace_is_deleted_fails_and_does_not_make_it_again() {
    for last_turn in [Turn::text("done"), Turn::bash("true")] {
        let stage = Stage::doing([]);
        let workspace = stage.path("");
        let deleting = Script::new(move |_| {
            let _ = std::fs::remove_dir_all(&workspace);
            last_turn.clone()
        });
        let engine = stage.builder().model(MODEL, deleting).build().unwrap();

        let report = engine.run(team(ONE_TASK), Job::tasks()).await.unwrap();

        assert_status(&report, RunStatus::Failed);
        assert_has(&report.error.unwrap(), "was deleted or moved");
        assert!(!stage.path("").exists());
    }
}

#[tokio::test]
async fn an_agent_is_told_once_that_a_pause_ended_its_background_processes() {
    for (command, notices) in [("sleep 600 &", 1), ("true", 0)] {
        let stage = Stage::doing([Turn::bash(command), read_something(1), read_something(2)]);

        let mut report = stage.run(&format!("{ONE_TASK}approve: file_read")).await;
        while report.status == RunStatus::Paused {
            report = stage.decide(&report, Decision::approve()).await;
        }

        assert_eq!(
            stage
                .last()
                .prompt
                .matches("left in the background")
                .count(),
            notices,
            "{command}"
        );
    }
}
