//! Teams, agents and MCP entries that were written for other programs.

use muster::{Inspection, Job, Team};
use serde_json::json;

use crate::stage::{Stage, assert_has, team};

async fn inspect(stage: &Stage, yaml: &str) -> Result<Inspection, String> {
    let team = Team::from_yaml(yaml).map_err(|error| error.to_string())?;
    let found = stage
        .engine()
        .inspect(team.model(crate::stage::MODEL))
        .await;
    found.map_err(|error| error.to_string())
}

#[test]
fn open_multi_agents_shapes_are_read_as_musters_own() {
    let own = "{model: groq/small, shared_memory: true, limits: {agents: 3}, \
        agents: {a: {model: azure/big}, b: {model: groq/vendor/m}}, tasks: [{id: One, agent: a}]}";
    let agents = json!([
        {"name": "a", "model": "big", "provider": "azure-openai"},
        {"name": "b", "model": "vendor/m"},
    ]);
    let tasks = json!([{"title": "One", "assignee": "a", "memoryScope": "all"}]);
    let defaults = json!({"defaultModel": "small", "defaultProvider": "groq", "maxConcurrency": 3});
    let stored = |text: &str| serde_json::to_value(Team::from_yaml(text).unwrap()).unwrap();

    for file in [
        json!({"name": "crew", "agents": agents, "sharedMemory": true, "orchestrator": defaults, "tasks": tasks}),
        json!({"team": {"name": "crew", "agents": agents, "sharedMemory": true}, "orchestrator": defaults, "tasks": tasks}),
    ] {
        assert_eq!(stored(&file.to_string()), stored(own));
    }
}

#[tokio::test]
async fn a_fault_inside_a_wrapper_keeps_its_line() {
    let stage = Stage::doing([]);
    for (yaml, expected) in [
        (
            "team:\n  agents:\n    - name: a\n      tools: [absent]",
            "line 4: agent `a` lists",
        ),
        (
            "agents:\n  a:\n    provider: openai",
            "line 3: `provider` needs a `model`",
        ),
        (
            "mcp:\n  mcpServers:\n    s:\n      comand: x",
            "line 4: unknown key `comand`",
        ),
        (
            "mcpServers:\n  s:\n    command: x\n    excludeTools: [rm]",
            "line 4: unknown key",
        ),
    ] {
        assert_has(&inspect(&stage, yaml).await.unwrap_err(), expected);
    }
}

#[tokio::test]
async fn pasted_servers_load_and_one_that_cannot_work_is_refused_where_it_is_listed() {
    let stage = Stage::doing([]);
    let servers = json!({
        "files": {"command": "x", "args": [1], "autoApprove": [], "disabled": false, "timeout": 60, "transportType": "stdio"},
        "docs": {"httpUrl": "https://example.com/mcp", "type": "sse", "timeout": 30000, "tools": ["*"]},
        "old": {"type": "sse", "url": "https://example.com/sse"},
        "off": {"command": "x", "enabled": false},
    });
    for pasted in [
        json!({"mcpServers": servers}),
        json!({"mcp": {"mcpServers": servers}}),
    ] {
        let listing = |tools: &[&str]| {
            let mut file = pasted.clone();
            file["agents"] = json!({"dev": {"tools": tools}});
            file.to_string()
        };

        let found = inspect(&stage, &listing(&["files", "docs"])).await.unwrap();
        let stored = serde_json::to_value(Team::from_yaml(&listing(&[])).unwrap()).unwrap();

        assert_eq!(found.servers.len(), 2);
        assert_has(&found.notices.concat(), "ignored keys: `autoApprove`");
        assert_eq!(
            [
                &stored["mcp"]["files"]["timeout"],
                &stored["mcp"]["docs"]["timeout"]
            ],
            ["1m", "30s"]
        );
        assert_has(
            &inspect(&stage, &listing(&["old"])).await.unwrap_err(),
            "streamable HTTP",
        );
        assert_has(
            &inspect(&stage, &listing(&["off"])).await.unwrap_err(),
            "is disabled",
        );
    }
}

