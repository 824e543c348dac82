use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use muster::{Agent, AgentState, Effect, EventKind, Job, RunStatus, Team};
use muster_testkit::{Script, Turn};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::stage::{
    MODEL, ONE_TASK, Stage, assert_has, assert_status, instructions, results_of, team,
};

/// Add two numbers.
#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Sum {
    left: i64,
    right: i64,
}

#[tokio::test]
async fn a_tools_result_goes_back_to_the_model() {
    let stage = Stage::doing([Turn::call("file_read", json!({"path": "note.txt"}))]);
    stage.write("note.txt", "the note\n");

    let report = stage
        .job(
            "agents: {dev: {instructions: Be brief., tools: file_read}}",
            Job::agent("dev", "Read."),
        )
        .await;

    assert_eq!(report.output.as_deref(), Some("done"));
    let sent = stage.last();
    assert_eq!((instructions(&sent), &*sent.prompt), ("Be brief.", "Read."));
    assert_eq!(
        (sent.tools, sent.results),
        (vec!["file_read".to_owned()], vec!["the note\n".to_owned()])
    );
    let input: u64 = stage
        .script
        .requests()
        .iter()
        .map(|seen| seen.input_tokens)
        .sum();
    assert_eq!(
        (report.usage.input_tokens, report.usage.cost_usd),
        (input, None)
    );
}

#[tokio::test]
async fn every_kind_of_bad_call_becomes_a_result() {
    let stage = Stage::doing([Turn::call("file_read", json!({"path": "absent.md"}))
        .and_call("file_reed", "{}")
        .and_call("file_read", "{broken")
        .and_call("file_read", json!({"path": 7}))
        .and_call("bash", json!({"command": "touch ran"}))]);

    let results = results_of(
        &stage,
        "{agents: {dev: {tools: file_read}}, tasks: [{id: job}]}",
    )
    .await;

    let expected = [
        "absent.md",
        "did you mean `file_read`",
        "not a valid JSON",
        "path",
        "no tool `bash`",
    ];
    results
        .iter()
        .zip(expected)
        .for_each(|(result, part)| assert_has(result, part));
    assert!(results.len() == 5 && !stage.path("ran").exists());
}

#[tokio::test]
async fn a_tool_that_panics_is_a_result_too() {
    let stage = Stage::doing([Turn::call("sum", json!({"left": 1, "right": 0}))]);
    let divide = |sum: Sum, _| async move { Ok((sum.left / sum.right).to_string()) };
    let engine = stage
        .builder()
        .tool_fn("sum", Effect::ReadOnly, divide)
        .build()
        .unwrap();

    engine
        .run(
            team("agents: {dev: {tools: sum}}"),
            Job::agent("dev", "Go."),
        )
        .await
        .unwrap();

    assert_eq!(stage.last().results, ["the tool crashed"]);
}

#[tokio::test(start_paused = true)]
async fn calls_run_together_up_to_the_limit_and_answer_in_order() {
    let call = |turn: Turn, left| turn.and_call("sum", json!({"left": left, "right": 1}));
    let stage = Stage::doing([(0..6).fold(Turn::default(), call)]);
    let counts = Arc::new((AtomicUsize::new(0), AtomicUsize::new(0)));
    let shared = counts.clone();
    let slow_sum = move |sum: Sum, _| {
        let counts = shared.clone();
        async move {
            counts
                .1
                .fetch_max(counts.0.fetch_add(1, SeqCst) + 1, SeqCst);
            tokio::time::sleep(std::time::Duration::from_millis(60 - 10 * sum.left as u64)).await;
            counts.0.fetch_sub(1, SeqCst);
            Ok((sum.left + sum.right).to_string())
        }
    };
    let engine = stage
        .builder()
        .tool_fn("sum", Effect::ReadOnly, slow_sum)
        .build()
        .unwrap();

    engine
        .run(
            team("{agents: {dev: {tools: sum}}, limits: {tools: 3}}"),
            Job::agent("dev", "Go."),
        )
        .await
        .unwrap();

    assert_eq!(stage.last().results, ["1", "2", "3", "4", "5", "6"]);
    assert_eq!(counts.1.load(SeqCst), 3);
}

