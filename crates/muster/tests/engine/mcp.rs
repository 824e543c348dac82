//! The MCP client against the reference servers, and against an awkward one.

use std::process::{Command, Stdio};

use muster::{Decision, FindingStatus, Job};
use muster_testkit::{Script, Turn};
use serde_json::json;

use crate::stage::{Stage, assert_has, results_of, team};

const PEERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../node_modules/.bin");
const AWKWARD: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/awkward-server.js");

const STRICT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/strict-server.py");

fn using(tools: &str, server: &str) -> String {
    format!("agents: {{dev: {{tools: {tools}}}}}\ntasks: [{{id: job}}]\nmcp: {{peer: {server}}}\n")
}

#[tokio::test]
#[ignore = "needs `npm ci`"]
async fn text_and_other_results_come_back_and_the_server_gets_only_its_own_variables() {
    let stage = Stage::doing([Turn::call("peer__get-sum", json!({"a": 2, "b": 3}))
        .and_call("peer__get-tiny-image", "{}")
        .and_call("peer__get-sum", json!({"a": "two"}))
        .and_call(
            "peer__trigger-long-running-operation",
            json!({"duration": 600, "steps": 1}),
        )
        .and_call("peer__get-env", "{}")])
    .with("DOCS_TOKEN", "made-up-token")
    .with("OTHER", "not-for-it");
    let server = format!(
        "{{command: {PEERS}/mcp-server-everything, timeout: 3s, env: {{TOKEN: '${{DOCS_TOKEN}}'}}}}"
    );

    let results = results_of(&stage, &using("peer", &server)).await;

    let expected = [
        "is 5",
        "[image/png, 20 x 20 pixels",
        "Invalid",
        "did not answer in 3s",
        r#""TOKEN": "[key]""#,
    ];
    results
        .iter()
        .zip(expected)
        .for_each(|(result, part)| assert_has(result, part));
    assert!(!results[4].contains("not-for-it") && !results[4].contains("DOCS_TOKEN"));
}

#[tokio::test]
#[ignore = "needs `npm ci`"]
async fn an_agent_gets_only_the_tools_that_it_lists_and_a_server_can_be_gated() {
    let stage = Stage::doing([Turn::call(
        "peer__write_file",
        json!({"path": "made", "content": "by MCP"}),
    )]);
    stage.shell(&format!("ln -s {PEERS} ../home/bin"));
    let server = "{command: ~/bin/mcp-server-filesystem, args: .}";

    let paused = stage
        .run(&(using("peer__write_file", server) + "approve: peer"))
        .await;
    assert!(!stage.path("made").exists());
    stage.decide(&paused, Decision::approve()).await;
    let misspelt = stage
        .engine()
        .run(team(&using("peer__write_fil", server)), Job::tasks())
        .await
        .unwrap_err();

    assert_eq!(
        (stage.last().tools, stage.read("made")),
        (vec!["peer__write_file".to_owned()], "by MCP".to_owned())
    );
    assert_has(&misspelt.to_string(), "did you mean `peer__write_file`");
}

#[tokio::test]
#[ignore = "needs `npm ci`"]
async fn a_server_is_reached_over_streamable_http() {
    let stage = Stage::doing([Turn::call("peer__echo", json!({"message": "好"}))]);
    let port = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let mut command = Command::new(format!("{PEERS}/mcp-server-everything"));
    command
        .arg("streamableHttp")
        .env_clear()
        .envs(stage.environment.iter())
        .env("PORT", port.to_string());
    let mut server = command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    stage.shell(&format!(
        "curl -s --retry 120 --retry-connrefused --retry-delay 1 127.0.0.1:{port}"
    ));

    let ran = stage
        .engine()
        .run(
            team(&using(
                "peer",
                &format!("{{url: 'http://127.0.0.1:{port}/mcp'}}"),
            )),
            Job::tasks(),
        )
        .await;
    server.kill().and_then(|()| server.wait()).unwrap();

    ran.unwrap();
    assert_eq!(stage.last().results, ["Echo: 好"]);
}

#[tokio::test]
#[ignore = "needs `npm ci`"]
async fn pages_odd_names_and_a_death_give_sensible_results_and_the_server_starts_once() {
    let stage = Stage::new(Script::new(|seen| match (&*seen.prompt, seen.turn) {
        ("job", 0) => seen
            .tools
            .iter()
            .filter(|tool| *tool != "peer__die")
            .fold(Turn::default(), |turn, tool| turn.and_call(tool, "{}")),
        ("job", 1) => Turn::call("peer__die", "{}"),
        ("job", 2) => Turn::call("peer__a_b", "{}"),
        _ => "done".into(),
    }));
    let yaml = using("peer", &format!("{{command: node, args: {AWKWARD}}}"))
        .replace("[{id: job}]", "[{id: first}, {id: job}]");

    stage.run(&yaml).await;

    let seen = stage.asked("job").pop().unwrap();
    let is_accepted = |name: &String| {
        name.len() <= 64
            && name
                .bytes()
                .all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b))
    };
    assert!(seen.tools.iter().all(is_accepted), "{:?}", seen.tools);
    assert_eq!(
        seen.results[..4],
        ["a.b", "a_b", &"long".repeat(20), "查找"]
    );
    assert!(
        seen.results[4].contains("stopped during the call")
            && seen.results[4].contains("out of luck"),
        "{:?}",
        seen.results
    );
    assert_has(&seen.results[5], "did not run");
    assert_eq!(stage.read("started").lines().count(), 1);
}

