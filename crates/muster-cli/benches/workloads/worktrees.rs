//! What worktrees and the merge queue cost.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use muster_testkit::{Script, Turn};
use serde_json::{Value, json};

use crate::desk::Desk;

pub const COMMIT: &str = "git init -q; git add .; git -c user.name=b -c user.email=b@localhost -c gc.auto=0 commit -qm start";
pub const FILES: usize = 50_000;
const SLOTS: usize = 2;

/// When each task's first request came, and when the last answer was given.
#[derive(Default)]
struct Times {
    starts: Vec<Instant>,
    last_answer: Option<Instant>,
}

/// Each task writes one file, and answers after `wait`.
fn writing(wait: Duration) -> (Desk, Arc<Mutex<Times>>) {
    let times = Arc::new(Mutex::new(Times::default()));
    let noted = times.clone();
    let script = Script::new(move |seen| {
        let mut times = noted.lock().unwrap();
        if seen.turn == 0 {
            times.starts.push(Instant::now());
            return Turn::bash(format!(
                "echo $RANDOM > task-{}",
                seen.prompt.lines().next().unwrap()
            ));
        }
        times.last_answer = Some(Instant::now() + wait);
        Turn::text("done").after(wait)
    });
    (Desk::new(script.forgetful()), times)
}

fn write_team(desk: &Desk, at_once: usize, check: &str, tasks: impl Iterator<Item = Value>) {
    let team = json!({"agents": {"dev": {"tools": "bash"}}, "limits": {"agents": at_once}, "checks": [check], "tasks": Vec::from_iter(tasks)});
    desk.write("../team.yaml", team.to_string());
}

fn queue() {
    let (desk, times) = writing(Duration::from_secs(2));
    desk.write("README", "");
    desk.shell(COMMIT).exits(0);
    write_team(&desk, 16, "sleep 2", (0..16).map(|id| json!({"id": id})));
    let started = Instant::now();
    desk.shell("muster run -t ../team.yaml --worktrees --quiet")
        .exits(0);
    let since_the_answers = times.lock().unwrap().last_answer.unwrap().elapsed();
    println!(
        "queue: 16 tasks under a 2 s check were landed and verified {since_the_answers:.1?} after the last answer, in a run of {:.1?}",
        started.elapsed()
    );
}

pub fn write_many_files(desk: &Desk) {
    for file in 0..FILES {
        desk.write(
            &format!("{}/{file}.txt", file / 100),
            format!("{file}\n").repeat(100),
        );
    }
}

fn commit_many_files(desk: &Desk) {
    write_many_files(desk);
    desk.shell(COMMIT).exits(0);
}

/// What a large repository adds to `fanout`, whose agents could write and so need snapshots. git's CPU time counts.
fn snapshots() {
    let team = crate::team(50, crate::alike(200, "5 0"));
    let desk = crate::desk_with(Script::new(crate::reading), &team);
    let cpu_seconds =
        || crate::median([(); 5].map(|()| crate::measure(&desk, "run --quiet", 0)[1]));
    let without_git = cpu_seconds();
    commit_many_files(&desk);
    // git reads again each file that changed in the same second as its index.
    desk.shell("sleep 2; git status").exits(0);
    println!(
        "snapshots: `fanout` takes {without_git:.2} s of CPU with no repository, and {:.2} s in one of {FILES} files",
        cpu_seconds()
    );
}

/// What the copies of ignored files add to a run of one command in the shared folder.
fn copies() {
    let (desk, _) = writing(Duration::ZERO);
    desk.write(".gitignore", "node_modules\n.env\ndata\n");
    desk.shell(COMMIT).exits(0);
    write_team(&desk, 1, "true", (0..1).map(|id| json!({"id": id})));
    let run = || crate::measure(&desk, "run -t ../team.yaml --quiet", 0)[0];
    let with_none = crate::median([(); 7].map(|()| run()));
    for file in 0..2 * FILES {
        desk.write(&format!("node_modules/{}/{file}.js", file / 100), "");
    }
    desk.write(".env", "NAME=value\n");
    for file in 0..100 {
        desk.write(&format!("data/{file}"), "x".repeat(100_000));
    }
    desk.shell("sync").exits(0);
    println!(
        "copies: a run takes {with_none:.2} s with no ignored file, and {:.2} s with {} in node_modules, a .env and 10 MB in 100 others",
        crate::median([(); 7].map(|()| run())),
        2 * FILES
    );
}

