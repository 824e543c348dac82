//! A real outside agent on a scripted model. `scripts/test agents` installs one, and leaves only loopback up.

use muster_testkit::{Script, Seen, Turn};
use serde_json::{Value, json};

use crate::desk::{Background, Desk, assert_has, until};

const OUTPUT_TOKENS: u64 = 9;

/// Each agent's own tool for commands.
fn shell(seen: &Seen, command: &str) -> Turn {
    let has = |name: &&str| seen.tools.iter().any(|tool| tool == name);
    // Qwen Code can lose the output of a command that ends at once.
    let command = format!("{command}; sleep 0.2");
    match ["bash", "Bash", "run_shell_command"].into_iter().find(has) {
        Some(name) if seen.model == "built-in" => Turn::call(name, json!({"command": command})),
        Some(name) => Turn::call(name, json!({"command": command, "description": "A step"})),
        None => Turn::call(
            "exec_command",
            json!({"cmd": command, "yield_time_ms": 30_000}),
        ),
    }
}

fn write(seen: &Seen, path: &str) -> Turn {
    let has = |name: &&str| seen.tools.iter().any(|tool| tool == name);
    let folder = seen.prompt.split("Your folder is ").nth(1).unwrap();
    let path = format!("{}/{path}", folder.split(", on ").next().unwrap());
    match ["write", "Write", "write_file"].into_iter().find(has) {
        Some("write") => Turn::call("write", json!({"filePath": path, "content": "written\n"})),
        Some(name) => Turn::call(name, json!({"file_path": path, "content": "written\n"})),
        None => shell(seen, &format!("echo written > {path}")),
    }
}

fn preset() -> String {
    std::env::var("MUSTER_TEST_AGENT").unwrap()
}

/// `brain` gets the calls that offer tools. The others are for titles and the like.
fn desk_with(brain: impl Fn(&Seen) -> Turn + Send + Sync + 'static, more: Value) -> Desk {
    let devices = std::fs::read_to_string("/proc/net/route").unwrap();
    assert!(
        devices.lines().count() <= 1,
        "run this through `scripts/test agents`"
    );
    let desk = Desk::new(Script::new(move |seen| {
        let turn = if seen.tools.is_empty() {
            "A title".into()
        } else {
            brain(seen)
        };
        turn.output_tokens(OUTPUT_TOKENS)
    }));
    let usual = if preset() == "claude" {
        "anthropic"
    } else {
        "openai"
    };
    let provider = std::env::var("MUSTER_TEST_PROVIDER").unwrap_or(usual.to_owned());
    let mut team = json!({
        "agents": {
            "coder": {"acp": preset(), "model": format!("{provider}/scripted")},
            "dev": {"tools": "bash", "model": "openai/built-in"},
        },
        "tasks": [{"id": "job", "agent": "coder"}],
    });
    team.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    desk.write("muster.yaml", team.to_string());
    desk.commit_all();
    desk
}

fn billed(desk: &Desk) -> u64 {
    let requests = desk.script.requests();
    requests
        .iter()
        .map(|seen| seen.input_tokens + OUTPUT_TOKENS)
        .sum()
}

fn used(report: &Value) -> u64 {
    let tokens = |kind: &str| report["usage"][kind].as_u64().unwrap();
    tokens("input_tokens") + tokens("output_tokens")
}

fn has_run(seen: &Seen, mark: &str) -> bool {
    seen.results.iter().any(|result| result.contains(mark))
}

#[test]
#[ignore = "needs the agent"]
fn it_works_beside_a_built_in_agent_offline_and_both_land_on_one_branch() {
    let meet = |own: &str, other: &str| {
        format!(
            "touch $TMPDIR/{own}; until [ -f $TMPDIR/{other} ]; do sleep 0.1; done; env > {own}"
        )
    };
    let brain = move |seen: &Seen| match (&*seen.model, seen.results.len()) {
        ("built-in", 0) => shell(seen, &meet("inside", "outside")),
        ("scripted", 0) => write(seen, "notes"),
        ("scripted", 1) => shell(seen, &meet("outside", "inside")),
        _ => "All finished.".into(),
    };
    let tasks = json!([{"id": "a", "agent": "coder", "checks": "test -f notes"}, {"id": "b", "agent": "dev"}]);
    let desk = desk_with(
        brain,
        json!({"worktrees": true, "tasks": tasks, "sandbox": {"network": false}}),
    );

    let report = desk.muster(&["run", "--json"]).exits(0).json();

    let branch = report["branch"].as_str().unwrap();
    let files = desk.shell(&format!(
        "git diff --name-only HEAD {branch} | xargs; git show {branch}:outside"
    ));
    assert!(
        files.stdout.starts_with("inside notes outside\n"),
        "{}",
        files.stdout
    );
    assert!(!files.stdout.contains("made-up"), "it has a real key");
    assert_eq!(used(&report), billed(&desk));
    assert_eq!(
        (&report["risks"], &report["tasks"][0]["output"]),
        (&json!([]), &json!("All finished."))
    );
    assert_has(&desk.muster(&["show", "--task", "a"]).stdout, "written");
    assert_eq!(
        desk.shell("ls -A ../home ../state/tmp | grep -v : | xargs")
            .stdout,
        "\n"
    );
}

