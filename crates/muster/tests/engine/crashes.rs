//! Stops a run at every write to the journal in turn, and resumes it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use muster::{
    Decision, Effect, Engine, EngineBuilder, EventKind, GateKind, Job, Report, Resume, RunStatus,
};
use muster_journal::{
    Durability, Entry, EventRow, Journal, JournalError, MemoryRow, Ownership, Result, RunRow,
    SqliteJournal, Write,
};
use muster_testkit::{Script, Seen, Turn};
use serde_json::json;

use crate::deliver::{FOLDER, agreeable, asks_for, delivery, repository};
use crate::stage::{ONE_TASK, Stage, assert_has, assert_status, team};

/// Stores so many writes, splitting a group where it must, and then nothing more.
struct Dying {
    store: SqliteJournal,
    writes_left: AtomicUsize,
}

#[muster::async_trait]
impl Journal for Dying {
    async fn commit(&self, run: &str, mut writes: Vec<Write>, _: Durability) -> Result<u64> {
        let left = self
            .writes_left
            .fetch_update(SeqCst, SeqCst, |left| {
                Some(left.saturating_sub(writes.len()))
            })
            .unwrap();
        let dies = writes.len() > left;
        writes.truncate(left);
        let stored = self.store.commit(run, writes, Durability::Process).await;
        if dies {
            Err(JournalError::Unavailable("killed".to_owned()))
        } else {
            stored
        }
    }
    async fn create(&self, run: RunRow, first: Write) -> Result<()> {
        self.store.create(run, first).await
    }
    async fn log(&self, run: &str, key: &str) -> Result<Vec<Entry>> {
        self.store.log(run, key).await
    }
    async fn logs_since(&self, run: &str, prefix: &str, after: u64) -> Result<Vec<Entry>> {
        self.store.logs_since(run, prefix, after).await
    }
    async fn events(&self, run: &str, after: u64, limit: u32) -> Result<Vec<EventRow>> {
        self.store.events(run, after, limit).await
    }
    async fn runs(
        &self,
        id_prefix: &str,
        workspace: Option<&str>,
        limit: u32,
    ) -> Result<Vec<RunRow>> {
        self.store.runs(id_prefix, workspace, limit).await
    }
    async fn delete(&self, run: &str) -> Result<()> {
        self.store.delete(run).await
    }
    async fn claim(&self, run: &str) -> Result<Option<Ownership>> {
        self.store.claim(run).await
    }
    async fn is_owned(&self, run: &str) -> Result<bool> {
        self.store.is_owned(run).await
    }
    async fn remember(&self, memory: MemoryRow, terms: Vec<String>) -> Result<()> {
        self.store.remember(memory, terms).await
    }
    async fn recall(
        &self,
        workspace: &str,
        agent: &str,
        terms: Vec<String>,
        limit: u32,
    ) -> Result<Vec<MemoryRow>> {
        self.store.recall(workspace, agent, terms, limit).await
    }
    async fn memories(&self, workspace: &str) -> Result<Vec<MemoryRow>> {
        self.store.memories(workspace).await
    }
    async fn forget(&self, workspace: &str, id: &str) -> Result<bool> {
        self.store.forget(workspace, id).await
    }
}

fn approving(stage: &Stage) -> EngineBuilder {
    stage
        .builder()
        .flow("essay", crate::flows::draft_and_expand)
        .on_gate(|_| async { Some(Decision::approve()) })
}

async fn stored_replies(engine: &Engine, run: &str) -> usize {
    let events = engine.events(run, 0).await.unwrap();
    events
        .iter()
        .filter(|event| matches!(event.kind, EventKind::LlmCall { error: None, .. }))
        .count()
}

