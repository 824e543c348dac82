//! The flags and commands that the command adds to the library's errors.

use muster_testkit::Turn;
use serde_json::json;

use crate::desk::{Desk, OUTSIDE_AGENT, assert_has};

#[test]
fn a_decision_with_several_gates_open_names_the_flag() {
    let desk = Desk::doing([Turn::bash("true")]);
    let team = "{approve: bash, agents: {dev: {tools: bash}}, tasks: [{id: a}, {id: b}]}";
    desk.write("muster.yaml", team);
    desk.muster(&["run"]).exits(3);

    let refused = desk.muster(&["approve"]).exits(2);

    assert_has(&refused.stderr, "hint: name one with --gate ID");
}

#[test]
fn a_team_file_with_nearly_the_default_name_names_the_flag() {
    let desk = Desk::doing([]);
    desk.write("muster.yml", "tasks: [{id: a}]");

    assert_has(&desk.muster(&["run"]).exits(2).stderr, "hint: -t FILE");
}

#[test]
fn doctor_sends_a_broken_team_to_check() {
    let desk = Desk::doing([]);
    desk.write("muster.yaml", "model: xai/grok");

    assert_has(&desk.muster(&["doctor"]).exits(1).stdout, "`muster check`");
}

#[test]
fn doctor_blames_the_team_file_only_where_it_is_at_fault() {
    let mut desk = Desk::doing([]);
    desk.remove_keys();

    for (team, remedy) in [
        ("goal: Go", "set a provider's key, or name a local model"),
        ("model: xai/grok", "set up that model, or name another"),
        ("tasks: [{id: a, depends_on: b}]", "mend the team file"),
    ] {
        desk.write("muster.yaml", team);
        assert_has(&desk.muster(&["doctor"]).exits(1).stdout, remedy);
    }
}

#[test]
#[ignore = "needs Python"]
fn doctor_says_so_where_every_agent_has_its_own_login() {
    let desk = Desk::doing([]);
    let acp = json!({"command": "python3", "args": [OUTSIDE_AGENT], "own_login": true});
    let team = json!({"agents": {"mine": {"acp": acp}}, "tasks": [{"id": "a"}]});
    desk.write("muster.yaml", team.to_string());

    let findings = desk.muster(&["doctor"]).exits(0).stdout;

    assert_has(&findings, "valid, and muster itself calls no model");
}

#[cfg(feature = "cluster")]
#[test]
fn workers_without_a_shared_store_name_the_flag() {
    let desk = Desk::doing([]);

    for command in ["worker", "agent Go"] {
        let refused = desk.shell(&format!("muster {command} --temporal 127.0.0.1:1"));
        assert_has(&refused.exits(2).stderr, "hint: give --journal postgres://");
    }
}

#[test]
fn a_team_file_further_up_in_the_repository_is_named_with_the_flag_that_reads_it() {
    let desk = Desk::doing([]);
    desk.write("muster.yaml", "agent_files: agents");
    desk.write("agents/a.md", "---\ntools: TodoWrite\n---");
    desk.shell("git init -q; mkdir -p deep/er").exits(0);

    let below = desk.shell("cd deep/er; muster check").exits(0);
    let beside = desk.shell("muster check").exits(0);

    assert_has(&below.stderr, "`-t ../../muster.yaml` uses it");
    assert_eq!(beside.stderr, "");
    assert_has(&beside.stdout, "leaves it none: `TodoWrite`");
}