/// The wait for a run's first model call, where each worktree needs a copy of many ignored files.
fn first_call() {
    let (desk, times) = writing(Duration::ZERO);
    desk.write(".gitignore", "node_modules\n");
    desk.shell(COMMIT).exits(0);
    for file in 0..2 * FILES {
        desk.write(
            &format!("node_modules/{}/{file}.js", file / 100),
            "export {};\n".repeat(50),
        );
    }
    write_team(&desk, 1, "true", (0..1).map(|id| json!({"id": id})));
    let tries = [1, 2, 3].map(|number| {
        desk.shell("sync").exits(0);
        let started = Instant::now();
        desk.shell(&format!(
            "cp -a --reflink=never node_modules ../copy-{number}"
        ))
        .exits(0);
        let copy = started.elapsed();
        desk.shell("sync").exits(0);
        let started = Instant::now();
        desk.shell("muster run -t ../team.yaml --worktrees --quiet")
            .exits(0);
        let first_call = times.lock().unwrap().starts.pop().unwrap() - started;
        [first_call, copy].map(|time| time.as_secs_f64())
    });
    let [first_call, copy] = [0, 1].map(|which| crate::median(tries.map(|both| both[which])));
    println!(
        "first-call: with {} ignored files it comes after {first_call:.1} s, and `cp -a` takes {copy:.1} s: {:.2} times",
        2 * FILES,
        first_call / copy
    );
}

/// The CPU seconds of a backlog, with those of git and the commands. Each item writes the file that it is named after.
fn backlog_seconds(items: usize, files_at_the_start: usize) -> f64 {
    let script = Script::new(|seen| match seen.turn {
        _ if seen.prompt.starts_with("Review the change") => "APPROVED".into(),
        0 => {
            let mut words = seen.prompt.split_whitespace();
            let file = words.find(|word| word.starts_with("file-")).unwrap();
            Turn::bash(format!("echo done > {file}"))
        }
        _ => "Do the item".into(),
    });
    let desk = Desk::new(script.forgetful());
    let item = |number| format!("- [ ] Write file-{number}\n");
    desk.write("TODO.md", (0..items).map(item).collect::<String>());
    for number in 0..files_at_the_start {
        desk.write(&format!("file-{number}"), "");
    }
    desk.shell(COMMIT).exits(0);
    let run = "run --backlog TODO.md --worktrees --check true --quiet";
    crate::measure(&desk, run, 0)[1]
}

/// Whether a backlog's cost grows as its items do. Items that add files also make each later worktree larger.
fn backlog() {
    for (what, files_at_the_start) in [("change", 300), ("add", 0)] {
        let [few, many] = [30, 300].map(|items| backlog_seconds(items, files_at_the_start));
        println!(
            "backlog: 30 items that each {what} a file take {few:.1} s of CPU, and 300 take {many:.1} s: {:.1} times",
            many / few
        );
    }
}

fn large_repository() {
    let (desk, times) = writing(Duration::ZERO);
    commit_many_files(&desk);

    let seconds_a_task = |flags: &str| {
        write_team(&desk, 1, "true", (0..12).map(|id| json!({"id": id})));
        desk.shell(&format!("muster run -t ../team.yaml --quiet {flags}"))
            .exits(0);
        let starts = std::mem::take(&mut times.lock().unwrap().starts);
        let mut gaps: Vec<Duration> = starts.windows(2).map(|pair| pair[1] - pair[0]).collect();
        gaps.sort();
        gaps[gaps.len() / 2].as_secs_f64()
    };
    let (in_worktrees, shared) = (seconds_a_task("--worktrees"), seconds_a_task(""));
    println!(
        "large-repository: a task takes {in_worktrees:.2} s in a reused worktree and {shared:.2} s in the shared folder"
    );

    write_team(&desk, SLOTS, "true", (0..6).map(|id| json!({"id": id})));
    let blocks = |folder: &str| {
        let printed = desk
            .shell(&format!("du -s --exclude=./.git {folder} | cut -f1"))
            .stdout;
        printed.trim().parse().unwrap_or(0.0)
    };
    let mut run = desk.spawn(&["run", "-t", "../team.yaml", "--worktrees", "--quiet"]);
    let mut peak: f64 = 0.0;
    while run.try_wait().unwrap().is_none() {
        peak = peak.max(blocks("../state/worktrees"));
    }
    println!(
        "large-repository: with {SLOTS} slots, the worktrees took at most {:.2} copies of {FILES} files",
        peak / blocks(".")
    );
}

pub fn measure(name: &str) {
    match name {
        "queue" => queue(),
        "large-repository" => large_repository(),
        "snapshots" => snapshots(),
        "copies" => copies(),
        "first-call" => first_call(),
        "backlog" => backlog(),
        _ => {}
    }
}
