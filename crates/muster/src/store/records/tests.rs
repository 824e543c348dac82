//! The stored names, spelled out. A failure here is a change of format.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::*;
use crate::store::{Log, StepKey, StepKind};

#[track_caller]
fn assert_kept<T: Serialize + DeserializeOwned>(stored: &[&str]) {
    for text in stored {
        let record: T = serde_json::from_str(text).unwrap();
        assert_eq!(serde_json::to_string(&record).unwrap(), *text);
    }
}

#[test]
fn control_records_keep_their_names() {
    assert_kept::<ControlRecord>(&[
        r#"{"opened":{"id":"g","kind":"unknown_outcome","prompt":"p"}}"#,
        r#"{"decided":{"id":"g","decision":{"choice":"answered","message":"m"}}}"#,
        r#"{"withdrawn":{"id":"g"}}"#,
        r#"{"risk":"r"}"#,
        r#"{"amended":{"tokens":1,"cost":2.0,"retry_failed":true}}"#,
        r#"{"ended":{"output":"o","structured":1,"error":"e"}}"#,
    ]);
}

#[test]
fn conversation_records_keep_their_names() {
    assert_kept::<ConversationRecord>(&[
        r#"{"opening":{"agent":"a","prompt":"p"}}"#,
        r#"{"said":{"text":"t","why":"go_on"}}"#,
        r#"{"intent":{"call":0,"change":{"path":"p","before":"b","after":"a"}}}"#,
        r#"{"result":{"call":0,"text":"t","is_error":false,"seen":[{"path":"p","stamp":"s"}]}}"#,
        r#"{"result":{"call":0,"text":"t","is_error":false,"background":true}}"#,
        r#""background_lost""#,
        r#"{"compacted":{"prompt":"p","kept":1,"window":2}}"#,
        r#"{"narrowed":{"window":2}}"#,
        r#"{"moved":"waiting"}"#,
        r#""taken_up""#,
        r#"{"ended":{"text":"t","draft":"d","structured":1,"failure":{"message":"m","by_provider":true},"acted":true,"written":["w"],"epoch":1}}"#,
    ]);
    assert_kept::<Why>(&[
        r#""repair""#,
        r#""warning""#,
        r#""mail""#,
        r#""background_lost""#,
    ]);
}

#[test]
fn graph_records_keep_their_names() {
    assert_kept::<GraphRecord>(&[
        r#"{"listed":[["a","dev"],["b",null]]}"#,
        r#"{"added":[{"id":"c","description":"d","depends_on":["a"]}]}"#,
        r#"{"supersedes":"parts"}"#,
        r#"{"changed":["a","blocked"]}"#,
        r#"{"task":[0,{"started":{"agent":"dev"}}]}"#,
        r#"{"task":[0,{"done":{"output":"o","structured":null}}]}"#,
        r#"{"task":[0,{"failed":{"error":"e","is_last":true,"epoch":0}}]}"#,
        r#"{"task":[0,"skipped"]}"#,
        r#"{"task":[0,"revived"]}"#,
    ]);
}

#[test]
fn the_records_of_steps_keep_their_names() {
    assert_kept::<InputsRecord>(&[r#"{"digest":"d","epoch":1}"#]);
    assert_kept::<RunFolderRecord>(&[
        r#"{"folder":"f","worktree":{"branch":"b","base":"c","prefix":"p","folder":"f","git_dir":"g"}}"#,
    ]);
    assert_kept::<AssignmentRecord>(&[
        r#"{"key":"k","task":"t","agent":"a","prompt":{"head":"h","sections":[["s","t"]],"tail":["t"]},"form":"plan","folder":"f","writable":"w","timeout":{"secs":1,"nanos":0},"checks":["c"]}"#,
    ]);
    assert_kept::<AnswerForm>(&[r#"{"verdict":[["YES","it is"]]}"#, r#"{"schema":true}"#]);
}

#[test]
fn a_format_1_verdict_is_read_as_its_whole_list() {
    let form: AnswerForm = serde_json::from_str(r#"{"verdict":"PASS"}"#).unwrap();

    assert_eq!(
        serde_json::to_string(&form).unwrap(),
        r#"{"verdict":[["PASS","every criterion is met"],["FAIL","one is not"]]}"#
    );
}

#[test]
fn keys_keep_their_names() {
    let graph = StepKey::new("task");
    let attempt = graph.attempt("a/b", 2);
    let call = attempt.tool_call(3, 0);

    assert_eq!(
        Log::conversation(&call).name(),
        "talk/task/a%2Fb/attempt/2/turn/3/call/0"
    );
    assert_eq!(
        Log::check(&attempt, 1).name(),
        "once/task/a%2Fb/attempt/2/check/1"
    );
    assert_eq!(Log::graph(&graph.redo(1)).name(), "graph/task/redo/1");
    assert_eq!(
        Log::inputs(StepKind::Graph, &graph).name(),
        "inputs/graph/task"
    );
    assert_eq!(Log::intents(&graph.retry(1)).name(), "intent/task/retry/1");
    assert_eq!(graph.round(1, 0, 0).as_str(), "task/round/1/0");
    assert_eq!(graph.unknown_outcome(1).as_str(), "task/unknown/1");
}
