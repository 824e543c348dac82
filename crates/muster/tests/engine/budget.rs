use std::time::Duration;

use muster::{Decision, GateKind, Job, Report, Resume, RunStatus};
use muster_testkit::{Script, Turn};

use crate::stage::{Stage, assert_has, assert_status, team};

/// Always writes as much as it may.
fn spendthrift() -> Stage {
    Stage::new(Script::new(|seen| {
        Turn::text("done")
            .output_tokens(seen.max_output_tokens)
            .after(Duration::from_secs(1))
    }))
}

fn ten_tasks(rest: &str) -> String {
    let tasks: String = (0..10).map(|id| format!("- id: {id}\n")).collect();
    format!("agents: {{dev: {{max_output_tokens: 4000}}}}\ntasks:\n{tasks}{rest}")
}

fn tokens(report: &Report) -> u64 {
    report.usage.input_tokens + report.usage.output_tokens
}

#[tokio::test(start_paused = true)]
async fn parallel_agents_never_pass_the_budget_and_a_top_up_goes_on() {
    for limit in [500, 1200, 4100, 9000, 14_000, 30_000] {
        let stage = spendthrift();

        let paused = stage
            .run(&ten_tasks(&format!(
                "limits: {{agents: 10, tokens: {limit}}}"
            )))
            .await;

        assert_eq!(paused.gates[0].kind, GateKind::Budget);
        assert!(
            tokens(&paused) <= limit && limit - tokens(&paused) < 1200,
            "{limit}: {paused:?}"
        );
        assert!(
            stage
                .script
                .requests()
                .iter()
                .all(|seen| seen.max_output_tokens >= 1024)
        );
        assert_status(
            &stage.resume(&paused, Resume::default()).await,
            RunStatus::Paused,
        );
        assert_status(
            &stage
                .resume(&paused, Resume::default().max_tokens(50_000))
                .await,
            RunStatus::Done,
        );
        assert_eq!(stage.script.requests().len(), 10);
    }
}

#[tokio::test(start_paused = true)]
async fn dollars_are_limited_and_counted_by_task_agent_and_model() {
    let stage = spendthrift();

    let paused = stage
        .run(&ten_tasks(
            "limits: {cost: 1.0}\nprices: {test/model: {input: 0, output: 100}}",
        ))
        .await;
    let done = stage.decide(&paused, Decision::answer("$5")).await;

    assert!((0.89..=1.0).contains(&paused.usage.cost_usd.unwrap()));
    assert_status(&done, RunStatus::Done);
    let costs = stage.engine().costs(&done.run).await.unwrap();
    let by_task: f64 = costs
        .tasks
        .values()
        .map(|spend| spend.cost_usd.unwrap())
        .sum();
    for total in [
        by_task,
        costs.agents["dev"].cost_usd.unwrap(),
        costs.models["test/model"].cost_usd.unwrap(),
    ] {
        assert!((total - done.usage.output_tokens as f64 / 1e4).abs() < 1e-9);
    }
}

#[tokio::test]
async fn a_cost_limit_on_an_unpriced_model_is_refused() {
    let error = spendthrift()
        .engine()
        .run(team(&ten_tasks("limits: {cost: 1}")), Job::tasks())
        .await
        .unwrap_err();

    assert_has(&error.to_string(), "needs the price of test/model");
}

#[tokio::test(start_paused = true)]
async fn a_call_whose_answer_was_lost_stays_charged() {
    let stage = Stage::new(Script::turns([Turn::text("half").dropped()]));

    let paused = stage
        .run(&ten_tasks("limits: {agents: 1, tokens: 9000}"))
        .await;
    let resumed = stage.resume(&paused, Resume::default()).await;

    assert_has(&resumed.gates[0].prompt, "answers were lost");
    assert_eq!(stage.script.requests().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_top_up_in_the_wrong_unit_is_refused_and_the_gate_stays_open() {
    let priced = "limits: {cost: 0.01}\nprices: {test/model: {input: 0, output: 100}}";
    for (limits, answer, unit) in [
        ("limits: {tokens: 100}", "$5", "in tokens"),
        (priced, "5", "in dollars"),
    ] {
        let stage = spendthrift();
        let paused = stage.run(&ten_tasks(limits)).await;

        let error = stage
            .engine()
            .decide(&paused.run, None, Decision::answer(answer))
            .await
            .unwrap_err();

        assert_has(&error.to_string(), unit);
        assert_eq!(
            stage
                .engine()
                .report(&paused.run)
                .await
                .unwrap()
                .gates
                .len(),
            1
        );
    }
}
