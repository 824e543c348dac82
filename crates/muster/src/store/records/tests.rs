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
        r#"{"risk":{"text":"t","kind":"reported","subject":"s","agent":"a"}}"#,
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
        r#"{"result":{"call":0,"text":"t","is_error":false,"images":[{"media_type":"m","base64":"b","pixels":1}]}}"#,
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
        r#""call_in_text""#,
        r#""background_lost""#,
    ]);
}

#[test]
fn graph_records_keep_their_names() {
    assert_kept::<GraphRecord>(&[
        r#"{"listed":[["a","dev"],["b",null]]}"#,
        r#"{"added":{"tasks":[{"task":{"id":"c","description":"d","depends_on":["a"]},"replaces":"b"}],"epoch":1}}"#,
        r#"{"titles":[{"id":"a","title":"t","issue":7}]}"#,
        r#"{"supersedes":"parts"}"#,
        r#"{"changed":["a","blocked"]}"#,
        r#"{"changed":["a",{"started":{"agent":"dev"}}]}"#,
        r#"{"changed":["a",{"done":{"output":"o","structured":null}}]}"#,
        r#"{"changed":["a",{"failed":{"error":"e","is_last":true,"epoch":0}}]}"#,
        r#"{"changed":["a","skipped"]}"#,
        r#"{"changed":["a","revived"]}"#,
    ]);
}

