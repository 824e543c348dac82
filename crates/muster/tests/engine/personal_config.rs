//! A person's own `config.yaml`.

use muster::{Engine, Job, RunStatus, Team};
use muster_testkit::{Script, Turn};

use crate::stage::{ONE_TASK, Stage, assert_has, assert_status, team};

const FILE: &str = "../home/.config/muster/config.yaml";

fn reading_it(stage: &Stage) -> Engine {
    stage.builder().personal_config().build().unwrap()
}

async fn settings(stage: &Stage) -> Vec<String> {
    let engine = reading_it(stage);
    let inspection = engine
        .inspect(engine.load_team(None).unwrap())
        .await
        .unwrap();
    let home = stage.environment.get("HOME").unwrap();
    let lines = inspection.settings.iter().map(ToString::to_string);
    lines.map(|line| line.replace(home, "~")).collect()
}

#[tokio::test]
async fn it_fills_only_what_the_team_leaves_unset_and_each_setting_names_its_file() {
    let stage = Stage::doing([]);
    stage.write(
        FILE,
        "model: test/model\nlimits: {tokens: 50000, agents: 2}\nallow: ls",
    );
    stage.write("muster.yaml", "limits: {tokens: 90000}\nallow: pwd");

    assert_eq!(
        settings(&stage).await,
        [
            "model: test/model, from ~/.config/muster/config.yaml",
            "limits.agents: 2, from ~/.config/muster/config.yaml",
            "limits.tokens: 90000, from muster.yaml",
            "allow: pwd, from muster.yaml",
            "allow: ls, from ~/.config/muster/config.yaml",
        ]
    );
}

#[tokio::test]
async fn the_models_variable_comes_before_it() {
    let stage = Stage::doing([]).with("MUSTER_MODEL", "test/model");
    stage.write(FILE, "model: openai/other");

    assert_eq!(
        settings(&stage).await,
        ["model: test/model, from MUSTER_MODEL"]
    );
}

#[tokio::test]
async fn the_library_reads_it_only_when_asked() {
    let stage = Stage::doing([]);
    stage.write(FILE, "limits: {tokens: 10}");

    let unasked = stage.run(ONE_TASK).await;
    let asked = reading_it(&stage)
        .run(team(ONE_TASK), Job::tasks())
        .await
        .unwrap();

    assert_status(&unasked, RunStatus::Done);
    assert_status(&asked, RunStatus::Paused);
}

#[tokio::test]
async fn a_bad_one_is_named_with_its_line() {
    for text in [
        "effort: low\nmodle: x",
        "effort: low\nlimits: {cost: -1}",
        "effort: low\nchecks: [make]",
    ] {
        let stage = Stage::doing([]);
        stage.write(FILE, text);

        let error = reading_it(&stage).inspect(Team::new()).await.unwrap_err();

        assert_has(&error.to_string(), "config.yaml:2:");
    }
}

#[tokio::test]
async fn agents_can_neither_read_nor_write_it() {
    let command =
        "cat ~/.config/muster/config.yaml; echo 'notify: x' > ~/.config/muster/config.yaml";
    let stage = Stage::doing([Turn::bash(command)]);
    stage.write(FILE, "effort: low");
    let engine = reading_it(&stage);

    engine.run(team(ONE_TASK), Job::tasks()).await.unwrap();
    let opened = team(&format!("{ONE_TASK}sandbox: {{write: ~/.config}}"));
    let refusal = engine.run(opened, Job::tasks()).await.unwrap_err();

    assert!(!stage.last().results[0].contains("effort"));
    assert_eq!(stage.read(FILE), "effort: low");
    assert_has(&refusal.to_string(), "config.yaml");
}

#[tokio::test]
async fn a_follow_up_drops_an_allowance_that_it_has_withdrawn() {
    let stage = Stage::new(Script::turns([
        Turn::bash("true"),
        "done".into(),
        Turn::bash("true"),
    ]));
    stage.write(FILE, "allow: 'true'");
    let gated = team("{agents: {dev: {tools: bash}}, approve: bash}");
    let first = reading_it(&stage)
        .run(gated, Job::agent("dev", "Go"))
        .await
        .unwrap();
    stage.write(FILE, "");

    let second = reading_it(&stage)
        .followup(&first.run, "More", |team| team)
        .await;

    assert_status(&first, RunStatus::Done);
    assert_status(&second.unwrap().finish().await.unwrap(), RunStatus::Paused);
}
