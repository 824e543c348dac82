//! What the engine itself costs, on a scripted model. It needs GNU time.
//!
//! `cargo bench -p muster-cli [-- NAME...]`. `rig`, `queue`, `proof`, `large-repository`, `snapshots`, `copies`, `first-call`, `backlog`,
//! `page` and `sandbox` run only when they are named.
//! `MUSTER_TEST_BINARY` names another binary to measure, such as an installed one.
//! With `--features cluster`, the names `scaling`, `large`, `checks` and `checkpoints` use workers.
#![allow(
    clippy::unwrap_used,
    reason = "a benchmark that cannot be set up should stop at once"
)]

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/cli/desk.rs"]
mod desk;
#[cfg(feature = "cluster")]
mod fleet;
mod page;
mod proof;
mod rig;
mod sandbox;
#[cfg(feature = "cluster")]
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/cli/services.rs"]
mod services;
mod worktrees;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use muster::{Agent, Engine, Environment, Job, Team};
use muster_testkit::{Script, Turn};
use serde_json::{Value, json};

use self::desk::{Background, Desk, binary};

const REPEATS: usize = 3;

/// Wall seconds, CPU seconds, peak MB, and MB in the store.
type Figures = [f64; 4];
type Workload = (&'static str, fn() -> Figures);

/// Each task's description is its number of calls, and the milliseconds that each takes.
fn reading(seen: &muster_testkit::Seen) -> Turn {
    let numbers: Vec<u64> = seen
        .prompt
        .split_whitespace()
        .take(2)
        .map(|word| word.parse().unwrap())
        .collect();
    let turn = if seen.turn as u64 + 1 < numbers[0] {
        Turn::call(
            "file_read",
            json!({"path": "file", "limit": 100 + seen.turn}),
        )
    } else {
        "done".into()
    };
    turn.after(Duration::from_millis(numbers[1]))
}

fn team(at_once: usize, tasks: impl Iterator<Item = Value>) -> String {
    let agents = json!({"dev": {"tools": ["file_read", "bash"], "max_turns": 200}});
    json!({"model": "openai/scripted", "agents": agents, "limits": {"agents": at_once}, "tasks": Vec::from_iter(tasks)})
        .to_string()
}

fn alike(count: usize, description: &str) -> impl Iterator<Item = Value> {
    (0..count).map(move |id| json!({"id": id, "description": description}))
}

fn desk_with(script: Script, team: &str) -> Desk {
    let desk = Desk::new(script.forgetful());
    desk.write("muster.yaml", team);
    desk.write(
        "file",
        "a line of the kind that source files have\n".repeat(40),
    );
    desk
}

fn measure(desk: &Desk, command: &str, code: i32) -> Figures {
    let started = Instant::now();
    desk.shell(&format!(
        "ulimit -Sn 1024; exec time -q -o ../time -f '%U %S %M' {} {command} >/dev/null",
        binary()
    ))
    .exits(code);
    let wall = started.elapsed().as_secs_f64();
    let used: Vec<f64> = desk
        .read("../time")
        .split_whitespace()
        .map(|figure| figure.parse().unwrap())
        .collect();
    [
        wall,
        used[0] + used[1],
        used[2] / 1024.0,
        desk.path("../state/journal.db").metadata().unwrap().len() as f64 / 1e6,
    ]
}

fn run(at_once: usize, tasks: impl Iterator<Item = Value>) -> Figures {
    measure(
        &desk_with(Script::new(reading), &team(at_once, tasks)),
        "run --quiet",
        0,
    )
}

/// Four chains of four tasks. Each has its slow task in another place, so the critical path is 1.3 s.
fn uneven() -> Figures {
    let task = |id: usize| json!({"id": id, "description": if id / 4 == id % 4 { "1 1000" } else { "1 100" }, "depends_on": Vec::from_iter(id.checked_sub(4))});
    run(16, (0..16).map(task))
}

fn check(needs: impl Fn(usize) -> Vec<usize>) -> Figures {
    let tasks =
        (0..100_000).map(|id| json!({"id": id, "description": "1 0", "depends_on": needs(id)}));
    measure(
        &desk_with(Script::new(reading), &team(5, tasks)),
        "check",
        0,
    )
}

fn list_10000_runs() -> Figures {
    let desk = desk_with(Script::new(reading), "");
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
        .block_on(async {
            let engine = Engine::builder()
                .home(desk.path("../state"))
                .workspace(desk.path(""))
                .environment(Environment::default());
            let engine = engine
                .model("test/model", Script::turns(["done"]).forgetful())
                .build()
                .unwrap();
            for _ in 0..10_000 {
                engine
                    .run(
                        Team::new().model("test/model").agent(Agent::new("a")),
                        Job::agent("a", "Go"),
                    )
                    .await
                    .unwrap();
            }
        });
    measure(&desk, "runs", 0)
}

/// A run of 10,000 tasks is killed after 9,000. Only the wall time to its next request is measured.
fn resume() -> Figures {
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let script = Script::new(move |seen| match counted.fetch_add(1, SeqCst) {
        ..18_000 => reading(seen),
        _ => Turn::text("late").after(Duration::from_secs(600)),
    });
    let desk = desk_with(script, &team(50, alike(10_000, "2 0")));
    let until_call = |command, call| {
        let (started, _process) = (
            Instant::now(),
            Background(desk.spawn(&[command, "--quiet"])),
        );
        while calls.load(SeqCst) < call {
            std::thread::sleep(Duration::from_millis(1));
        }
        started.elapsed().as_secs_f64()
    };
    until_call("run", 18_050);
    [until_call("resume", 18_051), f64::NAN, f64::NAN, f64::NAN]
}

/// 1,000 tasks have run, and one that nothing depends on is changed. It must make that task's two calls alone.
fn rerun() -> Figures {
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let script = Script::new(move |seen| {
        counted.fetch_add(1, SeqCst);
        reading(seen)
    });
    let tree = |last: &'static str| {
        let task = move |id: usize| {
            let description = if id == 999 { last } else { "2 0" };
            let parent = id.checked_sub(1).map(|earlier| earlier / 4);
            json!({"id": id, "description": description, "depends_on": Vec::from_iter(parent)})
        };
        team(50, (0..1000).map(task))
    };
    let desk = desk_with(script, &tree("2 0"));
    measure(&desk, "run --quiet", 0);
    desk.write("muster.yaml", tree("2 0 changed"));
    let figures = measure(&desk, "rerun --quiet", 0);
    assert_eq!(calls.load(SeqCst), 2002);
    figures
}

