//! The command's flags, the fields of its JSON and the dashboard's routes, one to a line. No released line may go.

use std::collections::BTreeSet;
use std::path::Path;

use muster_testkit::Script;
use serde_json::Value;

use super::FIXTURES;
use super::fixture::all_that_is_shown;
use super::scenarios::{SCENARIOS, Scenario, reply};
use crate::dashboard::Served;
use crate::desk::{Desk, until};

#[derive(Default)]
struct Listing(BTreeSet<String>);

impl Listing {
    /// Adds the path and the type of everything in `value`.
    fn add_json(&mut self, path: &str, value: &Value) {
        let kind = match value {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(_) => "number",
            Value::String(_) => "string",
            Value::Array(items) => {
                for item in items {
                    let tag = item["type"].as_str().unwrap_or_default();
                    self.add_json(&format!("{path}[{tag}]"), item);
                }
                "array"
            }
            Value::Object(fields) => {
                let is_a_map = path.rsplit('.').nth(1) == Some("costs");
                for (name, field) in fields {
                    let name = if is_a_map { "*" } else { name };
                    self.add_json(&format!("{path}.{name}"), field);
                }
                return;
            }
        };
        self.0.insert(format!("{path} {kind}"));
    }

    /// Adds a command's arguments and flags, and those of the commands under it.
    fn add_command(&mut self, desk: &Desk, command: &str) {
        self.0.insert(command.to_owned());
        let help = desk.shell(&format!("{command} -h")).exits(0).stdout;
        let mut heading = "";
        let mut arguments = 0;
        for line in help.lines() {
            if !line.starts_with(' ') {
                heading = line;
                continue;
            }
            let usage = line.trim_start().split("  ").next().unwrap();
            if usage.starts_with('-') {
                let value = if usage.contains('<') { " VALUE" } else { "" };
                for flag in usage.split([' ', ',']).filter(|word| word.starts_with('-')) {
                    let flag = flag.trim_end_matches('.');
                    self.0.insert(format!("{command} {flag}{value}"));
                }
            } else if heading == "Arguments:" {
                arguments += 1;
                self.0.insert(format!("{command} ARGUMENT-{arguments}"));
            } else if (heading == "Commands:" || command == "muster") && usage != "help" {
                self.add_command(desk, &format!("{command} {usage}"));
            }
        }
    }

    /// Asks the dashboard for a route, with `run` as its `{id}`, and adds the answer.
    fn add_route(&mut self, served: &Served, route: &str, run: &str, options: &[&str]) {
        let answer = served.json(&route.replace("{id}", run), options);
        self.add_json(&format!("GET {route} "), &answer);
    }

    /// Fails if a line of the committed listing is missing. `scripts/record-release` has this one kept.
    fn assert_covers(&self, file: &str) {
        let released = std::fs::read_to_string(Path::new(FIXTURES).join(file)).unwrap();
        let gone: Vec<&str> = released
            .lines()
            .filter(|line| !self.0.contains(*line))
            .collect();
        assert!(gone.is_empty(), "gone from {file}:\n{}", gone.join("\n"));

        if let Some(folder) = std::env::var_os("MUSTER_TEST_RECORD_INTO") {
            let text: String = self.0.iter().map(|line| format!("{line}\n")).collect();
            std::fs::write(Path::new(&folder).join(file), text).unwrap();
        }
    }
}

/// Starts a scenario's run, and gives its id.
fn started(desk: &Desk, name: &str) -> String {
    let scenario = scenario(name);
    scenario.start(desk);
    let report = scenario.shell(desk, "muster show --json").json();
    report["run"].as_str().unwrap().to_owned()
}

fn scenario(name: &str) -> &'static Scenario {
    SCENARIOS.iter().find(|known| known.name == name).unwrap()
}

#[test]
fn released_commands_and_flags_stay() {
    let mut listing = Listing::default();

    listing.add_command(&Desk::doing([]), "muster");

    listing.assert_covers("flags.txt");
}

