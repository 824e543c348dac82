use muster_testkit::Turn;
use serde_json::json;

use crate::stage::{ONE_TASK, Stage, assert_has, results_of};

fn edit(old: &str, new: &str) -> serde_json::Value {
    json!({"path": "f", "old_string": old, "new_string": new})
}

#[tokio::test]
async fn an_edit_needs_one_match_and_keeps_the_mode_and_every_other_byte() {
    let stage = Stage::doing([Turn::call("file_edit", edit("same", "x"))
        .and_call("file_edit", edit("absent", "x"))
        .and_call("file_edit", edit("one\ntwo", "1\n2"))
        .and_call("file_edit", edit("three", "3"))]);
    stage.write("f", b"\xef\xbb\xbfone\r\ntwo\r\nsame \xe9 same\r\nthree");
    stage.shell("chmod 750 f");

    let results = results_of(&stage, ONE_TASK).await;

    assert_has(&results[0], "2 times");
    assert_has(&results[1], "is not in");
    assert_eq!(
        std::fs::read(stage.path("f")).unwrap(),
        b"\xef\xbb\xbf1\r\n2\r\nsame \xe9 same\r\n3"
    );
    assert_eq!(stage.shell("stat -c %a f"), "750");
}

#[tokio::test]
async fn parallel_edits_of_one_file_all_land() {
    let stage = Stage::new(muster_testkit::Script::new(|seen| match seen.turn {
        0 => Turn::call("file_edit", edit(&seen.prompt, &seen.prompt.to_uppercase())),
        _ => "done".into(),
    }));
    stage.write("f", "a b c d e");

    stage.run("{agents: {dev: {tools: file_edit}}, tasks: [{id: a}, {id: b}, {id: c}, {id: d}, {id: e}]}").await;

    assert_eq!(stage.read("f"), "A B C D E");
}

#[tokio::test]
async fn reads_and_command_output_are_bounded_and_say_so() {
    let stage = Stage::doing([
        Turn::bash("seq 300000 | tee many"),
        Turn::call("file_read", json!({"path": "many"})),
        Turn::call(
            "file_read",
            json!({"path": "many", "offset": 299_999, "limit": 5}),
        ),
    ]);

    let results = results_of(&stage, ONE_TASK).await;

    assert!(
        results[0].starts_with("1\n2\n")
            && results[0].ends_with("300000\n")
            && results[0].len() < 31_000
    );
    assert_has(&results[1], "read on with offset 2001");
    assert_eq!(results[2], "299999\n300000\n");
}

#[tokio::test]
async fn a_command_has_no_input_and_reports_how_it_ended() {
    let stage = Stage::doing([Turn::bash("cat; echo out; echo err >&2; exit 3")
        .and_call("bash", json!({"command": "sleep 600", "timeout": 100}))
        .and_call("bash", json!({"command": "sleep 600 & ls", "cwd": "sub"}))]);
    stage.write("sub/inner", "");

    let results = results_of(&stage, ONE_TASK).await;

    assert_eq!(
        results,
        [
            "out\nerr\n[exit status 3]",
            "[timed out after 100ms and was killed]",
            "inner\n"
        ]
    );
}

#[tokio::test]
async fn searches_honour_gitignore() {
    let stage = Stage::doing([Turn::call("grep", json!({"pattern": "ne+dle"}))
        .and_call("glob", json!({"pattern": "*.rs"}))]);
    stage.write(".gitignore", "target\n");
    stage.write("src/a.rs", "hay\nneedle\n");
    stage.write("target/b.rs", "needle\n");

    let results = results_of(&stage, ONE_TASK).await;

    assert_eq!(
        [results[0].trim(), results[1].trim()],
        ["src/a.rs:2:needle", "src/a.rs"]
    );
}

#[tokio::test]
async fn searches_in_a_part_of_a_repository_honour_the_rules_above_it() {
    for (rules, found) in [("target\n", "a.rs"), ("*\n", "a.rs\ntarget/b.rs")] {
        let stage = Stage::doing([Turn::call("glob", json!({"pattern": "*.rs"}))]);
        stage.shell("git init -q ..; mkdir target; touch a.rs target/b.rs");
        stage.write("../.gitignore", rules);

        assert_eq!(results_of(&stage, ONE_TASK).await[0].trim(), found);
    }
}

