//! The states in which a release leaves its runs, and what must happen when each run goes on.
//!
//! Every agent has a model of its own name, so that the script does not depend on how prompts are worded.

use muster_testkit::{Seen, Turn};
use serde_json::json;

use crate::desk::{Desk, OUTSIDE_AGENT, Ran, binary};

pub struct Scenario {
    /// Also its workspace's folder.
    pub name: &'static str,
    team: &'static str,
    /// Shell commands that leave the run in its state.
    start: &'static str,
    /// The run's status then, and the kinds of its open gates.
    pub state: &'static str,
    /// Shell commands that take it to its end.
    pub go_on: &'static str,
    /// The model calls that this takes, as `model turn`.
    pub calls: &'static [&'static str],
    /// Stored text that those calls must carry.
    pub heard: &'static [&'static str],
    /// Commands append to `log`. This is all of it at the end.
    pub log: &'static str,
}

const ONE_WORKER: &str = "
agents: {first: {model: openai/first, tools: [bash, file_write]}}
tasks: [{id: work}]";

const SLEEPER: &str = "
agents: {sleeper: {model: anthropic/sleeper, tools: bash}}
tasks: [{id: work}]";

const PLANNED: &str = "
goal: Count the herd
coordinator: {model: anthropic/coordinator}
agents: {first: {model: openai/first, tools: [bash, file_write]}}
approve: plan";

const DELIVERY: &str = "
agents:
  planner: {model: openai/planner, tools: []}
  reviewer: {model: openai/reviewer, tools: []}
  executor: {model: anthropic/executor, tools: bash}
  verifier: {model: openai/verifier, tools: []}";

/// For the scenarios to call.
const FUNCTIONS: &str = r#"
kill_in_a_command() {
    "$MUSTER" run &
    until [ -f started ]; do kill -0 $! || return; sleep 0.02; done
    kill -9 $!
    wait
}
commit_all() {
    git init -q -b main
    git add .
    git -c user.name=test -c user.email=test@localhost commit -qm start
}
install_agent() {
    cp "$OUTSIDE_AGENT" ..
}
deliver() {
    echo wrong > value
    commit_all
    muster deliver 'Mend the value' --check 'grep right value' "$@"
}
"#;

