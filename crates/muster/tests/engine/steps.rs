//! What a flow is written with: side effects, checks, typed answers, joins, growing graphs and inputs.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use muster::{
    Decision, Effect, Engine, Event, GateKind, Halt, Job, Report, Resume, RunStatus, Steps, Task,
    TaskStatus,
};
use muster_testkit::{Script, Turn};

use crate::stage::{Stage, assert_has, assert_status, team};

const AGENTS: &str = "agents: {dev: {tools: [bash, file_read]}}\n";

fn engine_with<F>(stage: &Stage, flow: impl Fn(Steps) -> F + Send + Sync + 'static) -> Engine
where
    F: Future<Output = Result<String, Halt>> + Send + 'static,
{
    stage
        .builder()
        .flow("mine", move |steps, _| flow(steps))
        .build()
        .unwrap()
}

async fn start(engine: &Engine, more: &str) -> Report {
    engine
        .run(team(&format!("{AGENTS}{more}")), Job::flow("mine", ""))
        .await
        .unwrap()
}

async fn resume(engine: &Engine, report: &Report, changes: Resume) -> Report {
    engine
        .resume(&report.run, changes)
        .await
        .unwrap()
        .finish()
        .await
        .unwrap()
}

async fn decide(engine: &Engine, report: &Report, decision: Decision) -> Report {
    engine.decide(&report.run, None, decision).await.unwrap();
    resume(engine, report, Resume::default()).await
}

fn retry() -> Resume {
    Resume::default().retry_failed()
}

fn echoing() -> Stage {
    Stage::new(Script::new(|seen| Turn::text(format!("[{}]", seen.prompt))))
}

#[tokio::test]
async fn a_side_effect_is_done_once_however_often_the_flow_is_replayed() {
    let stage = echoing();
    let times = Arc::new(AtomicUsize::new(0));
    let counter = times.clone();
    let engine = engine_with(&stage, move |steps| {
        let counter = counter.clone();
        async move {
            let work = async { Ok(counter.fetch_add(1, SeqCst) + 41) };
            let ticket = steps.effect("ticket", &(), Effect::Once, work).await?;
            steps.gate("go", GateKind::Plan, "Go on?").await?;
            Ok(ticket.to_string())
        }
    });

    let paused = start(&engine, "").await;
    let done = decide(&engine, &paused, Decision::approve()).await;

    assert_eq!(
        (done.output.as_deref(), times.load(SeqCst)),
        (Some("41"), 1)
    );
}

#[tokio::test]
async fn a_side_effect_that_was_cut_is_repeated_only_where_that_is_safe_or_approved() {
    for (effect, decision, status) in [
        (Effect::Repeatable, None, RunStatus::Done),
        (Effect::Once, Some(Decision::approve()), RunStatus::Done),
        (Effect::Once, Some(Decision::reject()), RunStatus::Failed),
    ] {
        let stage = echoing();
        let engine = engine_with(&stage, move |steps| async move {
            let work = async {
                if std::fs::File::create_new(steps.workspace().join("started")).is_ok() {
                    std::future::pending::<()>().await;
                }
                Ok("again".to_owned())
            };
            steps.effect("mail", &(), effect, work).await
        });
        let run = engine
            .start(team(AGENTS), Job::flow("mine", ""))
            .await
            .unwrap();
        stage.until_exists("started").await;
        run.control().interrupt();
        let cut = run.finish().await.unwrap();

        let mut report = resume(&engine, &cut, Resume::default()).await;
        if let Some(decision) = decision {
            assert_eq!(report.gates[0].kind, GateKind::UnknownOutcome);
            report = decide(&engine, &report, decision).await;
        }

        assert_status(&report, status);
        assert_eq!(report.output.is_some(), status == RunStatus::Done);
    }
}

#[tokio::test]
async fn checks_are_stored_and_run_afresh_after_a_retry() {
    let stage = echoing();
    let engine = engine_with(&stage, |steps| async move {
        let checks = steps
            .check("suite", &["cat mended", "echo ran >> log"])
            .await?;
        steps.gate("seen", GateKind::Plan, "Go on?").await?;
        match checks[0].failure() {
            Some(failure) => Err(Halt::failed(failure)),
            None => Ok(checks[0].output.clone()),
        }
    });

    let failed = decide(&engine, &start(&engine, "").await, Decision::approve()).await;
    let runs_before_the_retry = stage.read("log");
    stage.write("mended", "yes");
    let done = resume(&engine, &failed, retry()).await;

    assert_has(&failed.error.unwrap(), "the check `cat mended` failed");
    assert_eq!(
        (&*runs_before_the_retry, done.output.as_deref()),
        ("ran\n", Some("yes"))
    );
}

#[tokio::test]
async fn a_typed_answer_that_does_not_fit_goes_back() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Estimate {
        days: u32,
    }
    let stage = Stage::new(Script::turns([
        r#"{"days": "few"}"#,
        r#"It is {"days": 3}."#,
    ]));
    let engine = engine_with(&stage, |steps| async move {
        let estimate: Estimate = steps.ask_for("estimate", "dev", "How long?").await?;
        Ok((estimate.days * 8).to_string())
    });

    assert_eq!(start(&engine, "").await.output.as_deref(), Some("24"));
    assert_has(&stage.last().prompt, "at `/days`");
}