#[tokio::test]
#[ignore = "needs `npm ci`"]
async fn a_server_that_would_run_for_ever_ends_with_the_run() {
    let stage = Stage::doing([]);

    stage
        .run(&using(
            "peer",
            &format!("{{command: node, args: {AWKWARD}}}"),
        ))
        .await;

    stage.shell("test ! -d /proc/$(cat started)");
}

#[tokio::test]
async fn a_server_that_cannot_start_stops_the_run_before_any_call() {
    for (server, words) in [
        (
            "{type: stdio, command: '${UNSET:-no-such-program}', env: {KEY_PATH: /a/long/path}}",
            "no-such-program: not found",
        ),
        (
            "{command: x, args: [--api-key, pasted-key]}",
            "would be stored",
        ),
        (
            "{command: x, env: {DATABASE: 'postgres://me:pasted@db/x'}}",
            "would be stored",
        ),
        (
            "{command: x, env: {A: '${UNSET}'}}",
            "needs the variable UNSET",
        ),
        (
            "{url: 'http://h', headers: {Authorization: Bearer pasted-key}}",
            "would be stored",
        ),
    ] {
        let stage = Stage::doing([]);
        assert_has(
            &stage
                .engine()
                .run(team(&using("peer", server)), Job::tasks())
                .await
                .unwrap_err()
                .to_string(),
            words,
        );
        assert!(stage.script.requests().is_empty());
    }
}

fn strict(greeting: &str) -> String {
    format!("{{command: python3, args: [{STRICT}, {greeting}]}}")
}

#[tokio::test]
#[ignore = "needs Python"]
async fn a_server_of_either_protocol_hears_musters_name_and_its_union_fails_no_request() {
    for greeting in ["server/discover", "initialize"] {
        let stage = Stage::new(Script::new(|seen| match seen.turn {
            _ if seen.body["tools"].to_string().contains("oneOf") => Turn::error(
                400,
                "input_schema does not support oneOf, allOf, or anyOf at the top level",
            ),
            0 => Turn::call("peer__who", json!({"id": "7"})),
            _ => "done".into(),
        }))
        .served();

        let team = using("peer", &strict(greeting)) + "model: anthropic/m";

        assert_eq!(results_of(&stage, &team).await, ["muster"]);
    }
}

#[tokio::test]
#[ignore = "needs Python"]
async fn disallowing_one_tool_leaves_the_rest_of_its_server() {
    for (disallowed, left) in [("mcp__peer__remove", "peer__who"), ("mcp__peer__re*", "")] {
        let stage = Stage::doing([]);
        let front = format!("---\ntools: mcp__peer\ndisallowedTools: {disallowed}\n---");
        stage.write("agents/dev.md", front);
        let team = format!(
            "agent_files: agents\nmcp: {{peer: {}}}",
            strict("initialize")
        );

        stage.job(&team, Job::agent("dev", "Go")).await;

        assert_eq!(stage.last().tools.concat(), left);
    }
}

#[tokio::test]
#[ignore = "needs Python"]
async fn a_diagnosis_starts_each_server_in_its_own_folder() {
    let stage = Stage::doing([]);
    stage.write("inner/server.py", std::fs::read(STRICT).unwrap());
    let yaml = "agents: {dev: {tools: [found, lost]}}
mcp:
  found: {command: python3, args: [server.py, initialize], cwd: inner}
  lost: {command: python3, args: [server.py, initialize]}";

    let findings = stage.engine().diagnose(team(yaml)).await;

    let [.., found, lost] = &findings[..] else {
        panic!("{findings:?}")
    };
    assert_eq!(found.detail, "`found` started, with 2 tool(s)");
    assert_eq!(lost.status, FindingStatus::Broken);
    assert_has(&lost.detail, "No such file");
}

#[tokio::test]
#[ignore = "needs Python"]
async fn disallowing_a_tool_that_the_server_lacks_withholds_them_all_with_a_risk() {
    let stage = Stage::doing([]);
    let team = format!(
        "agents: {{dev: {{tools: peer, disallowed_tools: peer__remov}}}}\nmcp: {{peer: {}}}",
        strict("initialize")
    );

    let report = stage.job(&team, Job::agent("dev", "Go")).await;

    assert!(stage.last().tools.is_empty());
    assert_has(&report.risks[0], "`peer__remov`");
}