/// `outcome` checks what must always hold, and gives what must equal an unbroken run's.
async fn stop_at_every_write(
    set_up: impl Fn() -> Stage,
    yaml: &str,
    job: Job,
    outcome: impl Fn(&Stage, &Report) -> String,
) {
    let unbroken = set_up();
    let report = approving(&unbroken)
        .build()
        .unwrap()
        .run(team(yaml), job.clone())
        .await
        .unwrap();
    assert_status(&report, RunStatus::Done);
    let (expected, calls) = (
        outcome(&unbroken, &report),
        unbroken.script.requests().len(),
    );

    for writes in 0.. {
        let stage = set_up();
        let dying = Dying {
            store: SqliteJournal::open(&stage.path("../state")).unwrap(),
            writes_left: writes.into(),
        };
        if approving(&stage)
            .journal(Arc::new(dying))
            .build()
            .unwrap()
            .run(team(yaml), job.clone())
            .await
            .is_ok()
        {
            return assert!(writes > calls, "the journal took only {writes} writes");
        }
        let engine = approving(&stage).build().unwrap();
        let run = engine.latest().await.unwrap();
        let (stored, asked) = (
            stored_replies(&engine, &run).await,
            stage.script.requests().len(),
        );

        let report = engine
            .resume(&run, Resume::default())
            .await
            .unwrap()
            .finish()
            .await
            .unwrap();

        assert!(
            report.status == RunStatus::Done,
            "stopped after {writes} writes: {report:#?}"
        );
        let found = outcome(&stage, &report);
        let asked_again = stage.script.requests().len() - asked;
        assert_eq!(stored + asked_again, stored_replies(&engine, &run).await);
        if !report
            .risks
            .iter()
            .any(|risk| risk.starts_with("unknown outcome"))
        {
            assert_eq!(
                (found, stored + asked_again),
                (expected.clone(), calls),
                "stopped after {writes} writes"
            );
        }
    }
}

fn lines_once_each(text: &str) -> String {
    let mut lines: Vec<&str> = text.lines().collect();
    lines.sort_unstable();
    assert!(
        lines.windows(2).all(|pair| pair[0] != pair[1]),
        "something ran twice:\n{text}"
    );
    lines.join(" ")
}

/// A worker that is told of an unknown outcome goes on without repeating the command.
fn mixed_work(seen: &Seen) -> Turn {
    let task = seen
        .prompt
        .split("Your task: ")
        .nth(1)
        .and_then(|rest| rest.lines().next());
    let is_retry = seen.prompt.contains("last attempt failed");
    match (task, seen.turn) {
        (None, _) if seen.prompt.starts_with("Plan") => {
            r#"[{"id": "a"}, {"id": "b"}, {"id": "c", "depends_on": ["a", "b"]}]"#.into()
        }
        (Some("retried"), _) if !is_retry => "too soon".into(),
        (Some(task), 0) => Turn::bash(format!("echo {task}-1 >> log"))
            .and_call("bash", json!({"command": format!("echo {task}-2 >> log")})),
        (Some(task), 1) => Turn::call(
            "file_edit",
            json!({"path": "edited", "old_string": format!("<{task}>"), "new_string": format!("<{task}>+")}),
        )
        .and_call("file_write", json!({"path": task, "content": task})),
        _ => "finished".into(),
    }
}

fn mixed_stage() -> Stage {
    let stage = Stage::new(Script::new(mixed_work));
    stage.write("edited", "<a> <b> <c> <retried>");
    stage
}

fn mixed_outcome(stage: &Stage, report: &Report) -> String {
    assert!(!stage.read("edited").contains("++"));
    let tasks: Vec<_> = report
        .tasks
        .iter()
        .map(|task| (&task.id, task.status, task.attempts, stage.read(&task.id)))
        .collect();
    format!(
        "{:?} {tasks:?} {} {}",
        report.output,
        lines_once_each(&stage.read("log")),
        stage.read("edited")
    )
}

const WORKERS: &str = "agents: {dev: {tools: [bash, file_write, file_edit]}}\nshared_memory: true\nlimits: {tokens: 9000000}\n";

#[tokio::test]
async fn a_planned_run_with_parallel_tasks_commands_edits_and_a_gate() {
    stop_at_every_write(
        mixed_stage,
        &format!("{WORKERS}approve: plan"),
        Job::goal("Go"),
        mixed_outcome,
    )
    .await;
}

#[tokio::test]
async fn a_graph_with_a_check_a_retry_and_tool_gates() {
    let tasks =
        "tasks: [{id: a}, {id: retried, checks: test -f retried, retries: 1, retry_delay: 1ms}]";
    stop_at_every_write(
        mixed_stage,
        &format!("{WORKERS}approve: file_write\n{tasks}"),
        Job::goal("Go"),
        mixed_outcome,
    )
    .await;
}

#[tokio::test]
async fn a_delivery_with_two_rounds_of_each_kind() {
    let brain = |seen: &Seen| match seen.prompt.contains("What to mend") {
        _ if asks_for(seen, "APPROVED") && !seen.prompt.contains("Earlier objections") => {
            "Vague.\nNEEDS_REVISION".into()
        }
        false => agreeable(seen, "echo first >> log"),
        true if seen.turn == 0 => {
            Turn::call("file_write", json!({"path": "value", "content": "right"}))
        }
        true => agreeable(seen, ""),
    };
    stop_at_every_write(
        || repository(brain),
        "{}",
        Job::deliver(delivery()),
        |stage, _| {
            let papers = ["plan.md", "review-log.md", "verify-report.md"]
                .map(|name| stage.read(&format!("{FOLDER}/{name}")));
            let log = lines_once_each(&stage.read(&format!("{FOLDER}/deliverable/log")));
            format!(
                "{papers:?} {log} {}",
                stage.shell(
                    "ls runs; git rev-list --count muster/fix-the-value; git status --short"
                )
            )
        },
    )
    .await;
}

