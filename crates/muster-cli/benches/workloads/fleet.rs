//! Workers, PostgreSQL, Temporal and the scripted model, all on this machine.

use std::time::{Duration, Instant};

use muster_testkit::Script;

use crate::services::Cluster;
use crate::{alike, reading, team};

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

pub fn measure(name: &str) {
    if name == "scaling" {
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