#[test]
fn the_records_of_steps_keep_their_names() {
    assert_kept::<InputsRecord>(&[r#"{"digest":"d","epoch":1}"#]);
    assert_kept::<RunFolderRecord>(&[
        r#"{"folder":"f","worktree":{"branch":"b","base":"c","prefix":"p","folder":"f","git_dir":"g","tip_ref":"t"}}"#,
    ]);
    assert_kept::<AssignmentRecord>(&[
        r#"{"key":"k","task":"t","agent":"a","prompt":{"head":"h","sections":[["s","t"]],"tail":["t"]},"form":"plan","folder":"f","writable":"w","timeout":{"secs":1,"nanos":0},"checks":["c"],"may_block":true,"is_retry":true,"known_posts":["task:a"]}"#,
    ]);
    assert_kept::<AnswerForm>(&[r#"{"verdict":[["YES","it is"]]}"#, r#"{"schema":true}"#]);
}

#[test]
fn the_records_of_a_checked_run_keep_their_names() {
    assert_kept::<StartRecord>(&[
        r#"{"checks":[{"command":"c","passed":true,"outcome":"passed","output":"o"}],"protected":{"digests":{"p":"d"},"ignore_files":[["f","t"]]},"files":"unknown"}"#,
    ]);
    assert_kept::<StartingFiles>(&[
        r#"{"stamps":{"p":"s"}}"#,
        r#"{"tree":{"repository":{"top":"t","object_format":"sha1","objects":"o","index":"i","exclude":"e","excludes_file":"f","autocrlf":"true"},"tree":"t","uncommitted":1}}"#,
    ]);
    assert_kept::<EvidenceRecord>(&[
        r#"{"purpose":"p","label":"l","evidence":{"checks":[],"failed_setup":"f"}}"#,
    ]);
    assert_kept::<Amendment>(&[
        r#"{"tokens":null,"cost":null,"retry_failed":true,"checks":["c"],"models":["m"]}"#,
    ]);
    assert_kept::<Ending>(&[
        r#"{"output":null,"structured":null,"error":null,"checks":[{"command":"c","passed":true,"outcome":"passed","output":"o"}],"files_changed":1}"#,
    ]);
    assert_kept::<Failure>(&[r#"{"message":"m","by_provider":false,"is_blocked":true}"#]);
    assert_kept::<TaskChange>(&[
        r#"{"failed":{"error":"e","report":"r","is_last":true,"epoch":0}}"#,
    ]);
    assert_kept::<AnswerForm>(&[
        r#"{"answer_or_tasks":{"tasks":[{"id":"a","depends_on":[],"status":"failed","is_replaced":true}],"agents":["dev"]}}"#,
    ]);
    assert_kept::<ConversationRecord>(&[
        r#"{"opening":{"agent":"a","prompt":"p","extras":{"surroundings":"s"}}}"#,
        r#"{"result":{"call":0,"text":"t","is_error":false,"notes":["n"],"added":[{"task":{"id":"c","description":"d"},"replaces":null}]}}"#,
    ]);
}

#[test]
fn the_records_of_proof_keep_their_names() {
    let assessment = r#"{"proof":"tests_changed","evidence":{"shown_by":["a"],"lost":["b"],"review":"approved","reasons":"r","notes":["n"]}}"#;
    assert_kept::<LandingRefusal>(&[&format!(r#"{{"unapproved":{assessment}}}"#)]);
    assert_kept::<LandedTask>(&[&format!(
        r#"{{"key":"k","task":"a","commit":"c","assessment":{assessment}}}"#
    )]);
    assert_kept::<Baseline>(&[
        r#"{"tree":"t","evidence":{"checks":[],"failed_setup":null,"tests":{"c":{"passed":["a"],"failed":["b"],"skipped":["c"],"is_masked":true}},"seconds":1}}"#,
    ]);
}

#[test]
fn the_records_of_a_run_with_worktrees_keep_their_names() {
    assert_kept::<QueueRecord>(&[
        r#"{"branch":{"name":"n","base":"b"}}"#,
        r#"{"landed":{"tip":"t","tasks":[{"key":"k","task":"a","commit":"c"}]}}"#,
        r#"{"refused":{"key":"k","refusal":"conflict"}}"#,
    ]);
    assert_kept::<LandingRefusal>(&[
        r#"{"broken_by_merge":"f"}"#,
        r#"{"markers":"m"}"#,
        r#"{"failed":"f"}"#,
    ]);
    assert_kept::<OpenedWorktree>(&[
        r#"{"start":"s","own_diff":"d","landed":"l","conflict":{"work":"w","tree":"t","files":["f"],"messages":"m"},"failed_setup":"f"}"#,
    ]);
    assert_kept::<SavedWork>(&[r#"{"commit":"c","left_out":["p"]}"#]);
    assert_kept::<PeriodRecord>(&[r#"{"began":"t"}"#, r#"{"stopped":"t"}"#]);

    let key = StepKey::new("task").attempt("a", 1).sent_back(2);
    assert_eq!(Log::queue().name(), "queue");
    assert_eq!(Log::periods().name(), "verification/periods");
    assert_eq!(
        Log::opened_worktree(&key).name(),
        "opened/task/a/attempt/1/back/2"
    );
    assert_eq!(
        Log::saved_work(&key).name(),
        "saved/task/a/attempt/1/back/2"
    );
}

#[test]
fn the_records_of_steering_and_reuse_keep_their_names() {
    assert_kept::<ControlRecord>(&[
        r#"{"told":{"id":"i","task":"a","text":"t"}}"#,
        r#"{"heard":["i"]}"#,
        r#"{"parent":"p"}"#,
        r#"{"opened":{"id":"g","kind":"question","prompt":"p","task":"a","subject":"s"}}"#,
    ]);
    assert_kept::<ConversationRecord>(&[
        r#"{"call_failed":{"model":"m","error":"e"}}"#,
        r#"{"guided":{"text":"t","ids":["i"]}}"#,
        r#"{"inherited":[{"user":"u"},{"results":[{"call_id":"c","text":"t","is_error":false}]}]}"#,
    ]);
    assert_kept::<TaskChange>(&[
        r#"{"reused":{"id":"a","agent":"dev","output":"o","structured":null,"done_in":"r","input_tokens":1,"output_tokens":2,"cost_usd":null,"commit":"c","is_on_the_branch":true,"excused_checks":["c"]}}"#,
    ]);
    assert_kept::<Origin>(&[
        r#"{"parent":"p","history":[{"goal":"g","failure":"f","answer":"a","changed_files":"c","guidance":"g","results":"r"}],"keeps_a_plan":true,"plan_note":"n","own_models":{"dev":["m"]},"protected_base":"c","added_tasks":["a"],"files_before":{"f":null},"warnings":["w"]}"#,
    ]);

    assert_eq!(Log::kept_tasks().name(), "kept");
    assert_eq!(Log::guidance("i").name(), "control/told/i");
    assert_eq!(Log::parent().name(), "control/parent");
}

#[test]
fn the_records_of_outside_agents_keep_their_names() {
    assert_kept::<ConversationRecord>(&[
        r#"{"outside":"called"}"#,
        r#"{"said":{"text":"t","why":"notice"}}"#,
    ]);
    assert_kept::<OutsideRecord>(&[
        r#"{"session":"s"}"#,
        r#"{"prompted":{"messages":1}}"#,
        r#"{"text":"t"}"#,
        r#"{"tool":{"id":"i","tool":"bash","arguments":"{}"}}"#,
        r#"{"tool_ended":{"id":"i","text":"t","is_error":false}}"#,
        r#"{"asked":{"digest":"d","key":"k","tool":"bash","arguments":"{}"}}"#,
        r#"{"settled":"d"}"#,
    ]);

    assert_eq!(StepKey::new("k").request("d", 1).as_str(), "k/request/d/1");
}

#[test]
fn the_records_of_workers_that_share_no_folder_keep_their_names() {
    assert_kept::<Remote>(&[
        r#"{"url":"u","needs":["c"],"prefix":"p/","author":["n","e"],"install":["i"],"path":["bin"],"warnings":["w"]}"#,
    ]);
    assert_kept::<RefRecord>(&[r#"{"set":{"name":"n","commit":null}}"#, r#""taken_over""#]);
    assert_kept::<Checkpoint>(&[
        r#"{"files":{"commit":"c","objects":"o"}}"#,
        r#"{"left_out":{"present":["p"],"lost":["l"]}}"#,
        r#""taken_over""#,
    ]);
    assert_kept::<WorktreeOrder>(&[
        r#"{"purpose":{"work":"a"},"files":"f","branch":"b","head":"h"}"#,
    ]);
    assert_kept::<WorktreePurpose>(&[r#""review""#, r#""reading""#]);
    assert_kept::<TrialOrder>(&[
        r#"{"commit":"c","branch":"b","purpose":"p","label":"l","agent":"a","commands":["c"],"time_left":{"c":{"secs":1,"nanos":0}},"tasks_behind":{"c":["a"]},"is_incremental":true,"is_aside":false,"focus":null,"generation":1}"#,
    ]);
    assert_kept::<Decline>(&[r#"{"worker":"w","why":"y"}"#]);
    assert_kept::<ConversationRecord>(&[
        r#""relocated""#,
        r#"{"said":{"text":"t","why":"relocated"}}"#,
    ]);

    let key = StepKey::new("k");
    assert_eq!(Log::checkpoints(&key).name(), "files/k");
    assert_eq!(Log::handed_in(&key).name(), "handed-in/k");
    assert_eq!(Log::pack("c").name(), "packs/c");
    assert_eq!(Log::trial_result("i").name(), "trial/i/result");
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
