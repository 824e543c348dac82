//! A run's checks, protected files and added tasks, as a person gives and sees them.

use muster_testkit::{Script, Turn};
use serde_json::{Value, json};

use crate::dashboard::Served;
use crate::desk::{Desk, assert_has, until};

#[test]
fn checks_are_printed_as_they_run_and_in_the_closing_lines() {
    let desk = Desk::doing([Turn::bash("touch made other")]);

    let ran = desk
        .shell("muster agent Go --check 'test -f made' --check true")
        .exits(0);

    for part in [
        "check test -f made (failed before the work)",
        "[checks/start]   check true (passed)",
        "check test -f made (passed)",
        "check passed: test -f made\ncheck passed: true\nproven: a test passes",
        "  - shown by: test -f made\n  - judged by the exit code alone: `test -f made`, `true`\n2 files changed\n",
    ] {
        assert_has(&ran.stderr, part);
    }
    assert!(!ran.stderr.contains("not checked"), "{}", ran.stderr);
    let transcript = desk.muster(&["show", "--task", "checks/start"]).exits(0);
    assert_has(&transcript.stdout, "check test -f made (failed)");
}

#[test]
fn a_failed_check_shows_the_end_of_its_output_and_a_resume_can_replace_it() {
    let desk = Desk::doing([]);

    let failed = desk
        .shell("muster agent Go -q --check 'seq 100; false'")
        .exits(1);
    let resumed = desk
        .shell("muster resume --check true --json")
        .exits(0)
        .json();

    assert_has(&failed.stderr, "check failed: seq 100; false\n  | ");
    assert_has(&failed.stderr, "  | 99\n  | 100\n");
    assert!(!failed.stderr.contains("| 50\n"), "{}", failed.stderr);
    assert_eq!(resumed["checks"].as_array().unwrap().len(), 1);
    assert_eq!(resumed["checks"][0]["command"], "true");
    assert_has(&resumed["risks"].to_string(), "replaced the run's checks");
}

#[test]
fn an_unchecked_run_says_so_however_it_is_shown() {
    let desk = Desk::doing([Turn::bash("mktemp ./made.XXXX")]);
    desk.write("Makefile", "test:\n\tfalse\n");
    let line = "not checked: no check tested the work. --check COMMAND gives a run one\n";

    assert_eq!(
        desk.shell("muster agent Go --no-check --quiet")
            .exits(0)
            .stderr,
        line
    );
    assert_has(
        &desk.shell("muster agent Go --no-check --json").stderr,
        line,
    );
    assert_has(&desk.muster(&["show"]).stdout, line);
    assert_eq!(
        Desk::doing([])
            .shell("muster debate Tabs --rounds 1 -q")
            .stderr,
        ""
    );
}

#[test]
#[ignore = "needs make"]
fn the_projects_test_command_is_named_as_the_check_and_a_lost_test_is_shown_with_the_reviewers_reasons()
 {
    let desk = Desk::new(Script::new(|seen| match seen.turn {
        _ if seen.prompt.starts_with("Review the change") => "It was <asked> for.\nAPPROVED".into(),
        0 => Turn::bash("echo new | tee app > expected"),
        _ => "done".into(),
    }));
    desk.write("Makefile", "test:\n\tcmp app expected\n");
    desk.write("app", "old\n");
    desk.write("expected", "old\n");
    desk.commit_all();

    let refused = desk
        .shell("muster agent Go --worktrees --review never")
        .exits(1);
    let ran = desk.shell("muster agent Go --worktrees").exits(0);

    assert_has(
        &refused.stderr,
        "fail as they were written: make test; not approved: `review` is `never`",
    );
    assert_has(
        &ran.stderr,
        "  - lost: make test\n  - the reviewer approved: It was <asked> for.\n",
    );
    assert_has(
        &ran.stderr,
        "no check was given, so muster ran the project's `make test`",
    );
    assert_has(&ran.stderr, "[agent] reviewer: APPROVED\n");
    assert_has(&desk.muster(&["show"]).stdout, "done, tests_changed  agent");
    assert_has(
        &desk.muster(&["check"]).stdout,
        "checks on the finished work:\n  make test\n",
    );
    assert_has(
        &desk.muster(&["show", "--markdown"]).stdout,
        "as they were written:\n\n- `make test`\n\nThe reviewer approved it.\n\n> It was \\<asked\\> for.",
    );
}

#[test]
fn a_protected_file_that_changes_fails_the_run() {
    let desk = Desk::doing([Turn::bash("echo new > kept.txt")]);
    desk.write("kept.txt", "old");

    let ran = desk
        .shell("muster agent Go --protect '*.txt' --json")
        .exits(1);

    assert_has(ran.json()["error"].as_str().unwrap(), "kept.txt");
}

