//! Files as people really save them, and commands that expect a person.

use muster_testkit::Turn;
use serde_json::json;

use crate::stage::{ONE_TASK, Stage, assert_has, results_of};

fn edit(old: &str, new: &str) -> Turn {
    Turn::call(
        "file_edit",
        json!({"path": "f", "old_string": old, "new_string": new}),
    )
}

fn write(content: &str) -> Turn {
    Turn::call("file_write", json!({"path": "f", "content": content}))
}

/// What the model is told, and what `f` then holds.
async fn after(turn: Turn, file: &[u8], set_up: &str) -> (String, Vec<u8>) {
    let stage = Stage::doing([turn]);
    stage.write("f", file);
    stage.shell(&format!("touch -d yesterday f; {set_up}"));
    let told = results_of(&stage, ONE_TASK).await.remove(0);
    (told, std::fs::read(stage.path("f")).unwrap())
}

#[tokio::test]
async fn a_change_that_would_damage_a_file_is_refused_with_the_cause() {
    let read = Turn::call("file_read", json!({"path": "f"}));
    for (turn, file, set_up, cause) in [
        (edit("3", "10"), &b"\xff\xfe3\0"[..], "", "UTF-16"),
        (write("10"), b"\xfe\xff\x003", "", "UTF-16"),
        (read, b"\xff\xfe\0\x003\0\0\0", "", "UTF-32"),
        (edit("3", "10"), b"3\0\n\0", "", "NUL bytes"),
        (edit("3", "é"), b"caf\xe9 3", "", "only ASCII"),
        (write("caf\u{fffd} 4"), b"caf\xe9 3", "", "not UTF-8"),
        (edit("\\", "/"), b"\x95\x5c", "", "half of a character"),
        (edit("3", "10"), b"3", "chmod 444 f", "read-only"),
        (write("10"), b"3", "chmod 400 f", "read-only"),
    ] {
        let (told, now) = after(turn, file, set_up).await;

        assert_has(&told, cause);
        assert_eq!(now, file);
    }
}

#[tokio::test]
async fn a_rewrite_keeps_the_line_ends_and_the_byte_order_mark() {
    for (file, content, expected) in [
        ("\u{feff}a\r\nb\r\n", "a\nc\n", "\u{feff}a\r\nc\r\n"),
        ("\u{feff}a\r\n", "\u{feff}a\r\nc\n", "\u{feff}a\r\nc\r\n"),
        ("a\r\nb\nc\n", "a\nd\n", "a\nd\n"),
        ("a\n", "a\r\n", "a\r\n"),
        ("a\r\nb\r\nc\n", "a\r\nd\r\nc\n", "a\r\nd\r\nc\n"),
    ] {
        let (_, now) = after(write(content), file.as_bytes(), "").await;

        assert_eq!(String::from_utf8(now).unwrap(), expected);
    }
}

#[tokio::test]
async fn an_edit_changes_a_line_end_or_the_byte_order_mark_only_where_that_is_its_purpose() {
    for (old, new, expected) in [
        ("\r\n", "\n", "\u{feff}a\n"),
        ("\u{feff}", "", "a\r\n"),
        ("\u{feff}a\r\n", "b\n", "\u{feff}b\r\n"),
    ] {
        let (_, now) = after(edit(old, new), "\u{feff}a\r\n".as_bytes(), "").await;

        assert_eq!(String::from_utf8(now).unwrap(), expected);
    }
}

#[tokio::test]
async fn a_hard_link_is_not_written_through_and_the_model_is_told() {
    let stage = Stage::doing([edit("old", "new")]);
    stage.shell("printf old > f; ln f ../home/store");

    assert_has(&results_of(&stage, ONE_TASK).await[0], "hard link");
    assert_eq!(
        [stage.read("f"), stage.read("../home/store")],
        ["new", "old"]
    );
}

#[tokio::test]
async fn a_path_from_the_home_folder_makes_no_folder() {
    let to = |path| Turn::call("file_write", json!({"path": path, "content": "x"}));
    let stage = Stage::doing([
        to("~/notes"),
        to("$HOME/notes"),
        to("~bob/notes"),
        to("~lock"),
    ]);

    assert_has(&results_of(&stage, ONE_TASK).await[0], "home folder");
    assert_eq!(stage.shell("ls -A"), "~lock");
}

#[tokio::test]
async fn a_search_names_the_links_that_it_did_not_follow() {
    let stage = Stage::doing([Turn::call("glob", json!({"pattern": "lib/*.py"}))
        .and_call("grep", json!({"pattern": "x", "glob": "*.md"}))
        .and_call("grep", json!({"pattern": "x", "path": "lib"}))]);
    stage.write("common/a.py", "x");
    stage.shell("ln -s common lib; ln -s common/a.py notes.md");

    let results = results_of(&stage, ONE_TASK).await;

    assert_has(&results[0], "1 symlink(s) not followed: lib.");
    assert_has(&results[1], "not followed: lib, notes.md.");
    assert_eq!(results[2], "common/a.py:1:x\n");
}

#[tokio::test]
async fn no_command_waits_for_an_editor_or_a_pager() {
    let commands = [
        "git commit --amend",
        "git rebase -i --root",
        "$EDITOR f",
        "git -p log",
        "git -c sequence.editor=: rebase -i --root",
        "GIT_EDITOR=true git rebase -i --root",
        "git -c core.editor='echo Reworded >' commit -q --amend; git log -1",
    ];
    let stage = Stage::doing(commands.map(|command| {
        Turn::call(
            "bash",
            json!({"command": format!("{command}; echo status $?"), "timeout": 20_000}),
        )
    }));
    let stage = ["EDITOR", "GIT_EDITOR", "PAGER"]
        .into_iter()
        .fold(stage, |stage, name| stage.with(name, "tail -f /dev/null"));
    stage.write("f", "x");
    stage.commit_all();
    stage.shell("git config user.name test; git config user.email test@localhost");

    let results = results_of(&stage, ONE_TASK).await;

    for (result, expected) in results.iter().zip([
        "status 0",
        "no editor",
        "status 1",
        "status 0",
        "status 0",
        "status 0",
        "Reworded",
    ]) {
        assert_has(result, expected);
    }
}

#[tokio::test]
#[ignore = "needs Vim"]
async fn vim_does_its_commands_and_never_waits_for_keys() {
    let stage = Stage::doing([
        Turn::bash("vi -c %s/old/new/ -c wq f"),
        Turn::call("bash", json!({"command": "vi f", "timeout": 20_000})),
    ]);
    stage.write("f", "old\n");

    let results = results_of(&stage, ONE_TASK).await;

    assert_eq!(stage.read("f"), "new\n");
    assert_has(&results[1], "not from a terminal");
    assert_has(&results[1], "[exit status 1]");
}
