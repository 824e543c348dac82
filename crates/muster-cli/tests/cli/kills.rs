use std::collections::HashSet;
use std::process::Stdio;
use std::time::Duration;

use muster_testkit::{Script, Seen, Turn};
use rustix::process::Signal;
use serde_json::json;

use crate::desk::{Background, Desk, MUSTER, Ran, assert_has, signal, until};

const TASKS: usize = 8;
const COMMANDS: usize = 3;

#[test]
fn no_process_outlives_muster_however_it_is_stopped() {
    // On macOS, a daemon is not found.
    let leave = if cfg!(target_os = "linux") {
        "setsid"
    } else {
        ""
    };
    for (stop, code) in [
        (Signal::INT, Some(130)),
        (Signal::TERM, Some(130)),
        (Signal::KILL, None),
    ] {
        let desk = Desk::doing([Turn::bash(format!(
            "({leave} sleep 600 & echo $! > pids); echo $$ >> pids; touch started; sleep 600"
        ))]);
        let child = desk.spawn(&["agent", "Go"]);
        until(|| desk.path("started").exists());
        assert!(desk.any_alive("pids"));
        assert_has(&desk.muster(&["resume"]).exits(2).stderr, "still going");

        signal(&child, stop);
        let stopped = Ran::from(child.wait_with_output().unwrap());

        assert_eq!(
            (stopped.code, stopped.stderr.contains("muster resume")),
            (code, code.is_some())
        );
        until(|| !desk.any_alive("pids"));
        assert_eq!(
            desk.muster(&["show", "--json"]).json()["status"],
            "interrupted"
        );
        assert_has(&desk.muster(&["resume"]).exits(0).stderr, "unknown outcome");
    }
}

#[test]
fn a_team_file_that_a_cut_command_changed_is_not_trusted() {
    let desk = Desk::doing([Turn::bash(
        "echo '# planted' >> muster.yaml; touch started; sleep 600",
    )]);
    desk.write("muster.yaml", "tasks: [{id: a, agent: developer}]\n");
    let running = Background(desk.spawn(&["run"]));
    until(|| desk.path("started").exists());
    drop(running);

    assert_has(&desk.muster(&["run"]).exits(2).stderr, "-t muster.yaml");
    assert_has(
        &desk.muster(&["resume"]).exits(0).stderr,
        "muster.yaml changed during the run",
    );
    desk.muster(&["check", "-t", "muster.yaml"]).exits(0);
    desk.write("muster.yaml", "goal: The user's own edit");
    desk.muster(&["check"]).exits(0);
}

fn mixed_work(seen: &Seen) -> Turn {
    let task = seen
        .prompt
        .split("Your task: ")
        .nth(1)
        .and_then(|rest| rest.lines().next());
    let planned =
        |id: usize| json!({"id": id, "depends_on": Vec::from_iter(id.checked_sub(TASKS / 2))});
    match (task, seen.turn) {
        (None, _) if seen.prompt.starts_with("Plan") => {
            Turn::text(json!(Vec::from_iter((0..TASKS).map(planned))).to_string())
        }
        (Some(task), turn @ ..COMMANDS) => Turn::bash(format!(
            "sleep 0.005; echo {task}-{turn} >> log; sleep 0.005"
        )),
        (Some(task), COMMANDS) => Turn::call(
            "file_edit",
            json!({"path": task, "old_string": "x", "new_string": "x+"}),
        ),
        _ => "finished".into(),
    }
    .after(Duration::from_millis(10))
}

/// Kills one run until it ends. Gives the kills and the unknown outcomes.
fn kill_until_done(random: &mut fastrand::Rng) -> (usize, usize) {
    let desk = Desk::new(Script::new(mixed_work));
    desk.write(
        "muster.yaml",
        "{goal: Go, approve: plan, agents: {dev: {tools: [bash, file_edit]}}}",
    );
    (0..TASKS).for_each(|task| desk.write(&task.to_string(), "x"));
    let mut kills = 0;
    let report = loop {
        let shown = desk.muster(&["show", "--json"]);
        let next = match shown.code.filter(|code| *code == 0).map(|_| shown.json()) {
            None => "run",
            Some(report) if report["status"] == "done" => break report,
            Some(report) if report["gates"] != json!([]) => "approve",
            Some(_) => "resume",
        };
        let mut child = desk
            .program(MUSTER, &[next])
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        // The wait grows, so that the run ends on a slow machine too.
        std::thread::sleep(Duration::from_micros(
            random.u64(..60_000 + 3000 * kills as u64),
        ));
        child.kill().unwrap();
        match child.wait().unwrap().code() {
            None => kills += 1,
            Some(code) => assert!(code == 0 || code == 3, "{next} exited with {code}"),
        }
    };

    let (log, risks) = (desk.read("log"), report["risks"].to_string());
    for line in (0..TASKS).flat_map(|task| (0..COMMANDS).map(move |turn| format!("{task}-{turn}")))
    {
        let times = log.lines().filter(|logged| *logged == line).count();
        assert!(
            times == 1 || (times == 0 && risks.contains(&format!("echo {line} "))),
            "{line} ran {times} times"
        );
    }
    (0..TASKS).for_each(|task| assert_eq!(desk.read(&task.to_string()), "x+"));
    let events = desk.muster(&["events"]).json_lines();
    let replies: Vec<_> = events
        .iter()
        .filter(|event| event["type"] == "llm_call")
        .map(|e| format!("{} {}", e["task"], e["turn"]))
        .collect();
    assert_eq!(
        (replies.len(), HashSet::<&String>::from_iter(&replies).len()),
        (TASKS * (COMMANDS + 2) + 2, replies.len())
    );
    (kills, risks.matches("unknown outcome").count())
}

/// `scripts/kill-test` raises the count.
#[test]
fn real_kills_at_random_moments_repeat_nothing() {
    let wanted = std::env::var("MUSTER_TEST_KILLS").map_or(30, |count| count.parse().unwrap());
    let (mut random, mut runs, mut kills, mut unknown) = (fastrand::Rng::with_seed(1), 0, 0, 0);
    while kills < wanted {
        let counted = kill_until_done(&mut random);
        (runs, kills, unknown) = (runs + 1, kills + counted.0, unknown + counted.1);
    }
    println!(
        "{kills} kills in {runs} runs of {} commands: none ran twice, {unknown} reported as unknown",
        TASKS * COMMANDS
    );
}
