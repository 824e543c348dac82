//! What agents are told of their surroundings, the project and the work so far.

use muster::{Job, RunStatus};
use muster_testkit::{Script, Turn};
use serde_json::json;

use crate::stage::{ONE_TASK, Stage, assert_has, assert_status, team};

fn read(path: &str) -> Turn {
    Turn::call("file_read", json!({"path": path}))
}

#[tokio::test]
async fn an_agent_is_told_where_it_is_and_that_stays_the_same() {
    let stage = Stage::doing([Turn::bash("git checkout -qb other")]);
    stage.write("app", "old");
    stage.commit_all();
    stage.write("app", "mine");
    let rest =
        "sandbox: {network: false}\nprotect: tests\ntasks: [{id: a}, {id: b, depends_on: a}]";

    stage
        .run(&format!("agents: {{dev: {{tools: bash}}}}\n{rest}"))
        .await;

    let requests = stage.script.requests();
    let folder = stage.shell("pwd -P");
    for fact in [
        &folder,
        "linux",
        "branch main",
        "uncommitted changes in 1 file",
        "cannot use the network",
        "`tests`",
        "Teammates",
        "BLOCKED",
    ] {
        assert_has(&requests[0].system, fact);
    }
    assert!(
        requests
            .iter()
            .all(|seen| seen.system == requests[0].system)
    );
}

#[tokio::test]
async fn notes_come_from_the_root_down_and_a_nested_one_with_the_first_file_beside_it() {
    let stage = Stage::doing([read("db/deep/a"), read("db/deep/b")]);
    for (path, text) in [
        ("AGENTS.md", "<root>"),
        ("CLAUDE.md", "<outranked>"),
        ("app/CLAUDE.md", "<app>"),
        ("app/db/AGENTS.md", "<db>"),
        ("app/db/deep/a", "a"),
        ("app/db/deep/b", "b"),
    ] {
        stage.write(path, text);
    }
    stage.commit_all();
    let engine = stage
        .builder()
        .workspace(stage.path("app"))
        .build()
        .unwrap();

    engine.run(team(ONE_TASK), Job::tasks()).await.unwrap();

    let seen = stage.last();
    let marks: Vec<&str> = seen
        .system
        .lines()
        .filter(|line| line.starts_with('<'))
        .collect();
    assert_eq!(marks, ["<root>", "<app>"]);
    assert_eq!(
        (seen.results[0].ends_with("<db>"), &*seen.results[1]),
        (true, "b")
    );
}

#[tokio::test]
async fn the_coordinator_reads_only_where_the_team_has_file_tools_and_a_large_window() {
    for (yaml, tools) in [
        (
            "agents: {dev: {tools: [bash, file_edit]}}",
            &["file_read", "grep", "glob"][..],
        ),
        ("agents: {dev: }", &[]),
        (
            "{agents: {dev: {tools: file_edit}}, coordinator: {context_tokens: 8000}}",
            &[],
        ),
    ] {
        let stage = Stage::new(Script::turns([r#"[{"id": "a"}]"#]));
        stage.write("src/parser.py", "");

        stage.job(yaml, Job::plan("Go")).await;

        let seen = stage.last();
        assert_eq!(seen.tools, tools);
        assert_eq!(
            seen.prompt.contains("src/parser.py"),
            yaml.contains("file_edit")
        );
        assert_eq!(
            seen.prompt.contains("Tools: bash, file_edit"),
            !tools.is_empty()
        );
    }
}

#[tokio::test]
async fn a_reviewer_gets_the_runs_diff_without_the_users_own_and_each_result_once() {
    let stage = Stage::new(Script::new(|seen| match seen.turn {
        0 if seen.prompt.starts_with("build") => {
            Turn::bash("echo agent >> app; echo new > added; rm gone")
        }
        _ => "<report>".into(),
    }));
    stage.write("app", "old\n");
    stage.write("gone", "");
    stage.commit_all();
    stage.write("app", "old\nmine\n");
    let before = stage.shell("cksum .git/index; git branch --all; git stash list");

    let report = stage.run("tasks: [{id: build, agent: developer}, {id: review, agent: reviewer, depends_on: build}]").await;

    let seen = stage.last();
    assert_has(&seen.prompt, " mine\n+agent");
    assert_eq!(
        (
            report.files_changed,
            seen.prompt.matches("<report>").count()
        ),
        (Some(3), 1)
    );
    assert!(seen.tools.contains(&"bash".to_owned()));
    assert_eq!(
        stage.shell("cksum .git/index; git branch --all; git stash list"),
        before
    );
}

#[tokio::test]
async fn looking_at_the_changes_runs_nothing_that_an_agent_planted() {
    let plant = "for key in filter.x.clean diff.x.textconv diff.external core.fsmonitor; do
        git config $key 'touch ../escaped; cat'; done; echo '* filter=x diff=x' > .gitattributes; echo new > app";
    let stage = Stage::doing([Turn::bash(plant)]);
    stage.write("app", "old\n");
    stage.commit_all();

    let report = stage.job(ONE_TASK, Job::goal("Go")).await;

    assert_status(&report, RunStatus::Done);
    assert_has(&stage.last().prompt, "+new");
    assert!(!stage.path("../escaped").exists());
}

#[tokio::test]
async fn a_small_coordinator_hears_of_failure_only_where_there_was_one() {
    for (check, has_failed) in [("true", false), ("false", true)] {
        let stage = Stage::new(Script::turns(["done"]));
        let yaml = format!(
            "{{agents: {{dev: }}, coordinator: {{context_tokens: 8000}}, tasks: [{{id: a}}], checks: '{check}'}}"
        );

        stage.job(&yaml, Job::goal("Go")).await;

        let asked = stage.asked("Write the final answer").remove(0).prompt;
        assert_eq!(asked.contains("failed"), has_failed, "{asked}");
    }
}