#[tokio::test]
async fn reaching_max_turns_is_a_failure() {
    let stage = Stage::new(Script::new(|seen| {
        Turn::bash(format!("echo {}", seen.turn))
    }));

    let report = stage
        .run("{agents: {dev: {tools: bash, max_turns: 3}}, tasks: [{id: job}]}")
        .await;

    assert_status(&report, RunStatus::Failed);
    assert_has(&report.error.unwrap(), "max_turns (3)");
    assert_eq!(stage.script.requests().len(), 3);
}

#[tokio::test]
async fn an_answer_that_breaks_the_schema_gets_one_retry_with_the_errors() {
    let typed = || {
        Team::new()
            .model(MODEL)
            .agent(Agent::new("dev").output::<Sum>())
    };
    let mended = Stage::new(Script::turns([
        r#"{"left": "x"}"#,
        "Here:\n```json\n{\"left\": 1, \"right\": 2}\n```",
    ]));
    let stubborn = Stage::new(Script::turns(["no JSON here"]));

    let good = mended
        .engine()
        .run(typed(), Job::agent("dev", "Go."))
        .await
        .unwrap();
    let bad = stubborn
        .engine()
        .run(typed(), Job::agent("dev", "Go."))
        .await
        .unwrap();

    assert_eq!(good.parse::<Sum>().unwrap(), Sum { left: 1, right: 2 });
    assert_has(&mended.last().prompt, "at `/left`");
    assert!(mended.last().has_schema);
    assert_status(&bad, RunStatus::Failed);
    assert_eq!(stubborn.script.requests().len(), 2);
}

#[tokio::test]
async fn the_events_are_numbered_and_the_states_make_only_legal_moves() {
    use AgentState::{Acting, Idle, Thinking};
    let stage = Stage::doing([Turn::bash("true")]);
    let mut run = stage
        .engine()
        .start(team(ONE_TASK), Job::tasks())
        .await
        .unwrap();
    let mut live = Vec::new();
    while let Some(event) = run.next_event().await {
        live.push(event);
    }
    let stored = stage.events(&run.finish().await.unwrap()).await;

    let (deltas, live): (Vec<_>, Vec<_>) = live
        .into_iter()
        .partition(|e| matches!(e.kind, EventKind::Delta { .. }));
    assert_eq!((live, deltas.len()), (stored.clone(), 1));
    assert!(
        stored
            .iter()
            .map(|event| event.seq)
            .eq(1..=stored.len() as u64)
    );
    let moves = stored.iter().filter_map(|event| match event.kind {
        EventKind::State { from, to, .. } => Some((from, to)),
        _ => None,
    });
    assert_eq!(
        Vec::from_iter(moves),
        [
            (Idle, Thinking),
            (Thinking, Acting),
            (Acting, Thinking),
            (Thinking, Idle)
        ]
    );
}

#[tokio::test]
async fn risk_lines_are_recorded_once_each() {
    let reply = "RISK: one\n- **RISK:** two\nThere is no RISK: three\nRISK: none\n2. RISK: one";
    let stage = Stage::new(Script::turns([reply]));

    assert_eq!(stage.run(ONE_TASK).await.risks, ["one", "two"]);
}

#[tokio::test]
async fn past_twenty_risks_in_a_reply_the_rest_are_only_counted() {
    let reply: String = (1..=23)
        .map(|number| format!("RISK: number {number}\n"))
        .collect();
    let stage = Stage::new(Script::turns([Turn::text(reply)]));

    let risks = stage.run(ONE_TASK).await.risks;

    assert_eq!(risks.len(), 21);
    assert_eq!(risks[19], "number 20");
    assert_has(&risks[20], "and 3 more risks");
    assert_has(&risks[20], "`job`");
}
