//! Real kills of a run with worktrees, which meets a conflict and a failing check on its way.

use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Duration;

use muster_testkit::{Script, Seen, Turn};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};

use crate::desk::{Desk, MUSTER};
use crate::repositories::COMMIT;

const TASKS: usize = 6;
const COMMANDS: usize = 2;
/// Notes the tree of the files on which it passes, as git finds them there.
const CHECK: &str = "! grep -qs wrong task-* && git add -A && git write-tree >> $LOGS/passed";

/// A command that a kill cuts is not run again, so the files come from file tools.
fn work(seen: &Seen) -> Turn {
    let task = seen.prompt.lines().next().unwrap();
    let is_retry = seen.prompt.contains("last attempt failed");
    let has_come_back = is_retry || seen.prompt.contains("It could not land");
    let own = format!("task-{task}");
    let content = if task == "2" && !is_retry {
        "wrong"
    } else {
        task
    };
    let mut paths = vec![&*own];
    if ["0", "1"].contains(&task) {
        paths.push("contested");
    }
    let mut turns = Vec::new();
    if !has_come_back {
        turns.extend(
            (0..COMMANDS)
                .map(|number| Turn::bash(format!("echo {task}-{number} >> $LOGS/commands"))),
        );
    }
    for path in paths {
        turns.push(Turn::call("file_read", json!({"path": path})));
        turns.push(Turn::call(
            "file_write",
            json!({"path": path, "content": content}),
        ));
    }
    turns
        .into_iter()
        .nth(seen.turn)
        .unwrap_or("finished".into())
}

fn repository() -> Desk {
    let mut desk = Desk::new(Script::new(work));
    desk.variables
        .push(("LOGS", desk.path("../logs").display().to_string()));
    let task = |id: usize| json!({"id": id, "depends_on": Vec::from_iter(id.checked_sub(TASKS - 2)), "retries": 1, "retry_delay": "1ms"});
    let team = json!({
        "worktrees": true,
        "checks": [CHECK],
        "sandbox": {"write": ["../logs"]},
        "agents": {"dev": {"tools": ["bash", "file_read", "file_write"]}},
        "tasks": Vec::from_iter((0..TASKS).map(task)),
    });
    desk.write("muster.yaml", team.to_string());
    desk.shell(&format!(
        "mkdir ../logs; git init -q -b main; git add .; {COMMIT} -m start"
    ))
    .exits(0);
    desk
}

/// Gives the report and the number of kills.
fn kill_until_done(desk: &Desk, random: &mut fastrand::Rng) -> (Value, usize) {
    let mut kills = 0;
    loop {
        let shown = desk.muster(&["show", "--json"]);
        let next = match shown.code.filter(|code| *code == 0).map(|_| shown.json()) {
            None => "run",
            Some(report) if report["status"] == "done" => return (report, kills),
            Some(report) if report["status"] == "failed" => panic!("{report:#}"),
            Some(_) => "resume",
        };
        let mut command = desk.program(MUSTER, &[next]);
        let mut child = command
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .unwrap();
        // The wait grows, so that the run ends on a slow machine too.
        std::thread::sleep(Duration::from_millis(random.u64(..300 + 10 * kills as u64)));
        if random.bool() {
            child.kill().unwrap();
        } else {
            kill_process_group(Pid::from_child(&child), Signal::KILL).unwrap();
        }
        kills += usize::from(child.wait().unwrap().code().is_none());
    }
}

fn assert_sound(desk: &Desk, report: &Value) {
    let output_of = |command: &str| desk.shell(command).exits(0).stdout;
    let branch = report["branch"].as_str().unwrap();
    let messages = output_of(&format!("git log --format=%B {branch}"));
    let (log, risks) = (desk.read("../logs/commands"), report["risks"].to_string());
    for task in 0..TASKS {
        assert_eq!(
            messages.matches(&format!("Muster-Task: {task}\n")).count(),
            1,
            "{messages}"
        );
        assert_eq!(
            output_of(&format!("git show {branch}:task-{task}")),
            task.to_string()
        );
        for line in (0..COMMANDS).map(|number| format!("{task}-{number}")) {
            let times = log.lines().filter(|logged| *logged == line).count();
            assert!(
                times == 1 || (times == 0 && risks.contains(&format!("echo {line} "))),
                "{line} ran {times} times"
            );
        }
    }
    let passed = desk.read("../logs/passed");
    for tree in output_of(&format!("git reflog --format=%T {branch}")).lines() {
        assert!(
            passed.contains(tree),
            "the branch had the unchecked tree {tree}"
        );
    }
    assert_eq!(
        output_of("git fsck --full --no-dangling 2>&1; git status --short; git branch | wc -l"),
        "2\n"
    );
}

/// `scripts/kill-test` raises the count.
#[test]
fn real_kills_with_worktrees_land_each_task_once_on_checked_trees() {
    let wanted = std::env::var("MUSTER_TEST_KILLS").map_or(30, |count| count.parse().unwrap());
    let (mut random, mut runs, mut kills) = (fastrand::Rng::with_seed(1), 0, 0);
    while kills < wanted {
        let desk = repository();
        let (report, killed) = kill_until_done(&desk, &mut random);
        assert_sound(&desk, &report);
        runs += 1;
        kills += killed;
    }
    println!(
        "{kills} kills in {runs} runs of {TASKS} tasks: each landed once, on a tree that had passed"
    );
}
