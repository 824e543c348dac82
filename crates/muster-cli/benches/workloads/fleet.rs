//! Workers, PostgreSQL, Temporal and the scripted model, all on this machine.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use muster_testkit::{Script, Turn};
use rustix::process::Signal;

use crate::desk::{Background, signal};
use crate::services::Cluster;
use crate::worktrees::{FILES, write_many_files};
use crate::{alike, median, reading, team};

/// The seconds that the run takes, with the cluster as it then stands.
fn run(workers: usize, slots: usize, tasks: usize, description: &str) -> (f64, Cluster) {
    let cluster = Cluster::start(Script::new(reading).forgetful(), workers, slots);
    cluster.desk.write(
        "muster.yaml",
        team(2 * workers * slots, alike(tasks, description)),
    );
    cluster.desk.write(
        "file",
        "a line of the kind that source files have\n".repeat(40),
    );
    // Until the workers poll.
    std::thread::sleep(Duration::from_secs(3));
    let started = Instant::now();
    cluster.client("run --temporal --quiet >/dev/null").exits(0);
    (started.elapsed().as_secs_f64(), cluster)
}

/// The seconds in which workers with one slot each, and no shared folder, finish twelve runs of one task.
fn checked_runs(workers: usize) -> f64 {
    let script = Script::turns([Turn::bash("echo $RANDOM > file"), "done".into()]);
    let mut cluster = Cluster::with_a_remote(script.forgetful());
    cluster.desk.write("README", "");
    cluster.push();
    (0..workers).for_each(|_| cluster.add_machine("", "--slots 1"));
    let started = Instant::now();
    std::thread::scope(|scope| {
        for _ in 0..12 {
            scope.spawn(|| {
                cluster
                    .client("agent Go --check 'sleep 10' --temporal --remote origin --quiet")
                    .exits(0)
            });
        }
    });
    started.elapsed().as_secs_f64()
}

/// What storing its files adds to a call that changes one of many.
fn checkpoints() {
    const CALLS: usize = 21;
    let times = Arc::new(Mutex::new(Vec::new()));
    let noted = times.clone();
    let mut cluster = Cluster::with_a_remote(Script::new(move |seen| {
        noted.lock().unwrap().push(Instant::now());
        match seen.turn {
            ..CALLS => Turn::bash(format!("echo more >> {0}/{0}00.txt", seen.turn + 1)),
            _ => "done".into(),
        }
    }));
    write_many_files(&cluster.desk);
    cluster.push();
    let milliseconds_a_call = |cluster: &Cluster, flags: &str| {
        cluster
            .client(&format!("agent Go --no-check --quiet --temporal {flags}"))
            .exits(0);
        let times = std::mem::take(&mut *times.lock().unwrap());
        median(std::array::from_fn::<_, CALLS, _>(|call| {
            (times[call + 1] - times[call]).as_secs_f64() * 1000.0
        }))
    };
    cluster.add_machine("", "");
    let from_a_remote = milliseconds_a_call(&cluster, "--remote origin");
    let bytes =
        cluster.query("SELECT max(length(body)) FROM muster.entries WHERE key LIKE 'files/%'");
    // A worker that is killed would still be offered work for a while.
    signal(&cluster.workers[0].0, Signal::TERM);
    cluster.workers[0].0.wait().unwrap();
    cluster
        .workers
        .push(Background(cluster.desk.spawn(&["worker"])));
    let mounted = milliseconds_a_call(&cluster, "--worktrees");
    println!(
        "checkpoints: a call that changes one of {FILES} files takes {from_a_remote:.0} ms, against {mounted:.0} ms in a mounted folder, and adds at most {bytes} bytes"
    );
}

pub fn measure(name: &str) {
    if name == "checkpoints" {
        checkpoints();
    } else if name == "checks" {
        let [one, four] = [1, 4].map(checked_runs);
        println!(
            "checks: 12 runs under a 10 s check take {one:.1} s on one worker and {four:.1} s on four: {:.2} of the time",
            four / one
        );
    } else if name == "scaling" {
        let [one, four] =
            [1, 4].map(|workers| (workers * 40) as f64 / run(workers, 4, workers * 40, "3 1000").0);
        println!(
            "tasks of 3 calls of 1 s, 4 slots a worker: {one:.2} a second on one worker, {four:.2} on four: {:.2} times",
            four / one
        );
    } else if name == "large" {
        let (seconds, cluster) = run(3, 16, 10_000, "2 0");
        let sizes = cluster.desk.shell(&format!(
            r#"psql "$MUSTER_JOURNAL" -Atc "SELECT sum(pg_total_relation_size(relid)) / 1000000 FROM pg_stat_user_tables"; du -m {}/temporal.db"#,
            cluster.folder.path().display()
        ));
        println!(
            "10,000 tasks of 2 calls on 3 workers: {seconds:.0} s. MB in PostgreSQL, then Temporal:\n{}",
            sizes.stdout
        );
    }
}