#[test]
#[ignore = "needs the agent"]
fn a_small_budget_pauses_it_and_a_larger_one_lets_it_finish() {
    let brain = |seen: &Seen| match seen.results.len() {
        count @ ..14 => shell(seen, &format!("echo {count}")),
        _ => "All finished.".into(),
    };
    let desk = desk_with(brain, json!({}));
    let limit = if preset() == "opencode" {
        60_000
    } else {
        150_000
    };

    let paused = desk
        .muster(&["run", "--json", "--max-tokens", &limit.to_string()])
        .exits(3)
        .json();
    let billed_by_then = billed(&desk);
    let done = desk
        .muster(&["answer", "-m", "9000000", "--json"])
        .exits(0)
        .json();

    assert_eq!(paused["gates"][0]["kind"], "budget");
    assert!(
        (limit / 4..=limit).contains(&billed_by_then),
        "{billed_by_then}"
    );
    assert_eq!(used(&paused), billed_by_then);
    assert_eq!((used(&done), &done["risks"]), (billed(&desk), &json!([])));
}

#[test]
#[ignore = "needs the agent"]
fn a_kill_ends_its_commands_and_its_session_is_resumed() {
    let brain = |seen: &Seen| match seen.prompt.contains("started again") {
        true => Turn::text(format!("I remember: {}", has_run(seen, "first-42"))),
        false if seen.results.is_empty() => shell(seen, "echo first-$((6*7))"),
        false => shell(seen, "echo $$ > draft; mv draft process; sleep 600"),
    };
    let desk = desk_with(brain, json!({}));
    let owner = Background(desk.spawn(&["run"]));
    until(|| desk.path("process").exists());

    drop(owner);
    until(|| !desk.any_alive("process"));
    let report = desk.muster(&["resume", "--json"]).exits(0).json();

    assert_has(report["output"].as_str().unwrap(), "I remember: true");
    assert_has(&report["risks"].to_string(), "may have repeated a command");
    assert_eq!(used(&report), billed(&desk));
}

#[test]
#[ignore = "needs the agent"]
fn its_command_waits_at_a_gate_and_the_decision_holds_after_the_resume() {
    let brain = |seen: &Seen| match has_run(seen, "ran-42") {
        true => "All finished.".into(),
        false => shell(seen, "echo ran-$((6*7)) | tee -a log"),
    };
    let desk = desk_with(brain, json!({"approve": "bash"}));
    if preset() == "codex" {
        return assert_has(&desk.muster(&["run"]).exits(2).stderr, "never asks");
    }

    let paused = desk.muster(&["run", "--json"]).exits(3).json();
    let before = desk.read("log");
    desk.muster(&["approve"]).exits(0);

    assert_has(paused["gates"][0]["prompt"].as_str().unwrap(), "tee -a log");
    assert_eq!([before, desk.read("log")], ["", "ran-42\n"]);
}

#[test]
#[ignore = "needs the agent"]
fn it_is_told_something_in_the_middle_of_its_turn_and_uses_the_teams_tools() {
    let brain = |seen: &Seen| {
        let note = seen
            .tools
            .iter()
            .find(|tool| tool.ends_with("memory_write"));
        match (seen.results.len(), seen.prompt.contains("<words>"), note) {
            (0, false, _) => shell(seen, "touch waiting; until [ -f go ]; do sleep 0.1; done"),
            (_, false, _) => shell(seen, "touch too-late"),
            (_, true, Some(note)) if !has_run(seen, "Noted") => {
                Turn::call(note, json!({"key": "k", "value": "v"}))
            }
            _ => Turn::text(format!("Noted: {}", has_run(seen, "Noted as coder/k"))),
        }
    };
    let desk = desk_with(brain, json!({"shared_memory": true}));
    let mut owner = Background(desk.spawn(&["run", "--quiet"]));
    until(|| desk.path("waiting").exists());

    desk.muster(&["tell", "-m", "<words>"]).exits(0);
    desk.write("go", "");

    assert!(owner.0.wait().unwrap().success());
    assert!(!desk.path("too-late").exists());
    if preset() == "codex" {
        // It offers MCP tools inside a namespace, which the scripted model cannot call.
        let last = desk.script.requests().pop().unwrap();
        return assert_has(&last.body["tools"].to_string(), "memory_write");
    }
    assert_eq!(
        desk.muster(&["show", "--json"]).json()["output"],
        "Noted: true"
    );
}

#[test]
#[ignore = "needs the agent"]
fn a_providers_refusal_is_no_answer_and_doctor_greets_it() {
    let desk = desk_with(|_| Turn::error(400, "bad_request"), json!({}));

    let report = desk.muster(&["run", "--json"]).exits(1).json();
    let doctor = desk.muster(&["doctor"]).stdout;

    assert_has(report["error"].as_str().unwrap(), "bad_request");
    assert_has(&doctor, "can resume a session");
}
