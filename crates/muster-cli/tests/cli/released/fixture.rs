//! A fixture is a folder: a store with a run of each scenario, their workspaces, and what its build showed of them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use muster_testkit::Script;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::FIXTURES;
use super::scenarios::{SCENARIOS, Scenario, reply};
use super::workspace::Workspace;
use crate::desk::{Desk, assert_has};

/// Stands for the folder that holds the workspaces, the home folder and the state.
const ROOT: &str = "{ROOT}";

pub trait Store {
    /// The name of its fixture's folder.
    const NAME: &str;
    /// Gives the desk an empty store.
    fn attach(desk: &mut Desk);
    fn format(desk: &Desk) -> u32;
    /// SQL that makes the store again, with its format's version.
    fn dump(desk: &Desk) -> String;
    /// Runs the desk's `store.sql`.
    fn load(desk: &Desk);
}

#[derive(Serialize, Deserialize)]
struct Recorded {
    workspace: Workspace,
    /// By the command that printed it.
    shown: BTreeMap<String, Value>,
}

/// Every released format's fixture of this store.
pub fn released<S: Store>() -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for entry in Path::new(FIXTURES).read_dir().unwrap() {
        let entry = entry.unwrap();
        if entry.file_name().to_string_lossy().starts_with("format-") {
            folders.push(entry.path().join(S::NAME));
        }
    }
    assert!(!folders.is_empty());
    folders
}

pub fn opens_whole<S: Store>(folder: &Path) {
    let (desk, runs) = restore::<S>(folder);

    for (scenario, recorded) in runs {
        for (command, released) in &recorded.shown {
            let place = format!("{}, {}: {command}: ", folder.display(), scenario.name);
            assert_keeps(released, &printed(&desk, scenario, command), &place);
        }
    }
    assert!(desk.script.requests().is_empty());
}

pub fn goes_on<S: Store>(folder: &Path) {
    let (desk, runs) = restore::<S>(folder);

    for (scenario, recorded) in runs {
        println!("{}, {}", folder.display(), scenario.name);
        let earlier_requests = desk.script.requests().len();

        scenario.shell(&desk, scenario.go_on).exits(0);

        let requests = desk.script.requests().split_off(earlier_requests);
        let calls: Vec<String> = requests
            .iter()
            .map(|seen| format!("{} {}", seen.model, seen.turn))
            .collect();
        assert_eq!(calls, scenario.calls);
        let sent: String = requests.iter().map(|seen| seen.body.to_string()).collect();
        for text in scenario.heard {
            assert_has(&sent, text);
        }
        let log = desk.read(&format!("{}/log", scenario.name));
        assert_eq!(Vec::from_iter(log.lines()).join(" "), scenario.log);

        let stored = recorded.shown["events"].as_array().unwrap();
        let run = stored[0]["run"].as_str().unwrap();
        let events = printed(&desk, scenario, &format!("events {run}"));
        let earlier_events = &events.as_array().unwrap()[..stored.len()];
        assert_keeps(&json!(stored), &json!(earlier_events), "events");
    }
}

/// Records the binary under test, and tries the result. `scripts/record-release` has it kept.
pub fn record_and_try<S: Store>() {
    let mut desk = Desk::new(Script::new(reply));
    S::attach(&mut desk);
    for scenario in SCENARIOS {
        scenario.start(&desk);
    }
    let scratch = TempDir::new().unwrap();
    let kept = std::env::var_os("MUSTER_TEST_RECORD_INTO").map(PathBuf::from);
    let folder = kept
        .unwrap_or_else(|| scratch.path().to_owned())
        .join(format!("format-{}", S::format(&desk)))
        .join(S::NAME);

    std::fs::create_dir_all(&folder).unwrap();
    let write = |name: &str, text: String| {
        std::fs::write(folder.join(name), text.replace(&root_of(&desk), ROOT)).unwrap();
    };
    write("store.sql", S::dump(&desk));
    for scenario in SCENARIOS {
        let recorded = Recorded {
            workspace: Workspace::read(&desk, scenario),
            shown: all_that_is_shown(&desk, scenario),
        };
        write(
            &format!("{}.json", scenario.name),
            format!("{}\n", json!(recorded)),
        );
    }

    opens_whole::<S>(&folder);
    goes_on::<S>(&folder);
}

pub fn all_that_is_shown(desk: &Desk, scenario: &Scenario) -> BTreeMap<String, Value> {
    let mut commands = BTreeSet::from(["show --json", "events", "memory --json"].map(String::from));
    // The list has the runs of every workspace, so once is enough.
    if scenario.name == SCENARIOS[0].name {
        commands.insert("runs --json".to_owned());
    }
    for event in printed(desk, scenario, "events").as_array().unwrap() {
        if event["type"] == "agent" {
            commands.insert(format!("show --json --task {}", event["task"]));
        }
    }
    let mut shown = BTreeMap::new();
    for command in commands {
        let output = printed(desk, scenario, &command);
        shown.insert(command, output);
    }
    shown
}

fn printed(desk: &Desk, scenario: &Scenario, command: &str) -> Value {
    let ran = scenario.shell(desk, &format!("muster {command}")).exits(0);
    if command.starts_with("events") {
        ran.json_lines().into()
    } else {
        ran.json()
    }
}

fn root_of(desk: &Desk) -> String {
    let root = desk.path("..").canonicalize().unwrap();
    root.to_str().unwrap().to_owned()
}

fn restore<S: Store>(folder: &Path) -> (Desk, Vec<(&'static Scenario, Recorded)>) {
    let mut desk = Desk::new(Script::new(reply));
    S::attach(&mut desk);
    desk.write("store.sql", read(&desk, &folder.join("store.sql")));
    S::load(&desk);

    // By the files, since an older release has not recorded a scenario that was added later.
    let mut runs = Vec::new();
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|ending| ending == "json") {
            let name = path.file_stem().unwrap();
            let scenario = SCENARIOS.iter().find(|known| known.name == name).unwrap();
            let recorded: Recorded = serde_json::from_str(&read(&desk, &path)).unwrap();
            recorded.workspace.restore(&desk, scenario);
            runs.push((scenario, recorded));
        }
    }
    assert!(!runs.is_empty());
    runs.sort_by_key(|(scenario, _)| scenario.name);
    (desk, runs)
}

fn read(desk: &Desk, file: &Path) -> String {
    let text = std::fs::read_to_string(file).unwrap();
    text.replace(ROOT, &root_of(desk))
}

/// Equal, but for fields that were added.
fn assert_keeps(released: &Value, now: &Value, place: &str) {
    match (released, now) {
        (Value::Object(released), Value::Object(now)) => {
            for (name, value) in released {
                assert!(now.contains_key(name), "{place}.{name} is gone");
                assert_keeps(value, &now[name], &format!("{place}.{name}"));
            }
        }
        (Value::Array(released), Value::Array(now)) if released.len() == now.len() => {
            for (index, value) in released.iter().enumerate() {
                assert_keeps(value, &now[index], &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(now, released, "{place}"),
    }
}