#[tokio::test]
async fn crlf_long_lines_and_other_encodings_hide_nothing() {
    let stage = Stage::doing([Turn::call("grep", json!({"pattern": "needle$"}))
        .and_call("file_read", json!({"path": "old"}))
        .and_call("grep", json!({"pattern": "\\r$"}))]);
    stage.write("wide", format!("{}needle\r\n", "hay ".repeat(500)));
    stage.write("old", b"caf\xe9\n");

    let results = results_of(&stage, ONE_TASK).await;

    assert!(
        results[0].ends_with("hay needle\n") && results[1].contains("not UTF-8"),
        "{results:?}"
    );
    assert!(results[2].starts_with("wide:1:"));
}

#[tokio::test]
async fn reads_are_numbered_and_searches_widened_or_narrowed_on_request() {
    let stage = Stage::doing([Turn::call(
        "file_read",
        json!({"path": "f", "offset": 2, "limit": 1, "line_numbers": true}),
    )
    .and_call(
        "grep",
        json!({"pattern": "NEEDLE", "ignore_case": true, "context": 1}),
    )
    .and_call(
        "grep",
        json!({"pattern": "needle", "files_only": true, "context": 1}),
    )]);
    stage.write("f", "one\nneedle\nthree\nfour\nfive\nneedle\n");

    let results = results_of(&stage, ONE_TASK).await;

    assert!(results[0].starts_with("2\tneedle\n"), "{results:?}");
    assert_eq!(
        results[1],
        "f-1-one\nf:2:needle\nf-3-three\n--\nf-5-five\nf:6:needle\n"
    );
    assert_eq!(results[2], "f\n");
}

#[tokio::test]
async fn a_misspelt_argument_is_reported_and_the_call_does_not_run() {
    let stage = Stage::doing([Turn::call(
        "bash",
        json!({"command": "touch ran", "dir": "sub"}),
    )]);

    let results = results_of(&stage, ONE_TASK).await;

    assert_has(
        &results[0],
        "unknown field `dir`, expected one of `command`, `timeout`, `cwd`",
    );
    assert!(!stage.path("ran").exists());
}

#[tokio::test]
async fn the_failure_of_a_long_and_colourful_check_is_kept() {
    let stage = Stage::doing([]);
    stage.write("suite", r"for i in $(seq 3000); do printf '\033[32mok\033[0m %s\n' $i; done; echo CAUSE; seq 1000; exit 1");

    let report = stage.run(&format!("{ONE_TASK}checks: sh suite")).await;

    let output = &report.checks[0].output;
    assert!(
        output.starts_with("ok 1\n") && output.contains("CAUSE") && !output.contains('\x1b'),
        "{output}"
    );
}

#[tokio::test]
async fn a_teammates_change_to_a_file_seen_with_cat_is_not_lost_in_silence() {
    let stage = Stage::new(muster_testkit::Script::new(|seen| {
        match (&*seen.prompt, seen.turn) {
            ("a", 0) => {
                Turn::bash("cat f; touch own go; until grep -q deux f; do sleep 0.02; done")
            }
            ("a", 1) => Turn::call("file_write", json!({"path": "f", "content": "un two"}))
                .and_call("file_write", json!({"path": "own", "content": "mine"})),
            ("b", 0) => Turn::bash("until test -f go; do sleep 0.02; done"),
            ("b", 1) => Turn::call("file_edit", edit("two", "deux")),
            _ => Turn::text(seen.results.join("\n")),
        }
    }));
    stage.write("f", "one two");

    let report = stage
        .run("{agents: {dev: {tools: [bash, file_write, file_edit]}}, tasks: [{id: a}, {id: b}]}")
        .await;

    assert_has(
        report.tasks[0].output.as_ref().unwrap(),
        "`f` was changed by another agent",
    );
    assert_eq!([stage.read("f"), stage.read("own")], ["one deux", "mine"]);
}
