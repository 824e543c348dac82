//! A git repository for runs with worktrees, whose agents run the commands that their tasks spell out.

use muster::Report;
use muster_testkit::{Script, Seen, Turn};
use serde_json::{Value, json};

use crate::stage::Stage;

pub const COMMIT: &str = "git -c user.name=test -c user.email=test@localhost commit -q";

/// A description's first line is a command. Its second is the one for when the work comes back.
fn obedient(seen: &Seen) -> Turn {
    let has_come_back = ["It could not land", "last attempt failed"]
        .iter()
        .any(|words| seen.prompt.contains(words));
    match seen.turn {
        0 => Turn::bash(seen.prompt.lines().nth(has_come_back.into()).unwrap()),
        _ => "Do as the task says".into(),
    }
}

/// Commands put tasks in order with `signal NAME`, `after NAME` and `after-landing TASK`.
pub fn repository(files: &[(&str, &str)]) -> Stage {
    let stage = Stage::new(Script::new(obedient));
    stage.write("README", "A project\n");
    for (name, text) in files {
        stage.write(name, text);
    }
    stage.commit_all();

    let signals = stage.path("../signals").display().to_string();
    let git_dir = stage.path(".git").display().to_string();
    let has_landed =
        format!("git -C / --git-dir={git_dir} log --branches | grep -q \"Muster-Task: $1$\"");
    let programs = [
        ("signal", format!("echo \"$MUSTER_SLOT\" >> {signals}/$1")),
        (
            "after",
            format!("until [ -e {signals}/$1 ]; do sleep 0.02; done"),
        ),
        (
            "after-landing",
            format!("until {has_landed}; do sleep 0.02; done"),
        ),
    ];
    for (name, line) in programs {
        stage.write(&format!("../bin/{name}"), format!("#!/bin/sh\n{line}\n"));
    }
    stage.shell("chmod +x ../bin/*; mkdir ../signals");
    let programs = stage.shell("cd ../bin; echo $PWD:$PATH");
    stage.with("PATH", programs)
}

/// A team with worktrees and one agent, and with these further keys.
pub fn in_worktrees(keys: Value) -> String {
    let mut team = json!({
        "worktrees": true,
        "agents": {"dev": {"tools": "bash"}},
        "sandbox": {"write": ["../signals"]},
    });
    for (key, value) in keys.as_object().unwrap() {
        team[key] = value.clone();
    }
    team.to_string()
}

pub fn doing(id: &str, commands: &str) -> Value {
    json!({"id": id, "description": commands})
}

pub fn checked(id: &str, commands: &str, check: &str) -> Value {
    json!({"id": id, "description": commands, "checks": [check]})
}

pub fn on_the_branch(stage: &Stage, report: &Report, file: &str) -> String {
    stage.shell(&format!(
        "git show {}:{file}",
        report.branch.as_ref().unwrap()
    ))
}

pub fn files_on_the_branch(stage: &Stage, report: &Report) -> String {
    let branch = report.branch.as_ref().unwrap();
    stage.shell(&format!("git ls-tree -r --name-only {branch} | xargs"))
}

pub async fn diff_of(stage: &Stage, report: &Report, task: &str) -> String {
    let patch = stage.engine().diff(&report.run, Some(task)).await.unwrap();
    String::from_utf8(patch).unwrap()
}
