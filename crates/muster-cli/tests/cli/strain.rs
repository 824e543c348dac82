use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::time::Duration;

use muster_testkit::Script;
use rustix::process::{Pid, Signal, WaitOptions, waitpid};
use serde_json::json;

use crate::desk::{Background, Desk, MUSTER, signal, until};

/// Waits as a shell does, and gives the signal that stopped the process.
fn wait_until_stopped(child: &Child) -> Option<i32> {
    let waited = waitpid(Some(Pid::from_child(child)), WaitOptions::UNTRACED);
    let (_, status) = waited.unwrap().unwrap();
    status.stopping_signal()
}

#[test]
fn a_run_that_the_terminal_stops_leaves_the_store_unlocked() {
    let desk = Desk::new(Script::turns(["ok"]));
    let tasks: Vec<_> = (0..10_000)
        .map(|number| json!({"id": format!("t{number}")}))
        .collect();
    let team = json!({"agents": {"a": {}}, "tasks": tasks, "limits": {"agents": 50}});
    desk.write("muster.yaml", team.to_string());
    let mut command = desk.program(MUSTER, &["run", "--quiet"]);
    let run = Background(
        command
            .process_group(0)
            .stdout(Stdio::null())
            .spawn()
            .unwrap(),
    );
    until(|| !desk.script.requests().is_empty());
    let store = rusqlite::Connection::open(desk.path("../state/journal.db")).unwrap();
    store.busy_timeout(Duration::ZERO).unwrap();

    for stop in [Signal::TSTP, Signal::TTOU, Signal::TTIN].repeat(30) {
        signal(&run.0, stop);
        assert_eq!(wait_until_stopped(&run.0), Some(stop.as_raw()));
        store.execute_batch("BEGIN IMMEDIATE; ROLLBACK").unwrap();
        signal(&run.0, Signal::CONT);
        std::thread::sleep(Duration::from_millis(3));
    }
}