fn flood(turn: Turn, prepare: &str, code: i32) -> Figures {
    let desk = desk_with(
        Script::turns([turn, "done".into()]),
        &team(1, alike(1, "Go")),
    );
    desk.shell(prepare).exits(0);
    measure(&desk, "run --quiet", code)
}

const WORKLOADS: [Workload; 14] = [
    ("start", || run(1, alike(1, "1 0"))),
    ("fanout", || run(50, alike(200, "5 0"))),
    ("fanout10", || run(50, alike(2000, "5 0"))),
    ("deep", || run(1, alike(1, "100 0"))),
    ("uneven", uneven),
    ("wide", || run(1000, alike(1000, "3 1000"))),
    ("check-chain", || {
        check(|id| Vec::from_iter(id.checked_sub(1)))
    }),
    ("check-join", || {
        check(|id| {
            if id == 0 {
                (1..100_000).collect()
            } else {
                Vec::new()
            }
        })
    }),
    ("runs", list_10000_runs),
    ("resume", resume),
    ("rerun", rerun),
    ("flood-command", || {
        flood(Turn::bash("yes | head -c 1G"), "true", 0)
    }),
    ("flood-file", || {
        flood(
            Turn::call("file_read", json!({"path": "huge", "offset": 2})),
            "truncate -s 1G huge",
            0,
        )
    }),
    ("flood-stream", || {
        flood(Turn::text("word ".repeat(50)).endless(), "true", 1)
    }),
];

fn median<const N: usize>(mut figures: [f64; N]) -> f64 {
    *figures.select_nth_unstable_by(N / 2, f64::total_cmp).1
}

fn main() {
    // The scripted server holds a connection for each agent.
    let files = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit {
            current: files.maximum,
            ..files
        },
    )
    .unwrap();
    let named: Vec<String> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    println!(
        "{:14}{:>9}{:>9}{:>9}{:>9}   (medians of {REPEATS})",
        "", "wall s", "CPU s", "peak MB", "store MB"
    );
    for (name, workload) in WORKLOADS
        .into_iter()
        .filter(|(name, _)| named.is_empty() || named.iter().any(|wanted| wanted == name))
    {
        let tries = [(); REPEATS].map(|()| workload());
        let median = |figure: usize| median(tries.map(|figures| figures[figure]));
        let cells = [(0, 3), (1, 2), (2, 0), (3, 2)].map(|(figure, decimals)| {
            format!("{:9.decimals$}", median(figure)).replace("NaN", "  -")
        });
        println!("{name:14}{}", cells.concat());
    }
    if named.iter().any(|name| name == "rig") {
        rig::compare();
    }
    if named.iter().any(|name| name == "proof") {
        proof::measure();
    }
    if named.iter().any(|name| name == "page") {
        page::measure();
    }
    if named.iter().any(|name| name == "sandbox") {
        sandbox::measure();
    }
    named.iter().for_each(|name| worktrees::measure(name));
    #[cfg(feature = "cluster")]
    named.iter().for_each(|name| fleet::measure(name));
}
