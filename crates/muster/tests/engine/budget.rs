use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use macro_rules_attribute::apply;
use muster::model::{Model, ModelError, OnText, Reply, Request, Usage};
use muster::{Decision, GateKind, Job, Report, Resume, RunStatus};
use muster_testkit::{Script, Turn};

use crate::stage::{ONE_TASK, Stage, assert_has, assert_status, team, test_on_both_runtimes};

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

#[apply(test_on_both_runtimes)]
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

#[apply(test_on_both_runtimes)]
async fn a_cost_limit_cannot_be_added_after_calls_with_no_price() {
    let stage = Stage::doing([Turn::bash("true")]);
    let paused = stage.run(&format!("{ONE_TASK}approve: bash")).await;

    let engine = stage.engine();
    let refused = engine
        .resume(&paused.run, Resume::default().max_cost(5.0))
        .await;

    assert_has(&refused.err().unwrap().to_string(), "a model with no price");
    let done = stage.decide(&paused, Decision::approve()).await;
    assert_status(&done, RunStatus::Done);
}

/// Counts what it writes, and not what it reads.
struct OutputOnly;

#[muster::async_trait]
impl Model for OutputOnly {
    async fn complete(&self, _: &Request<'_>, _: OnText<'_>) -> Result<Reply, ModelError> {
        Ok(Reply::text("done").with_usage(Usage::new(0, 777)))
    }
}

#[apply(test_on_both_runtimes)]
async fn missing_input_usage_is_estimated_and_the_reported_output_is_kept() {
    let stage = Stage::doing([]);
    let engine = stage
        .builder()
        .model("test/half", OutputOnly)
        .build()
        .unwrap();
    let yaml = format!(
        "model: test/half\nlimits: {{tokens: 90000}}\nagents: {{dev: }}\ntasks: [{{id: a, description: {}}}]",
        "word ".repeat(600)
    );

    let report = engine.run(team(&yaml), Job::tasks()).await.unwrap();

    assert!(
        (1000..1200).contains(&report.usage.input_tokens),
        "{report:?}"
    );
    assert_eq!(report.usage.output_tokens, 777);
    assert_has(&report.risks[0], "counts estimates");
}

#[tokio::test(start_paused = true)]
async fn a_call_that_waits_out_a_429_leaves_the_budget_to_other_providers() {
    let has_refused = AtomicBool::new(false);
    let stage = Stage::new(Script::new(move |seen| {
        let is_limited = seen.prompt.starts_with("refused");
        if is_limited && !has_refused.swap(true, SeqCst) {
            return Turn::rate_limited(Duration::from_secs(300));
        }
        Turn::text("done").after(Duration::from_secs(1))
    }));
    let engine = stage
        .builder()
        .model("other/model", stage.script.clone())
        .build()
        .unwrap();
    // The budget has room for one large call at a time. `first` fits beside one, so either may start first.
    let yaml = "
limits: {tokens: 6000}
agents:
  small: {max_output_tokens: 100, model: other/model}
  limited: {max_output_tokens: 4000}
  free: {max_output_tokens: 4000, model: other/model}
tasks:
- {id: refused, agent: limited}
- {id: first, agent: small}
- {id: waiting, agent: limited, depends_on: first}
- {id: second, agent: free, depends_on: first}
- {id: third, agent: free, depends_on: second}
scheduler: round-robin";

    let report = engine.run(team(yaml), Job::tasks()).await.unwrap();

    assert_status(&report, RunStatus::Done);
    let requests = stage.script.requests();
    let order: Vec<&str> = requests
        .iter()
        .map(|seen| seen.prompt.lines().next().unwrap())
        .collect();
    assert!(
        matches!(order[..2], ["refused", "first"] | ["first", "refused"]),
        "{order:?}"
    );
    assert_eq!(order[2..4], ["second", "third"], "{order:?}");
    assert_eq!(order.len(), 6, "{order:?}");
}