#[test]
fn a_plan_carries_its_checks_and_protected_files_into_the_team_file() {
    let desk = Desk::new(Script::turns([r#"[{"id": "a"}]"#]));

    let planning = "muster plan Go --check 'touch ran: #1' --protect '*.lock' > planned.yaml";
    desk.shell(planning).exits(0);
    let inspected = desk.muster(&["check", "-t", "planned.yaml"]).exits(0);

    assert_has(
        &inspected.stdout,
        "checks on the finished work:\n  touch ran: #1\nprotected files:\n  *.lock\n",
    );
}

#[test]
fn init_makes_the_projects_test_command_a_check() {
    let desk = Desk::doing([]);
    let checks_of = |template: &str, file: &str| {
        let command = format!("muster init {template} -t {file} && muster check -t {file} --json");
        desk.shell(&command).exits(0).json()["checks"].clone()
    };

    assert_eq!(checks_of("team", "a.yaml"), json!([]));
    desk.write("go.mod", "module m");
    assert_eq!(checks_of("team", "b.yaml"), json!(["go test ./..."]));
    assert_eq!(checks_of("review", "c.yaml"), json!([]));
}

#[test]
fn a_replacement_for_a_listed_task_can_be_sent_back_and_is_shown() {
    let replace_with = |id: &str| {
        let task = json!({"id": id, "description": "Again", "agent": "developer", "replaces": "a"});
        Turn::call("add_tasks", json!({"tasks": [task]}))
    };
    let desk = Desk::new(Script::in_order([
        Turn::text("No database.\nBLOCKED"),
        replace_with("hasty"),
        replace_with("b"),
        Turn::text("done"),
    ]));
    desk.write(
        "muster.yaml",
        "{goal: Go, replans: 2, checks: 'true', approve: [plan], tasks: [{id: a}, {id: c, depends_on: a}]}",
    );

    let listed = desk.muster(&["run"]).exits(3);
    let added = desk.muster(&["approve"]).exits(3);
    desk.muster(&["reject", "-m", "Think again"]).exits(3);
    let done = desk.muster(&["approve"]).exits(0);

    assert!(!listed.stderr.contains("TEXT"), "{}", listed.stderr);
    assert_has(&added.stderr, "-m 'TEXT'  # have the plan written again");
    assert_has(&done.stderr, "b (replaces a): Again");
    assert_has(&done.stderr, "task a failed, and was replaced by b");
    assert_has(&desk.muster(&["show"]).stdout, "a  failed, replaced by b");
}

#[test]
#[ignore = "needs curl"]
fn the_api_starts_a_checked_run_and_replaces_its_checks() {
    let desk = Desk::doing([]);
    desk.write("muster.yaml", "{tasks: [{id: a}], checks: 'true'}");
    let served = Served::start(&desk);
    let ended = |path: &str| {
        until(|| served.json(path, &[])["status"] != "running");
        served.json(path, &[])
    };
    let passed = |run: &Value| -> Value {
        let checks = run["checks"].as_array().unwrap().iter();
        checks.map(|check| check["passed"].clone()).collect()
    };

    let body = r#"{"checks": ["false"], "protect": ["*.yaml"], "replans": 0}"#;
    let started = served.json("/api/runs", &["-d", body]);
    let path = format!("/api/runs/{}", started["run"].as_str().unwrap());
    let failed = ended(&path);
    let resume = format!("{path}/resume");
    assert_eq!(served.ask(&resume, &["-d", r#"{"checks": []}"#]).0, 400);
    served.json(&resume, &["-d", r#"{"checks": ["test -d ."]}"#]);
    let done = ended(&path);

    assert_eq!(failed["status"], "failed");
    assert_eq!(passed(&failed), json!([true, false]));
    assert_eq!(done["status"], "done");
    assert_eq!(passed(&done), json!([true]));
    let outside = served.ask("/api/runs", &["-d", r#"{"protect": ["../x"]}"#]);
    assert_has(&outside.1, "cannot protect");
    let without_git = served.ask("/api/runs", &["-d", r#"{"worktrees": true}"#]);
    assert_has(&without_git.1, "need a git repository");
}

#[test]
fn check_needs_no_model_and_no_key_and_names_what_a_run_would() {
    let mut desk = Desk::doing([]);
    desk.remove_keys();
    desk.variables.retain(|(name, _)| *name != "MUSTER_MODEL");
    desk.variables.push(("PATH", String::new()));
    let lab = "providers: {lab: {base_url: 'http://localhost:1', api_key_env: LAB_KEY, headers: {x-team: '${TEAM}'}}}";
    for (file, needs) in [
        ("limits: {cost: 2}".to_owned(), "a model"),
        (
            "model: anthropic/m".to_owned(),
            "the variable ANTHROPIC_API_KEY",
        ),
        (
            "model: azure/m".to_owned(),
            "the variable AZURE_OPENAI_ENDPOINT\n  the variable AZURE_OPENAI_API_KEY",
        ),
        (
            format!("model: lab/m\n{lab}"),
            "the variable LAB_KEY\n  the variable TEAM",
        ),
    ] {
        desk.write("muster.yaml", file);

        let checked = desk.muster(&["check"]).exits(0);

        assert_has(&checked.stdout, &format!("a run still needs:\n  {needs}\n"));
        desk.muster(&["run", "Go"]).exits(2);
    }
    assert_has(
        &desk.muster(&["check"]).stdout,
        "http://localhost:1/chat/completions (lab/m)",
    );
    for (file, fault) in [
        ("model: antropic/m", "names no known provider"),
        ("tasks: [{id: a, depends_on: b}]", "`b`"),
        ("model: anthropic/m\nlimits: {cost: 2}", "needs the price"),
    ] {
        desk.write("muster.yaml", file);

        assert_has(&desk.muster(&["check"]).exits(2).stderr, fault);
    }
}
