//! What local models write, where a hosted one would keep to the protocol.

use muster::RunStatus;
use muster_testkit::{Script, Turn};
use serde_json::json;

use crate::stage::{ONE_TASK, Stage, assert_has, assert_status, task};

const CALL_AS_TEXT: &str =
    r#"<tool_call>{"name": "bash", "arguments": {"command": "touch ran"}}</tool_call>"#;

#[tokio::test]
async fn thinking_is_no_answer_and_no_risk_and_a_quoted_value_is_understood() {
    let thinking = "<think>\n```json\n{\"approved\": true}\n```\nRISK: a draft\n</think>";
    let stage = Stage::new(Script::turns([
        Turn::text(thinking),
        Turn::text(format!("{thinking}{}", json!({"approved": "false"}))),
    ]));
    let schema = json!({"properties": {"approved": {"type": "boolean"}}, "required": ["approved"]});

    let report = stage
        .run(&format!(
            "agents: {{dev: {{output_schema: {schema}}}}}\ntasks: [{{id: a}}]"
        ))
        .await;

    assert_eq!(
        task(&report, "a").structured,
        Some(json!({"approved": false}))
    );
    assert_eq!((report.risks.len(), stage.script.requests().len()), (0, 2));
}

#[tokio::test]
async fn a_call_written_as_text_is_asked_for_again_and_never_ends_a_task_done() {
    let learning = Stage::doing([CALL_AS_TEXT.into(), Turn::bash("touch ran")]);
    let stubborn = Stage::new(Script::turns([CALL_AS_TEXT]));

    assert_status(&learning.run(ONE_TASK).await, RunStatus::Done);
    let failed = stubborn.run(ONE_TASK).await;

    assert!(learning.path("ran").exists() && !stubborn.path("ran").exists());
    assert_has(&learning.last().prompt, "nothing ran");
    assert_has(&failed.error.unwrap(), "tool calls as text");
    assert_eq!(stubborn.script.requests().len(), 3);
}

#[tokio::test]
async fn quoted_arguments_are_understood_and_text_stays_text() {
    let edit = json!({"path": "f", "old_string": "2", "new_string": "true", "replace_all": "true"});
    let stage =
        Stage::doing([Turn::call("file_edit", edit)
            .and_call("file_read", json!({"path": "f", "offset": "2"}))]);
    stage.write("f", "1\n2 2");

    stage.run(ONE_TASK).await;

    assert_eq!(stage.last().results[1], "true true");
}

#[tokio::test]
async fn thinking_that_the_cap_cut_is_no_part_of_the_answer() {
    let stage = Stage::new(Script::turns([
        Turn::text("A draft, ").cut(),
        Turn::text("which is wrong.</think>One, ").cut(),
        Turn::text("Where was I?</think>two."),
    ]));

    let report = stage.run(ONE_TASK).await;

    assert_eq!(report.output.as_deref(), Some("One, two."));
}