pub const SCENARIOS: &[Scenario] = &[
    Scenario {
        name: "done",
        team: r#"
goal: Count the herd
coordinator: {model: anthropic/coordinator}
agents:
  first: {model: openai/first, tools: [bash, file_write]}
  counter: {model: ollama/counter, output_schema: {type: object}}
tasks:
- {id: work, agent: first, checks: test -f first.txt}
- {id: count, agent: counter, depends_on: work}"#,
        start: "muster run",
        state: "done",
        go_on: "muster resume",
        calls: &[],
        heard: &[],
        log: "first",
    },
    Scenario {
        name: "failed",
        team: "
agents:
  first: {model: openai/first, tools: [bash, file_write]}
  talker: {model: anthropic/talker}
tasks:
- {id: work, agent: first}
- {id: fail, agent: talker, depends_on: work, checks: test -f mended, retries: 1, retry_delay: 1ms}
- {id: blocked, agent: talker, depends_on: fail}",
        start: "muster run",
        state: "failed",
        go_on: "touch mended; muster resume --retry-failed",
        calls: &["talker 0", "talker 0"],
        heard: &["first is done"],
        log: "first",
    },
    Scenario {
        name: "worktrees",
        team: "
worktrees: true
checks: test -f first.txt
agents:
  first: {model: openai/first, tools: [bash, file_write]}
  executor: {model: anthropic/executor, tools: bash}
tasks:
- {id: work, agent: first}
- {id: unlanded, agent: executor, depends_on: work, checks: test $(grep -c executor log) = 2}",
        start: "commit_all; muster run",
        state: "failed",
        go_on: "muster resume --retry-failed && muster merge",
        calls: &["executor 0", "executor 1"],
        heard: &["first is done"],
        log: "first executor executor",
    },
    Scenario {
        name: "killed",
        team: SLEEPER,
        start: "kill_in_a_command",
        state: "interrupted",
        go_on: "muster resume",
        calls: &["sleeper 2"],
        heard: &["sleeper-signature-0", "sleeper-signature-1", "unknown"],
        log: "before cut",
    },
    Scenario {
        name: "compacted",
        team: "
agents: {forgetter: {model: anthropic/forgetter, tools: [bash, file_write], context_tokens: 8000}}
tasks: [{id: work}]
approve: file_write",
        start: "muster run",
        state: "paused tool",
        go_on: "muster approve",
        calls: &["forgetter 1"],
        heard: &["the gist"],
        log: "0 1",
    },
    Scenario {
        name: "plan-gate",
        team: PLANNED,
        start: "muster run",
        state: "paused plan",
        go_on: "muster approve",
        calls: &["first 0", "first 1", "first 2", "coordinator 0"],
        heard: &["Count the walruses"],
        log: "first",
    },
    Scenario {
        name: "cancelled",
        team: PLANNED,
        start: "muster run; muster reject",
        state: "cancelled",
        go_on: "muster resume; test $? = 1",
        calls: &[],
        heard: &[],
        log: "",
    },
    Scenario {
        name: "tool-gate",
        team: ONE_WORKER,
        start: "muster run --approve file_write",
        state: "paused tool",
        go_on: "muster approve && grep first first.txt",
        calls: &["first 2"],
        heard: &["first-signature-0", "first-signature-1"],
        log: "first",
    },
    Scenario {
        name: "budget-gate",
        team: "
agents: {spender: {model: ollama/spender, tools: bash, max_output_tokens: 8000}}
tasks: [{id: work}]
prices: {ollama/spender: {input: 1, output: 2}}",
        start: "muster run --max-tokens 100 --max-cost 1; muster resume --max-tokens 7000",
        state: "paused budget",
        go_on: "muster answer -m 100000",
        calls: &["spender 1"],
        heard: &["spender-signature-0"],
        log: "spender",
    },
    Scenario {
        name: "provider-gate",
        team: ONE_WORKER,
        start: "OPENAI_API_KEY=made-up-revoked-key muster run",
        state: "paused provider",
        go_on: "muster resume",
        calls: &["first 0", "first 1", "first 2"],
        heard: &[],
        log: "first",
    },
    Scenario {
        name: "unknown-outcome-gate",
        team: SLEEPER,
        start: "echo 'on_unknown: ask' >> muster.yaml; kill_in_a_command; muster resume",
        state: "paused unknown_outcome",
        go_on: "muster reject -m 'It had ended'",
        calls: &["sleeper 2"],
        heard: &["It had ended"],
        log: "before cut",
    },
    Scenario {
        name: "debate-round-gate",
        team: "
agents:
  pro: {model: openai/pro}
  con: {model: openai/con}
  judge: {model: openai/judge}",
        start: "muster debate Tabs --rounds 2 --approve rounds",
        state: "paused round",
        go_on: "muster approve",
        calls: &["pro 0", "con 0", "judge 0"],
        heard: &[],
        log: "",
    },
    Scenario {
        name: "roleplay-plan-gate",
        team: "
agents:
  planner: {model: openai/author}
  executor: {model: openai/actor}
  critic: {model: openai/critic}",
        start: "muster roleplay Rehearse --approve plan; muster reject -m Shorter",
        state: "paused plan",
        go_on: "muster approve",
        calls: &["actor 0", "critic 0"],
        heard: &["author is done"],
        log: "",
    },
    Scenario {
        name: "deliver-plan-gate",
        team: DELIVERY,
        start: "deliver",
        state: "paused plan",
        go_on: "muster approve; muster approve && git merge muster/mend-the-value && grep right value",
        calls: &["executor 0", "executor 1", "verifier 0", "planner 0"],
        heard: &["Write the right value"],
        log: "executor",
    },
    Scenario {
        name: "delivery-gate",
        team: DELIVERY,
        start: "deliver; muster approve",
        state: "paused delivery",
        go_on: "muster approve && git merge muster/mend-the-value && grep right value",
        calls: &[],
        heard: &[],
        log: "executor",
    },
    Scenario {
        name: "mail",
        team: "
shared_memory: true
agents:
  sender: {model: anthropic/sender, tools: [send_message, ask_agent]}
  expert: {model: anthropic/expert}
  first: {model: openai/first, tools: [bash, file_write]}
  reader: {model: anthropic/reader}
tasks:
- {id: send, agent: sender}
- {id: work, agent: first, depends_on: send}
- {id: read, agent: reader, depends_on: work}
approve: file_write",
        start: "muster run",
        state: "paused tool",
        go_on: "muster approve",
        calls: &["first 2", "reader 0"],
        heard: &["A letter read", "A letter unread", "A note on the board"],
        log: "first",
    },
    Scenario {
        name: "told",
        team: "
agents: {asker: {model: anthropic/asker, tools: ask_user}}
tasks: [{id: work}]",
        start: "muster run; muster tell -m 'Count the calves too'",
        state: "paused question",
        go_on: "muster answer -m 'The north beach'",
        calls: &["asker 1"],
        heard: &["Count the calves too", "The north beach"],
        log: "",
    },
    Scenario {
        name: "rerun",
        team: "
agents:
  first: {model: openai/first, tools: [bash, file_write]}
  executor: {model: anthropic/executor, tools: bash}
tasks:
- {id: work, agent: first}
- {id: again, agent: executor, depends_on: work}",
        start: "muster run; muster rerun --task again --approve bash",
        state: "paused tool",
        go_on: "muster approve && muster rerun",
        calls: &["executor 1"],
        heard: &["first is done"],
        log: "first executor executor",
    },
    Scenario {
        name: "followup",
        team: ONE_WORKER,
        start: "muster agent -a first 'Count the herd'; muster followup -m 'And the calves' --max-tokens 10",
        state: "paused budget",
        go_on: "muster answer -m 100000",
        calls: &["first 3"],
        heard: &["Count the herd", "And the calves"],
        log: "first",
    },
    Scenario {
        name: "outside-agent",
        // A fixture does not have the agent's home, where it would keep its session.
        team: "
agents:
  coder: {model: openai/coder, acp: {command: python3, args: [../outside-agent.py, --forgetful]}}
tasks: [{id: work}]
approve: bash",
        start: "install_agent; muster run; muster approve",
        state: "paused tool",
        go_on: "install_agent; muster approve",
        calls: &["coder 0", "coder 1"],
        heard: &["echo two"],
        log: "one two",
    },
    Scenario {
        name: "memory",
        team: "
agents: {keeper: {model: anthropic/keeper, memory: true}}
tasks: [{id: count, description: Count the walruses}]",
        start: "muster run",
        state: "done",
        go_on: "muster run",
        calls: &["keeper 0"],
        heard: &["keeper is done"],
        log: "",
    },
];

