use muster::RunStatus;
use muster_testkit::{Script, Turn};
use serde_json::json;

use crate::stage::{ONE_TASK, Stage, assert_has, assert_status};

const SUMMARISE: &str = "Summarise your work so far";

/// Reads on until a summary has come, on a server whose real window is `window`.
fn reader(window: u64) -> Stage {
    let stage = Stage::new(Script::new(move |seen| match &seen.prompt {
        _ if seen.input_tokens > window => Turn::error(400, "context_length_exceeded"),
        prompt if prompt.contains(SUMMARISE) => "the gist".into(),
        prompt if prompt.contains("the gist") => "done".into(),
        _ => Turn::call(
            "file_read",
            json!({"path": "long.txt", "offset": seen.turn + 1}),
        ),
    }));
    stage.write("long.txt", "a line of the long file\n".repeat(120));
    stage
}

#[tokio::test]
async fn a_conversation_is_compacted_near_its_window_or_on_an_overflow() {
    for (setting, window) in [("context_tokens: 8000", 8000), ("", 6000)] {
        let stage = reader(window);

        let report = stage
            .run(&format!(
                "agents: {{dev: {{tools: file_read, {setting}}}}}\ntasks: [{{id: Read it all}}]"
            ))
            .await;

        assert_status(&report, RunStatus::Done);
        assert!(
            stage
                .asked(SUMMARISE)
                .iter()
                .all(|seen| seen.tools.is_empty())
        );
        let fresh = stage.last();
        assert!(fresh.prompt.starts_with("Read it all") && fresh.results.len() == fresh.turn);
        let overflows = stage
            .script
            .requests()
            .iter()
            .filter(|seen| seen.input_tokens > window)
            .count();
        assert_eq!(overflows, usize::from(setting.is_empty()));
    }
}

#[tokio::test]
async fn a_wide_join_fits_the_window_and_keeps_something_of_every_result() {
    let stage = Stage::new(Script::new(|seen| {
        Turn::text(format!("<{}> {}", &seen.prompt[..3], "words ".repeat(2000)))
    }));
    let ids: Vec<String> = (100..140).map(|id| id.to_string()).collect();
    let tasks: String = ids.iter().map(|id| format!("- id: {id}\n")).collect();

    stage
        .run(&format!("agents: {{dev: {{context_tokens: 16000}}}}\ntasks:\n{tasks}- {{id: join, depends_on: {ids:?}}}"))
        .await;

    assert!(stage.last().input_tokens < 8000);
    ids.iter()
        .for_each(|id| assert_has(&stage.last().prompt, &format!("<{id}>")));
}

#[tokio::test]
async fn a_loop_earns_a_warning_and_then_a_failure() {
    let stage = Stage::new(Script::turns([Turn::call("glob", json!({"pattern": "*"}))]));

    let report = stage.run(ONE_TASK).await;

    let warned: Vec<bool> = stage
        .script
        .requests()
        .iter()
        .map(|seen| seen.prompt.contains("Warning"))
        .collect();
    assert_eq!(warned, [false, false, false, true, true, true]);
    assert_has(&report.error.unwrap(), "stuck");
}

#[tokio::test]
async fn cut_and_empty_replies_are_no_answers() {
    let turns = [
        Turn::bash("touch ran").cut(),
        "".into(),
        Turn::text("first half, ").cut(),
        "second half".into(),
    ];
    let (stage, mute) = (
        Stage::new(Script::turns(turns)),
        Stage::new(Script::turns([" "])),
    );

    assert_eq!(
        stage.run(ONE_TASK).await.output.as_deref(),
        Some("first half, second half")
    );
    assert!(!stage.path("ran").exists());
    assert_status(&mute.run(ONE_TASK).await, RunStatus::Failed);
}

#[tokio::test]
async fn a_write_over_another_agents_change_is_refused() {
    let write = |text: &str| Turn::call("file_write", json!({"path": "shared", "content": text}));
    let stage = Stage::new(Script::new(move |seen| match (&*seen.prompt, seen.turn) {
        ("slow", 0) => Turn::call("file_read", json!({"path": "shared"})),
        ("slow", 1) => Turn::bash("touch read; until [ -f written ]; do sleep 0.02; done"),
        ("slow", 2) => write("slow's"),
        ("quick", 0) => Turn::bash("until [ -f read ]; do sleep 0.02; done"),
        ("quick", 1) => write("quick's"),
        ("quick", 2) => Turn::bash("touch written"),
        _ => "done".into(),
    }));
    stage.write("shared", "old");

    stage.run("{agents: {dev: {tools: [bash, file_read, file_write]}}, tasks: [{id: slow}, {id: quick}]}").await;

    assert_eq!(stage.read("shared"), "quick's");
    assert_has(
        &stage.asked("slow")[3].results[2],
        "changed by another agent",
    );
}

#[tokio::test]
async fn words_before_a_cut_call_are_no_part_of_the_answer() {
    let stage = Stage::doing([Turn::text("I will write it.")
        .and_call("bash", r#"{"command": "true"}"#)
        .cut()]);

    assert_eq!(stage.run(ONE_TASK).await.output.as_deref(), Some("done"));
    assert_has(&stage.last().prompt, "in smaller steps");
}

#[tokio::test]
async fn a_blank_summary_loses_no_work() {
    let stage = Stage::new(Script::new(|seen| match &seen.prompt {
        prompt if prompt.contains(SUMMARISE) => "".into(),
        prompt if prompt.contains("Your work so far") => "done".into(),
        _ => Turn::call(
            "file_read",
            json!({"path": "long.txt", "offset": seen.turn + 1}),
        ),
    }));
    stage.write("long.txt", "a line of the long file\n".repeat(120));

    stage
        .run("{agents: {dev: {tools: file_read, context_tokens: 8000}}, tasks: [{id: read}]}")
        .await;

    assert_has(&stage.last().prompt, "file_read(");
}

#[tokio::test]
async fn an_output_cap_past_the_servers_window_is_lowered() {
    let stage = Stage::new(Script::new(|seen| match seen.max_output_tokens {
        cap if seen.input_tokens + cap > 3000 => Turn::error(
            400,
            &format!(
                "The maximum context length is 3000, and you asked for {cap} in the completion"
            ),
        ),
        _ => "done".into(),
    }));

    assert_status(&stage.run(ONE_TASK).await, RunStatus::Done);
    assert!(stage.script.requests().len() > 1);
}
