//! The examples, and every team file in the docs.

use std::path::{Path, PathBuf};

use muster_testkit::{Script, Turn};

use crate::desk::{Desk, MUSTER, REPOSITORY, Ran, assert_has, until};

fn files_in(folder: &str, extension: &str) -> Vec<PathBuf> {
    let paths = Path::new(REPOSITORY)
        .join(folder)
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .filter(|path| path.extension().is_some_and(|found| found == extension))
        .collect()
}

/// `cargo test` builds it.
fn example(name: &str) -> PathBuf {
    Path::new(MUSTER).with_file_name("examples").join(name)
}

#[test]
fn every_team_file_in_the_docs_is_valid() {
    let mut desk = Desk::doing([]);
    desk.variables.extend(
        ["LAB_KEY", "DOCS_TOKEN", "AWS_BEARER_TOKEN_BEDROCK"]
            .map(|name| (name, "made-up".to_owned())),
    );
    desk.write(".claude/agents/helper.md", "---\nname: helper\n---\nHelp.");
    let pages = [files_in("docs", "md"), files_in("", "md")].concat();
    let text: String = pages
        .iter()
        .map(|page| std::fs::read_to_string(page).unwrap())
        .collect();
    let blocks: Vec<&str> = text
        .split("```yaml\n")
        .skip(1)
        .filter_map(|rest| rest.split("```").next())
        .collect();

    assert!(blocks.len() > 3);
    for block in blocks {
        desk.write("team.yaml", block);
        let checked = desk.muster(&["check", "-t", "team.yaml"]);
        assert_eq!(checked.code, Some(0), "{block}\n{}", checked.stderr);
    }
}

#[test]
#[ignore = "needs Python"]
fn the_example_teams_run_to_the_end() {
    let test = "import unittest\nclass T(unittest.TestCase):\n    def test(self): pass";
    let desk = Desk::new(Script::new(move |seen| {
        match (seen.turn, seen.tools.iter().any(|tool| tool == "bash")) {
            _ if seen.prompt.starts_with("Plan the goal") => {
                r#"[{"id": "build", "agent": "developer"}]"#.into()
            }
            _ if seen.prompt.contains("fits this schema") => {
                r#"{"approved": true, "faults": []}"#.into()
            }
            (0, true) => Turn::bash(format!("echo '{test}' > test_it.py")),
            _ => "done".into(),
        }
    }));
    let teams = files_in("examples", "yaml");

    assert!(teams.len() >= 2);
    for team in teams {
        desk.muster(&["run", "-t", team.to_str().unwrap()]).exits(0);
    }
}

#[test]
fn the_one_agent_example_answers() {
    let desk = Desk::doing([]);

    assert_eq!(
        Ran::from(desk.program(example("one_agent"), &[]).output().unwrap())
            .exits(0)
            .stdout,
        "done\n"
    );
}

#[test]
fn the_custom_flow_example_survives_a_kill() {
    let desk = Desk::new(Script::in_order([
        "One\nTwo".into(),
        "first".into(),
        Turn::text("lost").after(std::time::Duration::from_secs(600)),
        "second".into(),
    ]));
    let mut child = desk
        .program(example("custom_flow"), &["bees"])
        .spawn()
        .unwrap();
    until(|| desk.script.requests().len() == 3);
    child.kill().and_then(|()| child.wait()).unwrap();

    let resumed = Ran::from(desk.program(example("custom_flow"), &[]).output().unwrap()).exits(0);

    assert_has(&resumed.stdout, "first\n\nsecond");
    assert_eq!(desk.script.requests().len(), 4);
}
