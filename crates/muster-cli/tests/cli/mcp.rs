use muster_testkit::{Script, Turn};

use crate::desk::{Desk, MUSTER, Ran};

#[test]
#[ignore = "needs `npm ci`"]
fn the_official_client_starts_and_reads_runs_and_cannot_decide_a_gate() {
    let desk = Desk::new(Script::new(|seen| match &seen.prompt {
        prompt if prompt.contains("for ever") => {
            Turn::text("late").after(std::time::Duration::from_secs(600))
        }
        prompt if prompt.contains("Check it") => r#"[{"id": "a"}]"#.into(),
        _ => "said".into(),
    }));
    let client = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mcp-client.js");

    let elsewhere = desk
        .shell("mkdir other; cd other; muster agent Private --json")
        .exits(0)
        .json();

    let left_running = Ran::from(
        desk.program(
            "node",
            &[client, MUSTER, elsewhere["run"].as_str().unwrap()],
        )
        .output()
        .unwrap(),
    )
    .exits(0)
    .stdout;

    let events = desk.muster(&["events", left_running.trim()]).json_lines();
    assert_eq!(events.last().unwrap()["status"], "interrupted");
}
