use muster_testkit::{Script, Turn};
use serde_json::{Value, json};

use crate::desk::{Desk, REPOSITORY, assert_has};

#[test]
fn init_writes_valid_teams_and_overwrites_nothing() {
    let desk = Desk::doing([]);

    for template in ["team", "pipeline", "review"] {
        desk.shell(&format!(
            "muster init {template} -t {template}.yaml && muster check -t {template}.yaml"
        ))
        .exits(0);
    }
    desk.write("muster.yaml", "goal: mine");

    desk.muster(&["init"]).exits(2);
    assert_eq!(desk.read("muster.yaml"), "goal: mine");
}

#[test]
fn the_published_schema_is_current() {
    let published = std::fs::read_to_string(format!("{REPOSITORY}/docs/team.schema.json")).unwrap();

    assert!(
        Desk::doing([]).muster(&["schema"]).stdout == published,
        "run `muster schema > docs/team.schema.json`"
    );
}

#[test]
fn completions_work_in_bash() {
    let typed = "source <(muster completions bash); COMP_WORDS=(muster deli); COMP_CWORD=1; _muster muster deli muster; echo $COMPREPLY";

    assert_eq!(Desk::doing([]).shell(typed).stdout, "deliver\n");
}

#[test]
fn a_goal_comes_from_standard_input_and_a_plan_prints_as_mermaid() {
    let desk = Desk::new(Script::turns([
        r#"[{"id": "a\"]", "description": "<b>"}, {"id": "b", "depends_on": ["a\"]"]}]"#,
    ]));

    let chart = desk
        .shell(r"printf '\xef\xbb\xbfFrom a\r\npipe' | muster plan - --mermaid")
        .exits(0)
        .stdout;
    desk.shell("echo Piped | muster run").exits(0);

    assert_eq!(
        chart,
        "flowchart TD\n  t0[\"a#34;#93;<br>#60;b#62;\"]\n  t1[\"b<br>b\"]\n  t0 --> t1\n"
    );
    assert_has(&desk.script.requests()[0].prompt, "Goal: From a\npipe");
    assert_has(&desk.script.requests()[1].prompt, "Goal: Piped");
    assert_has(&desk.muster(&["run"]).exits(2).stderr, "nothing to do");
}

#[test]
fn show_prints_a_tasks_transcript_with_its_checks() {
    let desk = Desk::doing([Turn::bash("echo 4$((1+1))")]);
    desk.write(
        "muster.yaml",
        "tasks: [{id: a/b, agent: developer, description: Count, checks: echo fine}]",
    );
    desk.muster(&["run"]).exits(0);

    let shown = desk.muster(&["show", "--task", "a/b"]).exits(0).stdout;

    [
        "prompt\n  Count",
        "\n  42\n",
        "reply\n  done",
        "check echo fine (passed)\n  fine",
    ]
    .iter()
    .for_each(|part| assert_has(&shown, part));
    assert_has(
        &desk.muster(&["show", "--task", "a"]).exits(2).stderr,
        "a/b",
    );
}

#[test]
fn prune_takes_only_old_runs_that_have_ended() {
    let desk = Desk::doing([Turn::bash("true")]);
    desk.shell("muster agent Ends; muster agent Waits --approve bash");
    let left = |command: &str| {
        let runs = desk
            .shell(&format!("muster {command} >&2 && muster runs --json"))
            .exits(0)
            .json();
        runs.as_array()
            .unwrap()
            .iter()
            .map(|run| run["title"].clone())
            .collect::<Value>()
    };

    assert_eq!(left("prune"), json!(["Waits", "Ends"]));
    assert_eq!(
        left("prune --older-than 0s --dry-run"),
        json!(["Waits", "Ends"])
    );
    assert_eq!(left("prune --older-than 0s"), json!(["Waits"]));
    desk.shell("grep -r Ends ../state").exits(1);
}

#[test]
fn doctor_says_what_works_and_which_setting_mends_the_rest() {
    let desk = Desk::new(Script::new(|seen| match seen.turn {
        _ if seen.model == "old" => Turn::error(400, "unknown field stream_options"),
        _ if seen.has_schema => Turn::error(400, "response_format is not supported"),
        0 if !seen.tools.is_empty() => Turn::call("weather", r#"{"city": "Oslo"}"#),
        _ => "1 2 3 4 5 6 7 8 9 10".into(),
    }));

    let plain = desk.muster(&["doctor"]).exits(0).stdout;
    assert!(
        desk.script.requests().is_empty()
            && plain.contains("OPENAI_API_KEY")
            && !plain.contains("made-up")
    );
    let findings = desk
        .muster(&["doctor", "--model", "openai/new", "--json"])
        .exits(0)
        .json();

    let limited: Vec<&Value> = findings
        .as_array()
        .unwrap()
        .iter()
        .filter(|finding| finding["status"] != "works")
        .collect();
    assert_eq!(
        limited
            .iter()
            .map(|finding| &finding["subject"])
            .collect::<Vec<_>>(),
        ["parallel calls", "a schema"]
    );
    assert_has(limited[1]["remedy"].as_str().unwrap(), "json_schema: false");
    assert_has(
        &desk
            .muster(&["doctor", "--model", "openai/old"])
            .exits(1)
            .stdout,
        "{openai: {stream_options: false}}",
    );
}

#[test]
fn each_command_has_a_man_page_with_its_flags() {
    let desk = Desk::doing([]);

    desk.muster(&["man", "pages"]).exits(0);

    assert_has(&desk.read("pages/muster.1"), r"muster\-run(1)");
    assert_has(&desk.read("pages/muster-run.1"), r"\-\-worktrees");
}