#[tokio::test]
async fn a_gate_in_one_branch_of_a_join_does_not_cut_the_command_of_another() {
    let stage = Stage::doing([Turn::bash(
        "touch started; until [ -f gated ]; do sleep 0.01; done; echo ran >> log",
    )]);
    let engine = engine_with(&stage, |steps| async move {
        let gated = async {
            while !steps.workspace().join("started").exists() {
                tokio::time::sleep(std::time::Duration::from_millis(5)).await;
            }
            let decision = steps.gate("sign-off", GateKind::Plan, "Go on?").await;
            std::fs::write(steps.workspace().join("gated"), "").unwrap();
            decision
        };
        let (_, built) = steps
            .join(gated, steps.ask("build", "dev", "Build"))
            .await?;
        Ok(built.text)
    });

    let paused = start(&engine, "").await;
    assert_eq!(
        (paused.status, &*stage.read("log")),
        (RunStatus::Paused, "ran\n")
    );
    let done = decide(&engine, &paused, Decision::approve()).await;

    assert_eq!(
        (
            done.output.as_deref(),
            &*stage.read("log"),
            done.risks.len()
        ),
        (Some("done"), "ran\n", 0)
    );
}

#[tokio::test]
async fn a_failure_in_a_join_outranks_a_gate_and_keeps_its_source() {
    let stage = echoing();
    let source = Arc::new(Mutex::new(String::new()));
    let seen = source.clone();
    let engine = engine_with(&stage, move |steps| {
        let seen = seen.clone();
        async move {
            let branch = async |number: u32| match number {
                1 => Err(Halt::caused_by(
                    "it broke",
                    std::io::Error::other("no disk"),
                )),
                _ => {
                    steps
                        .gate(&number.to_string(), GateKind::Plan, "Go on?")
                        .await
                }
            };
            let halt = steps
                .join_all([branch(0), branch(1), branch(2)])
                .await
                .unwrap_err();
            *seen.lock().unwrap() = std::error::Error::source(&halt).unwrap().to_string();
            Err(halt)
        }
    });

    let report = start(&engine, "").await;

    assert_eq!(
        (report.error.as_deref(), &**source.lock().unwrap()),
        (Some("it broke: no disk"), "no disk")
    );
}

pub async fn grow(steps: Steps) -> Result<String, Halt> {
    let mut graph = steps.open_graph("work", &[Task::new("a", "First")]).await?;
    graph.run().await?;
    graph.add(&[Task::new("b", "Second").depends_on("a")])?;
    graph.run().await?;
    steps.gate("more", GateKind::Plan, "More?").await?;
    graph.add(&[Task::new("c", "Third").depends_on("b")])?;
    Ok(graph.run().await?.pop().unwrap().output.unwrap())
}

#[tokio::test]
async fn a_graph_grows_and_has_its_added_tasks_after_a_pause() {
    let stage = echoing();
    let engine = engine_with(&stage, grow);

    let done = decide(&engine, &start(&engine, "").await, Decision::approve()).await;

    assert_eq!(
        done.tasks.iter().map(|task| &*task.id).collect::<Vec<_>>(),
        ["a", "b", "c"]
    );
    assert_has(&done.output.unwrap(), "[First]");
    assert_eq!(stage.script.requests().len(), 3);
}

/// Its first task fails until `mended` exists, and all that follows is made from that result.
async fn report_on_a_task(steps: Steps) -> Result<String, Halt> {
    steps.ask("unchanged", "dev", "Say hello").await?;
    let status = steps
        .graph("first", &[Task::new("a", "Mend").check("test -f mended")])
        .await?[0]
        .status;
    let summary = steps
        .ask("summary", "dev", format!("It is {status}"))
        .await?
        .text;
    steps
        .graph("second", &[Task::new(format!("after-{status}"), "Tidy")])
        .await?;
    steps.gate("sign-off", GateKind::Delivery, &summary).await?;
    if status == TaskStatus::Done {
        Ok(summary)
    } else {
        Err(Halt::failed("not mended"))
    }
}

#[tokio::test]
async fn after_a_retry_only_the_steps_whose_inputs_differ_are_done_afresh() {
    for approved_first in [true, false] {
        let stage = echoing();
        let engine = engine_with(&stage, report_on_a_task);
        let mut stopped = start(&engine, "").await;
        if approved_first {
            stopped = decide(&engine, &stopped, Decision::approve()).await;
        }
        stage.write("mended", "");

        let asked_again = resume(&engine, &stopped, retry()).await;
        let done = decide(&engine, &asked_again, Decision::approve()).await;

        assert_eq!(
            asked_again
                .gates
                .iter()
                .map(|gate| &*gate.prompt)
                .collect::<Vec<_>>(),
            ["[It is done]"]
        );
        assert_eq!(done.output.as_deref(), Some("[It is done]"));
        assert_eq!(
            done.tasks.iter().map(|task| &*task.id).collect::<Vec<_>>(),
            ["a", "after-done"]
        );
        assert_eq!(stage.asked("Say hello").len(), 1);
    }
}