#[tokio::test]
async fn all_that_is_left_out_of_agent_files_is_named() {
    let stage = Stage::doing([]);
    for (name, front) in [
        (
            "a",
            "tools: Read, WebFetch, TodoWrite, Bash(git:*), mcp__docs__find\ncolor: red",
        ),
        (
            "b",
            "tools: ['codebase', 'editFiles']\nmodel: GPT-4.1\neffort: 9",
        ),
        (
            "c",
            "model: fable\npermissionMode: acceptEdits\ndisallowedTools: Bash(rm:*)",
        ),
    ] {
        stage.write(
            &format!("agents/{name}.md"),
            format!("---\n{front}\n---\nHelp."),
        );
    }
    stage.write("agents/d.md", "# Notes");
    stage.write("agents/e.toml", "");

    let found = inspect(&stage, "agent_files: agents").await.unwrap();

    assert_eq!(found.agents[0].1, ["file_read", "web_fetch", "bash"]);
    assert_eq!(
        found.notices,
        [
            "agents/a.md: tools that the team does not have: `TodoWrite`, `mcp__docs__find`",
            "agents/a.md: WebFetch is `web_fetch`, which reaches public addresses",
            "agents/a.md: `bash` runs only `git *`",
            "agents/a.md: ignored keys: `color`",
            "agents/b.md: the model `GPT-4.1` is not at hand, so it uses the team's",
            "agents/b.md: `effort` cannot be `9`, and is ignored",
            "agents/b.md: tools that the team does not have, which leaves it none: `codebase`, `editFiles`",
            "agents/c.md: the model `fable` is not at hand, so it uses the team's",
            "agents/c.md: muster cannot disallow a part of `bash`, so all of it is left out",
            "agents/c.md: `permissionMode` `acceptEdits` is ignored; gates are set by `approve`",
            "agents/d.md: skipped, since it has no front matter",
            "agents/e.toml: skipped, since it is no .md file",
        ]
    );
}

#[tokio::test]
async fn an_agent_files_model_and_effort_are_used_and_a_named_provider_is_never_replaced() {
    let stage = Stage::doing([]).served();
    stage.write("agents/a.md", "---\nmodel: fable\neffort: High\n---");
    stage.write("typo/a.md", "---\nmodel: olama/private\n---");

    stage
        .job(
            "model: anthropic/m\nagent_files: agents",
            Job::agent("a", "Go"),
        )
        .await;
    let refused = stage.engine().inspect(team("agent_files: typo")).await;

    let seen = stage.last();
    assert_eq!(seen.model, "claude-fable-5-2");
    assert_eq!(seen.body["output_config"]["effort"], "high");
    assert_has(&refused.unwrap_err().to_string(), "names no known provider");
}

#[tokio::test]
async fn another_programs_names_and_denials_grant_nothing_more() {
    for (front, tools, notice) in [
        (
            "tools: [Read/Grep, db/write]",
            "file_read grep",
            "`db/write`",
        ),
        (
            "permission: {bash: deny}",
            "file_read grep glob",
            "only reads",
        ),
        (
            "tools: Grep\ndisallowedTools: run_shell",
            "grep",
            "`run_shell`",
        ),
    ] {
        let stage = Stage::doing([]);
        stage.write("agents/a.md", format!("---\n{front}\n---"));

        let found = inspect(&stage, "agent_files: agents").await.unwrap();

        assert_eq!(found.agents[0].1.join(" "), tools);
        assert_has(&found.notices.concat(), notice);
    }
}

#[tokio::test]
async fn a_pasted_server_that_cannot_be_reached_says_why() {
    let stage = Stage::doing([]);
    let with = |server: &str| format!("agents: {{dev: {{tools: s}}}}\nmcp: {server}");

    let socket = inspect(&stage, &with("{s: {url: 'ws://localhost/'}}")).await;
    let wrapped = inspect(&stage, &with("{servers: {s: {command: x}}}")).await;
    let old = inspect(&stage, &with("{s: {url: 'http://localhost/sse'}}")).await;
    let homeless = team(&with("{s: {command: x, cwd: absent}}"));
    let homeless = stage.engine().run(homeless, Job::agent("dev", "Go")).await;
    let unlimited = Team::from_yaml(&with("{s: {command: x, timeout: 0}}")).unwrap();

    assert_has(&socket.unwrap_err(), "WebSocket");
    assert_has(&wrapped.unwrap_err(), "`mcpServers`");
    assert_has(&old.unwrap().notices.concat(), "old transport");
    assert_has(&homeless.unwrap_err().to_string(), "absent is no folder");
    assert_eq!(json!(unlimited)["mcp"]["s"].get("timeout"), None);
}