fn measuring() -> Stage {
    Stage::new(Script::new(|seen| {
        Turn::text(format!("I read {} bytes.", seen.prompt.len()))
    }))
}

#[tokio::test]
async fn a_debate_and_a_custom_flow() {
    for job in [Job::debate("Tabs", 2), Job::flow("essay", "bees")] {
        stop_at_every_write(measuring, "agents: {dev: }", job, |_, report| {
            report.output.clone().unwrap()
        })
        .await;
    }
}

#[tokio::test]
async fn messages_and_questions() {
    let brain = |seen: &Seen| match (&*seen.system, seen.turn) {
        ("a", 0) => Turn::call("send_message", json!({"to": "c", "content": "<mail>"}))
            .and_call("ask_agent", json!({"agent": "b", "question": "Well?"})),
        _ => Turn::text(format!(
            "{} letter(s), {:?}",
            seen.prompt.matches("<mail>").count(),
            seen.results
        )),
    };
    let yaml = "
agents: {a: {instructions: a, tools: [send_message, ask_agent]}, b: , c: }
tasks: [{id: send, agent: a}, {id: get, agent: c, depends_on: send}, {id: later, agent: c, depends_on: get}]";
    stop_at_every_write(
        || Stage::new(Script::new(brain)),
        yaml,
        Job::tasks(),
        |_, report| {
            let outputs: Vec<&str> = report
                .tasks
                .iter()
                .map(|task| task.output.as_deref().unwrap())
                .collect();
            assert!(
                outputs[1].starts_with("1 letter") && outputs[2].starts_with("0 letter"),
                "{outputs:?}"
            );
            outputs.concat()
        },
    )
    .await;
}

async fn interrupted_at(stage: &Stage, engine: Engine, yaml: &str) -> Report {
    let run = engine.start(team(yaml), Job::tasks()).await.unwrap();
    stage.until_exists("log").await;
    run.control().interrupt();
    let report = run.finish().await.unwrap();
    assert_status(&report, RunStatus::Interrupted);
    report
}

#[tokio::test]
async fn a_cut_command_is_reported_as_unknown_or_put_to_a_person() {
    let cut_once = || {
        Stage::doing([Turn::bash(
            "[ -f log ] && echo again >> log || { touch log; sleep 600; }",
        )])
    };
    let (told, asked) = (cut_once(), cut_once());

    let first = interrupted_at(&told, told.engine(), ONE_TASK).await;
    let first = told.resume(&first, Resume::default()).await;
    let second = interrupted_at(
        &asked,
        asked.engine(),
        &format!("{ONE_TASK}on_unknown: ask"),
    )
    .await;
    let second = asked.resume(&second, Resume::default()).await;
    asked.decide(&second, Decision::approve()).await;

    assert_has(&told.last().results[0], "outcome of this call is unknown");
    assert_has(&first.risks[0], "unknown outcome");
    assert_eq!(second.gates[0].kind, GateKind::UnknownOutcome);
    assert_eq!([told.read("log"), asked.read("log")], ["", "again\n"]);
}

#[tokio::test]
async fn a_repeatable_tool_runs_again_with_the_same_key() {
    let stage = Stage::doing([Turn::call("charge", "{}")]);
    let charge = |_: HashMap<String, String>, call: muster::Call| async move {
        let log = call.workspace().join("log");
        if !log.exists() {
            std::fs::write(log, call.key())?;
            std::future::pending::<()>().await;
        }
        Ok(call.key().to_owned())
    };
    let engine = || {
        stage
            .builder()
            .tool_fn("charge", Effect::Repeatable, charge)
            .build()
            .unwrap()
    };

    let cut = interrupted_at(
        &stage,
        engine(),
        "{agents: {dev: {tools: charge}}, tasks: [{id: a}]}",
    )
    .await;
    engine()
        .resume(&cut.run, Resume::default())
        .await
        .unwrap()
        .finish()
        .await
        .unwrap();

    assert_eq!(stage.last().results, [stage.read("log")]);
}