#[tokio::test]
async fn a_prompt_that_is_only_worded_differently_is_no_change_of_input() {
    let stage = echoing();
    let worded = |wording: &'static str| {
        engine_with(&stage, move |steps| async move {
            steps
                .with_inputs("bees")?
                .ask("draft", "dev", format!("{wording} bees"))
                .await?;
            Err(Halt::failed("later on"))
        })
    };

    let failed = start(&worded("Write about"), "").await;
    resume(&worded("Please describe"), &failed, retry()).await;

    assert_eq!(stage.script.requests().len(), 1);
}

#[tokio::test]
async fn a_retry_at_a_round_gate_leaves_one_gate_open() {
    let stage = echoing();
    let paused = stage
        .run("{agents: {dev: }, approve: rounds, tasks: [{id: a}, {id: b, depends_on: a}]}")
        .await;

    let retried = stage.resume(&paused, retry()).await;

    assert_eq!(retried.gates.len(), 1);
    assert_eq!(
        stage
            .engine()
            .view(&paused.run)
            .await
            .unwrap()
            .gates()
            .len(),
        1
    );
}

#[tokio::test]
async fn every_event_reads_back_from_its_json() {
    let stage = Stage::doing([Turn::bash("true")]);
    let paused = stage
        .run(&format!(
            "{AGENTS}approve: bash\ntasks: [{{id: a, checks: 'true'}}]"
        ))
        .await;
    let done = stage.decide(&paused, Decision::approve()).await;

    for event in stage.events(&done).await {
        let json = serde_json::to_string(&event).unwrap();
        assert_eq!(serde_json::from_str::<Event>(&json).unwrap(), event);
    }
}

#[test]
fn a_team_says_what_it_was_given() {
    let team = team(
        "{goal: Go, limits: {tokens: 9}, agents: {dev: {role: Builds, tools: bash, model: a/b}}, tasks: [{id: t, description: Do, agent: dev, depends_on: u, checks: make, retries: 2, timeout: 1s}]}",
    );
    let agent = &team.agents()[0];
    let task = &team.tasks()[0];

    assert_eq!(
        (team.goal(), team.budget().tokens, &*team.models()[0]),
        (Some("Go"), Some(9), "test/model")
    );
    assert_eq!(
        (agent.name(), agent.get_role(), &*agent.models()[0]),
        ("dev", Some("Builds"), "a/b")
    );
    assert_eq!(
        (task.id(), task.description(), task.assignee()),
        ("t", "Do", Some("dev"))
    );
    assert_eq!(
        (&*task.dependencies()[0], &*task.checks()[0]),
        ("u", "make")
    );
    assert_eq!(
        (task.get_retries(), task.get_timeout().unwrap().as_secs()),
        (2, 1)
    );
}

#[tokio::test]
async fn a_conversation_at_a_gate_is_finished_before_its_step_is_done_afresh() {
    let stage = Stage::doing([Turn::bash("echo ran >> log")]);
    let engine = engine_with(&stage, |steps| async move {
        let checks = steps
            .check("count", &["echo . >> counted; cat counted"])
            .await?;
        Ok(steps.ask("mend", "dev", &checks[0].output).await?.text)
    });
    let paused = start(&engine, "approve: bash").await;

    let retried = resume(&engine, &paused, retry()).await;

    assert_eq!(retried.gates, paused.gates);
}

#[tokio::test]
async fn a_side_effect_is_done_afresh_after_a_retry_only_where_its_inputs_differ() {
    let stage = echoing();
    let engine = engine_with(&stage, |steps| async move {
        let count = &steps
            .check("count", &["echo . >> counted; wc -l < counted"])
            .await?[0]
            .output;
        let publish = || async { Ok(count.trim().to_owned()) };
        let follows = steps
            .effect("follows", count, Effect::Once, publish())
            .await?;
        let stands = steps
            .effect("stands", "fixed", Effect::Once, publish())
            .await?;
        Err(Halt::failed(format!("{follows} {stands}")))
    });

    let retried = resume(&engine, &start(&engine, "").await, retry()).await;

    assert_eq!(retried.error.as_deref(), Some("2 1"));
}

#[tokio::test]
async fn a_replay_sees_a_graph_as_it_was_until_the_flow_adds_to_it_again() {
    let stage = echoing();
    let engine = engine_with(&stage, |steps| async move {
        let mut graph = steps.open_graph("work", &[Task::new("a", "Build")]).await?;
        for built in graph.run().await? {
            graph.add(&[Task::new(format!("ship-{}", built.id), "Ship")])?;
        }
        if steps
            .gate("ship", GateKind::Delivery, "Ship it?")
            .await?
            .is_approval()
        {
            graph.run().await?;
        }
        Ok(String::new())
    });

    let done = decide(&engine, &start(&engine, "").await, Decision::reject()).await;

    assert_eq!((done.tasks.len(), stage.asked("Ship").len()), (2, 0));
}