impl Scenario {
    pub fn start(&self, desk: &Desk) {
        let team = format!("model: openai/unused{}\n", self.team);
        desk.write(&format!("{}/muster.yaml", self.name), team);

        let started = self.shell(desk, self.start);

        let report = self.shell(desk, "muster show --json");
        assert_eq!(report.code, Some(0), "{}: {started:?}", self.name);
        let report = report.json();
        let mut state = vec![report["status"].as_str().unwrap()];
        for gate in report["gates"].as_array().unwrap() {
            state.push(gate["kind"].as_str().unwrap());
        }
        assert_eq!(state.join(" "), self.state, "{}: {started:?}", self.name);
    }

    /// Runs commands in its workspace.
    pub fn shell(&self, desk: &Desk, commands: &str) -> Ran {
        desk.shell(&format!(
            "MUSTER='{}' OUTSIDE_AGENT='{OUTSIDE_AGENT}'{FUNCTIONS}cd {} || exit; {commands}",
            binary(),
            self.name
        ))
    }
}

pub fn reply(seen: &Seen) -> Turn {
    let key = seen.headers.get("authorization");
    if key.is_some_and(|key| key.contains("revoked")) {
        return Turn::error(401, "invalid_api_key");
    }
    let model = seen.model.as_str();
    let write_a_file = Turn::call(
        "file_write",
        json!({"path": format!("{model}.txt"), "content": model}),
    );
    let is_compacted = seen.prompt.contains("the gist");
    let turn = match (model, seen.turn) {
        ("first", 0) => Turn::bash("echo first >> log"),
        ("first", 1) => write_a_file,
        ("first", _) => "RISK: the herd moves\nfirst is done".into(),
        ("asker", 0) => Turn::call("ask_user", json!({"question": "Which beach?"})),
        ("coder", 0) if seen.prompt.contains("echo two") => "run echo two | tee -a log".into(),
        ("coder", 0) => "run echo one | tee -a log".into(),
        ("coder", 1) if !seen.prompt.contains("[two]") => "run echo two | tee -a log".into(),
        ("counter", _) => r#"{"walruses": 7}"#.into(),
        ("coordinator", _) if !seen.prompt.contains("first is done") => {
            r#"[{"id": "work", "description": "Count the walruses", "agent": "first"}]"#.into()
        }
        ("sleeper", 0) => Turn::bash("echo before >> log"),
        ("sleeper", 1) => {
            Turn::bash("echo cut >> log; [ -f started ] || { touch started; sleep 600; }")
        }
        // Only the request for a summary has no tools.
        ("forgetter", _) if seen.tools.is_empty() => "the gist".into(),
        ("forgetter", 0) if is_compacted => write_a_file,
        ("forgetter", 0) => Turn::bash("echo 0 >> log"),
        ("forgetter", 1) if !is_compacted => Turn::bash("echo 1 >> log").output_tokens(6000),
        ("spender", 0) => Turn::bash("echo spender >> log").output_tokens(seen.max_output_tokens),
        ("planner", _) if seen.prompt.contains("FINAL_ACCEPT") => "Good.\nFINAL_ACCEPT".into(),
        ("planner", _) => "Write the right value.\nPLAN_READY".into(),
        ("reviewer", _) => "Sound.\nAPPROVED".into(),
        ("executor", 0) => Turn::bash("echo right > value; echo executor >> log"),
        ("executor", _) => "Written.\nEXECUTION_DONE".into(),
        ("verifier", _) => "It is right.\nPASS".into(),
        ("sender", 0) => Turn::call(
            "send_message",
            json!({"to": "first", "content": "A letter read"}),
        )
        .and_call(
            "send_message",
            json!({"to": "reader", "content": "A letter unread"}),
        )
        .and_call(
            "memory_write",
            json!({"key": "k", "value": "A note on the board"}),
        )
        .and_call(
            "ask_agent",
            json!({"agent": "expert", "question": "How many?"}),
        ),
        _ => Turn::text(format!("{model} is done")),
    };
    turn.signed(format!("{model}-signature-{}", seen.turn))
}
