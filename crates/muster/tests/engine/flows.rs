use macro_rules_attribute::apply;
use muster::{Decision, GateKind, Halt, Job, Resume, RunStatus, Steps, Task};
use muster_testkit::{Script, Turn};

use crate::stage::{Stage, assert_has, assert_status, team, test_on_both_runtimes};

#[apply(test_on_both_runtimes)]
async fn each_side_of_a_debate_sees_all_so_far_and_the_judge_rules() {
    let stage = Stage::new(Script::in_order(["<1>", "<2>", "<3>", "<4>", "ruling"]));

    let report = stage
        .job(
            "agents: {judge: {instructions: Be stern.}}",
            Job::debate("Tabs", 2),
        )
        .await;

    let sent = stage.script.requests();
    assert_eq!(
        sent.iter()
            .map(|seen| seen.prompt.matches('<').count())
            .collect::<Vec<_>>(),
        [0, 1, 2, 3, 4]
    );
    assert_has(&sent[3].prompt, "Round 2 of 2. Argue against");
    assert_eq!(
        (&*sent[4].system, report.output.as_deref()),
        ("Be stern.", Some("ruling"))
    );
}

#[apply(test_on_both_runtimes)]
async fn role_play_gives_the_work_and_its_critique() {
    let stage = Stage::new(Script::in_order(["<plan>", "<work>", "<critique>"]));

    let report = stage.job("{}", Job::roleplay("A poem")).await;

    assert_eq!(
        (stage.asked("<plan>").len(), stage.asked("<work>").len()),
        (2, 1)
    );
    assert_eq!(
        report.output.as_deref(),
        Some("<work>\n\n## Critique\n\n<critique>")
    );
}

pub async fn draft_and_expand(steps: Steps, topic: String) -> Result<String, Halt> {
    let draft = steps
        .ask("draft", "dev", format!("Draft {topic}"))
        .await?
        .text;
    if !steps
        .gate("outline", GateKind::Plan, &draft)
        .await?
        .is_approval()
    {
        return Err(Halt::cancelled("not wanted"));
    }
    let parts = steps
        .graph(
            "parts",
            &[Task::new("a", "Part a"), Task::new("b", "Part b")],
        )
        .await?;
    Ok(parts.into_iter().filter_map(|part| part.output).collect())
}

#[apply(test_on_both_runtimes)]
async fn a_custom_flow_goes_on_in_another_engine_with_no_step_repeated() {
    let stage = Stage::new(Script::new(|seen| Turn::text(format!("[{}]", seen.prompt))));
    let engine = || {
        stage
            .builder()
            .flow("essay", draft_and_expand)
            .build()
            .unwrap()
    };

    let paused = engine()
        .run(team("agents: {dev: }"), Job::flow("essay", "bees"))
        .await
        .unwrap();
    engine()
        .decide(&paused.run, None, Decision::approve())
        .await
        .unwrap();
    let stranger = stage
        .engine()
        .resume(&paused.run, Resume::default())
        .await
        .err()
        .unwrap();
    let done = engine()
        .resume(&paused.run, Resume::default())
        .await
        .unwrap()
        .finish()
        .await
        .unwrap();

    assert_eq!(paused.gates[0].prompt, "[Draft bees]");
    assert_has(&stranger.to_string(), "no flow `essay`");
    assert_status(&done, RunStatus::Done);
    assert_eq!(
        (done.output.as_deref(), stage.script.requests().len()),
        (Some("[Part a][Part b]"), 3)
    );
}
