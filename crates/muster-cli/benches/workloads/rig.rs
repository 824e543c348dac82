//! muster beside Rig, a Rust agent library that stores nothing. Both get the same tasks and the same server.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use muster_testkit::{Script, Seen, Turn};
use serde_json::json;

use crate::desk::{Desk, Ran, binary};

const REPEATS: usize = 7;
const FILES: usize = 100;
const FIGURES: [&str; 3] = ["wall s", "CPU s", "peak MB"];

#[derive(Clone, Copy)]
struct Workload {
    name: &'static str,
    tasks: usize,
    at_once: usize,
    calls: usize,
    call_millis: u64,
}

const START: Workload = Workload {
    name: "start",
    tasks: 1,
    at_once: 1,
    calls: 1,
    call_millis: 0,
};
const WORKLOADS: [Workload; 4] = [
    START,
    Workload {
        name: "fanout",
        tasks: 200,
        at_once: 50,
        calls: 5,
        ..START
    },
    Workload {
        name: "deep",
        calls: 100,
        ..START
    },
    Workload {
        name: "wide",
        tasks: 1000,
        at_once: 1000,
        calls: 3,
        call_millis: 1000,
    },
];

impl Workload {
    fn reply(self, seen: &Seen) -> Turn {
        if let Some(result) = seen.results.last() {
            assert!(result.contains("line 39"), "a tool's result was lost");
        }
        let turn = if seen.turn + 1 < self.calls {
            Turn::call(
                "file_read",
                json!({"path": format!("{}.txt", seen.turn % FILES)}),
            )
        } else {
            Turn::text("The files agree with one another and nothing needs to change. ".repeat(8))
        };
        turn.after(Duration::from_millis(self.call_millis))
    }

    fn lay_out(self, desk: &Desk) {
        for file in 0..FILES {
            let line = |line| format!("file {file} line {line}: {}\n", "lorem ipsum ".repeat(3));
            desk.write(
                &format!("{file}.txt"),
                (0..40).map(line).collect::<String>(),
            );
        }
        let task = |id| json!({"id": format!("t{id}"), "description": format!("Check batch {id}."), "depends_on": []});
        let worker =
            json!({"instructions": "You check files.", "tools": ["file_read"], "max_turns": 1000});
        let team = json!({
            "model": "openai/scripted",
            "agents": {"worker": worker},
            "limits": {"agents": self.at_once},
            "tasks": Vec::from_iter((0..self.tasks).map(task)),
        });
        desk.write("team.json", team.to_string());
    }

    /// One run's `FIGURES`. The shell's own `time` is there for its milliseconds.
    fn measure(self, command: &[&str]) -> [f64; 3] {
        let calls = Arc::new(AtomicUsize::new(0));
        let counted = calls.clone();
        let script = Script::new(move |seen| {
            counted.fetch_add(1, SeqCst);
            self.reply(seen)
        });
        let desk = Desk::new(script.forgetful());
        self.lay_out(&desk);
        let timed = r#"TIMEFORMAT='%3R %3U %3S'; time command time -o ../peak -f %M "$@" &>../log"#;
        let mut bash = desk.program("bash", &[&["-c", timed, "bash"], command].concat());
        let ran = Ran::from(bash.output().unwrap());
        assert_eq!(
            (ran.code, calls.load(SeqCst)),
            (Some(0), self.tasks * self.calls),
            "{}",
            desk.read("../log")
        );
        let printed = ran.stderr + &desk.read("../peak");
        let used: Vec<f64> = printed
            .split_whitespace()
            .map(|figure| figure.parse().unwrap())
            .collect();
        [used[0], used[1] + used[2], used[3] / 1024.0]
    }
}

fn build_peer() -> PathBuf {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("rig-peer");
    let built = Command::new(env!("CARGO"))
        .args(["build", "--release", "--quiet", "--target-dir"])
        .arg(&target)
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/rig-peer"))
        .status();
    assert!(built.unwrap().success());
    target.join("release/rig-peer")
}

pub fn compare() {
    let peer = build_peer();
    let commands: [&[&str]; 2] = [
        &[&binary(), "run", "-t", "team.json", "--json"],
        &[peer.to_str().unwrap(), "team.json"],
    ];
    println!(
        "{:18}{:>9}{:>9}{:>9}   (medians of {REPEATS}, taken in turn)",
        "", "muster", "Rig", "ratio"
    );
    for workload in WORKLOADS {
        let tries = [(); REPEATS].map(|()| commands.map(|command| workload.measure(command)));
        for (figure, unit) in FIGURES.into_iter().enumerate() {
            let [muster, rig] =
                [0, 1].map(|who| crate::median(tries.map(|both| both[who][figure])));
            println!(
                "{:9}{unit:9}{muster:9.3}{rig:9.3}{:9.2}",
                workload.name,
                muster / rig
            );
        }
    }
}