#[test]
#[ignore = "needs curl"]
fn released_json_fields_stay() {
    let desk = Desk::new(Script::new(reply));
    let mut listing = Listing::default();

    for scenario in SCENARIOS {
        scenario.start(&desk);
        for (command, output) in all_that_is_shown(&desk, scenario) {
            let name = if command.contains("--task") {
                "transcript"
            } else {
                command.split(' ').next().unwrap()
            };
            listing.add_json(&format!("{name} "), &output);
        }
        let checked = scenario.shell(&desk, "muster check --json").exits(0);
        listing.add_json("check ", &checked.json());
    }
    for name in ["done", "failed", "tool-gate", "budget-gate"] {
        let report = scenario(name).shell(&desk, "muster resume --json");
        listing.add_json("report ", &report.json());
    }
    let live = scenario("memory")
        .shell(&desk, "muster run --events")
        .exits(0);
    listing.add_json("events ", &live.json_lines().into());
    listing.add_json("doctor ", &desk.muster(&["doctor", "--json"]).json());

    listing.assert_covers("json.txt");
}

#[test]
#[ignore = "needs curl"]
fn released_routes_and_their_fields_stay() {
    let desk = Desk::new(Script::new(reply));
    let names = [
        "done",
        "failed",
        "delivery-gate",
        "mail",
        "plan-gate",
        "budget-gate",
        "tool-gate",
    ];
    let [done, failed, delivery, mail, plan, budget, tool] = names.map(|name| started(&desk, name));
    desk.write("muster.yaml", desk.read("plan-gate/muster.yaml"));
    let served = Served::start(&desk);
    let mut listing = Listing::default();

    listing.add_route(&served, "/api/runs", "", &[]);
    for run in [&done, &failed, &budget] {
        listing.add_route(&served, "/api/runs/{id}", run, &[]);
    }
    listing.add_route(&served, "/api/runs/{id}/papers", &delivery, &[]);
    listing.add_route(&served, "/api/runs/{id}/blackboard", &mail, &[]);

    let (_, stream) = served.ask(&format!("/api/runs/{done}/events"), &[]);
    let events: Vec<Value> = stream
        .lines()
        .filter_map(|line| line.strip_prefix("data:"))
        .map(|data| serde_json::from_str(data).unwrap())
        .collect();
    for conversation in events
        .iter()
        .filter_map(|event| event["conversation"].as_str())
    {
        let query = [
            "-G",
            "--data-urlencode",
            &format!("conversation={conversation}"),
        ];
        listing.add_route(&served, "/api/runs/{id}/transcript", &done, &query);
    }
    listing.add_json("GET /api/runs/{id}/events ", &events.into());

    // The rest of an action's answer depends on how far the run has come.
    let mut act = |route: &str, run: &str, body: &str| {
        let answer = served.json(&route.replace("{id}", run), &["-d", body]);
        for name in ["run", "status"] {
            listing.add_json(&format!("POST {route} .{name}"), &answer[name]);
        }
    };
    let start = r#"{"goal": "Go", "approve": ["plan"], "max_tokens": 90000, "max_cost": null}"#;
    let resume = r#"{"retry_failed": true, "max_tokens": 90000, "max_cost": null}"#;
    act("/api/runs", "", start);
    act("/api/runs/{id}/resume", &failed, resume);
    act("/api/runs/{id}/approve", &tool, r#"{"gate": null}"#);
    act("/api/runs/{id}/reject", &plan, "{}");
    act("/api/runs/{id}/answer", &budget, r#"{"message": "90000"}"#);
    act("/api/runs/{id}/cancel", &mail, "{}");

    let status = |run: &str| served.json(&format!("/api/runs/{run}"), &[])["status"].clone();
    until(|| status(&tool) == "done" && status(&budget) == "done");
    until(|| status(&plan) == "cancelled" && status(&mail) == "cancelled");
    assert_eq!(served.ask("/", &[]).0, 200);
    assert!(served.json("/api/openapi.json", &[])["paths"].is_object());
    listing.assert_covers("routes.txt");
}
