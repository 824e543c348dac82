//! The coordinator adds and replaces tasks, and agents say when they are blocked.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use muster::{Decision, GateKind, Job, Report, Resume, RunStatus, TaskStatus};
use muster_testkit::{Script, Seen, Turn};
use serde_json::{Value, json};

use crate::stage::{MODEL, Stage, assert_has, assert_status, task, team};
use crate::verification::DEV;

pub fn add(tasks: Value) -> Turn {
    Turn::call("add_tasks", json!({"tasks": tasks}))
}

/// A task whose agent runs `command`, or is blocked if that is `block`.
pub fn job(id: &str, command: &str, more: Value) -> Value {
    let mut task = json!({"id": id, "description": command, "agent": "dev"});
    task.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    task
}

pub fn work(seen: &Seen) -> Option<Turn> {
    let command = seen.prompt.split("Your task: ").nth(1)?.lines().next()?;
    Some(match (command, seen.turn) {
        ("block", _) => "There is no key.\n**BLOCKED**".into(),
        (_, 0) => Turn::bash(command),
        _ => Turn::text(format!("I ran {command}")),
    })
}

/// The coordinator takes these turns in order, over all of its conversations.
fn coordinated(turns: impl IntoIterator<Item = Turn>) -> Stage {
    let turns = Mutex::new(Vec::from_iter(turns).into_iter());
    Stage::new(Script::new(move |seen| {
        work(seen).unwrap_or_else(|| turns.lock().unwrap().next().unwrap())
    }))
}

fn plan(tasks: Value) -> Turn {
    Turn::text(tasks.to_string())
}

fn reviews(stage: &Stage) -> Vec<Seen> {
    stage
        .script
        .requests()
        .into_iter()
        .filter(|seen| seen.prompt.starts_with("Goal"))
        .collect()
}

fn statuses(report: &Report) -> String {
    let tasks: Vec<String> = report
        .tasks
        .iter()
        .map(|task| format!("{} {}", task.id, task.status))
        .collect();
    tasks.join(", ")
}

#[tokio::test]
async fn the_coordinator_sees_a_failing_check_and_the_diff_and_mends_it() {
    let stage = coordinated([
        plan(json!([job("a", "echo wrong > app", json!({}))])),
        add(json!([job(
            "b",
            "echo right > app",
            json!({"depends_on": ["a"], "checks": ["false"]})
        )])),
        "Mended.".into(),
    ]);
    stage.write("app", "old\n");
    stage.commit_all();

    let report = stage
        .job(
            &format!("{DEV}checks: 'grep right app || ! echo found $(cat app)'"),
            Job::goal("Go"),
        )
        .await;

    assert_eq!(
        (report.status, report.output.as_deref()),
        (RunStatus::Done, Some("Mended."))
    );
    assert_has(&stage.script.requests()[0].prompt, "found old");
    for evidence in ["found wrong", "-old\n+wrong", "I ran echo wrong"] {
        assert_has(&reviews(&stage)[0].prompt, evidence);
    }
    assert_has(
        &stage.asked("Your task: echo right")[0].prompt,
        "I ran echo wrong",
    );
}

#[tokio::test]
async fn a_replacement_takes_over_checks_and_dependants_through_a_chain() {
    let stage = coordinated([
        add(json!([job("a2", "true", json!({"replaces": "a"}))])),
        add(json!([job(
            "a3",
            "touch made",
            json!({"replaces": "a2", "depends_on": ["a2"]})
        )])),
        "Done.".into(),
    ]);
    let tasks = "tasks: [{id: a, description: block, checks: test -f made, retries: 0}, {id: c, description: 'true', depends_on: a}]";

    let report = stage
        .job(&format!("{DEV}replans: 2\n{tasks}"), Job::goal("Go"))
        .await;

    assert_status(&report, RunStatus::Done);
    assert_eq!(statuses(&report), "a failed, c done, a2 failed, a3 done");
    assert_eq!(task(&report, "a2").replaced_by.as_deref(), Some("a3"));
    assert_has(
        task(&report, "a2").error.as_ref().unwrap(),
        "`test -f made` failed",
    );
    assert_has(
        &stage.asked("Result of task a3")[0].prompt,
        "I ran touch made",
    );
    assert!(!reviews(&stage)[2].tools.contains(&"add_tasks".to_owned()));
}

#[tokio::test]
async fn an_invalid_call_gets_its_faults_back_and_adds_nothing() {
    let faults = [
        (json!([]), "at least one task"),
        (json!([job("a", "true", json!({}))]), "same id"),
        (
            json!([job("n", "true", json!({"agent": "dve"}))]),
            "known: dev",
        ),
        (
            json!([job("n", "true", json!({"depends_on": ["x"]}))]),
            "not a task",
        ),
        (
            json!([job("n", "true", json!({"depends_on": ["a"]}))]),
            "would never start",
        ),
        (
            json!([job("n", "true", json!({"replaces": "c"}))]),
            "only a failed task",
        ),
        (
            json!([
                job("n", "true", json!({"replaces": "a"})),
                job("m", "true", json!({"replaces": "a"}))
            ]),
            "once",
        ),
        (
            json!([job(
                "n",
                "true",
                json!({"replaces": "a", "depends_on": ["c"]})
            )]),
            "cycle",
        ),
    ];
    let first = plan(json!([
        job("a", "block", json!({})),
        job("c", "true", json!({"depends_on": ["a"]}))
    ]));
    let calls = faults.iter().map(|(tasks, _)| add(tasks.clone()));
    let stage = coordinated(
        [first]
            .into_iter()
            .chain(calls)
            .chain(["It failed.".into()]),
    );

    let report = stage.job(DEV, Job::goal("Go")).await;

    assert_eq!(
        (report.status, &*statuses(&report)),
        (RunStatus::Failed, "a failed, c blocked")
    );
    for (result, (_, words)) in stage.last().results.iter().zip(faults) {
        assert_has(result, words);
    }
}

#[tokio::test]
async fn blocked_fails_a_task_with_no_retry_and_a_run_whose_checks_pass() {
    let of_a_task = coordinated(["Fine.".into()]);
    let of_the_answer = coordinated([
        "It cannot be.\nBLOCKED\nRISK: half done".into(),
        "Now it is.".into(),
    ]);
    let of_the_plan = coordinated(["There is no such API.\nBLOCKED".into()]);
    let with_task = |description| {
        format!("{DEV}checks: 'true'\ntasks: [{{id: a, description: '{description}', retries: 3}}]")
    };

    let blocked = of_a_task.job(&with_task("block"), Job::goal("Go")).await;
    let refused = of_the_answer.job(&with_task("true"), Job::goal("Go")).await;
    let unplanned = of_the_plan.job(DEV, Job::goal("Go")).await;

    assert_eq!(
        (blocked.status, blocked.tasks[0].attempts),
        (RunStatus::Failed, 1)
    );
    assert_eq!(
        blocked.tasks[0].error.as_deref(),
        Some("There is no key.\n**BLOCKED**")
    );
    assert_eq!(
        (refused.status, refused.checks[0].passed),
        (RunStatus::Failed, true)
    );
    assert_has(refused.error.as_ref().unwrap(), "It cannot be.");
    assert_has(&unplanned.error.unwrap(), "no such API");
    assert_status(
        &of_the_answer
            .resume(&refused, Resume::default().retry_failed())
            .await,
        RunStatus::Done,
    );
}

#[tokio::test]
async fn blocked_is_not_mistaken_for_a_bad_form_and_means_nothing_to_a_flows_question() {
    let stage = Stage::new(Script::turns(["BLOCKED"]));

    let task = stage
        .run("{agents: {dev: {output_schema: {type: object}}}, tasks: [{id: a}]}")
        .await;
    let calls = stage.script.requests().len();
    let debate = stage.job("{}", Job::debate("Tabs", 1)).await;

    assert_eq!(
        (task.tasks[0].error.as_deref(), calls),
        (Some("BLOCKED"), 1)
    );
    assert_status(&debate, RunStatus::Done);
}

#[tokio::test]
async fn a_retry_of_the_run_leaves_a_replaced_task_alone_and_asks_the_coordinator_afresh() {
    let stage = coordinated([
        plan(json!([job("a", "block", json!({}))])),
        add(json!([job("b", "true", json!({"replaces": "a"}))])),
        "I am out of replans.".into(),
        add(json!([job("c", "touch made", json!({}))])),
        "Done.".into(),
    ]);
    let failed = stage
        .job(
            &format!("{DEV}replans: 1\nchecks: test -f made"),
            Job::goal("Go"),
        )
        .await;

    let done = stage
        .resume(&failed, Resume::default().retry_failed())
        .await;

    assert_eq!(
        (failed.status, done.status),
        (RunStatus::Failed, RunStatus::Done)
    );
    assert_eq!(
        (&*statuses(&done), task(&done, "a").attempts),
        ("a failed, b done, c done", 1)
    );
}

#[tokio::test]
async fn added_tasks_wait_at_a_plan_gate_and_can_be_sent_back() {
    let stage = coordinated([
        plan(json!([job("a", "true", json!({}))])),
        add(json!([job("b", "touch unwanted", json!({}))])),
        add(json!([job("b", "touch wanted", json!({}))])),
        "Done.".into(),
    ]);
    let at_the_plan = stage
        .job(&format!("{DEV}approve: plan"), Job::goal("Go"))
        .await;

    let first = stage.decide(&at_the_plan, Decision::approve()).await;
    let second = stage
        .decide(&first, Decision::reject().with_message("Not that file"))
        .await;
    let done = stage
        .decide(&second, Decision::approve().with_message("Be quick"))
        .await;

    assert_eq!(
        (first.gates[0].kind, first.tasks.len(), done.status),
        (GateKind::Plan, 1, RunStatus::Done)
    );
    assert_has(&reviews(&stage)[1].prompt, "Not that file");
    assert_eq!(
        (
            stage.shell("ls").as_str(),
            stage.asked("Be quick").is_empty()
        ),
        ("wanted", false)
    );
}

#[tokio::test]
async fn a_files_tasks_are_replanned_only_on_request_and_without_agents_that_cannot_work() {
    let agents = "agents: {dev: {tools: bash}, spare: {role: Helps}, keyless: {model: anthropic/claude-sonnet-5-6}}\n";
    let tasks = "checks: 'false'\ntasks: [{id: a, agent: dev}]\n";
    for (replans, calls) in [("", 1), ("replans: 1", 2)] {
        let stage = Stage::doing([]);

        let report = stage.run(&format!("{agents}{tasks}{replans}")).await;

        assert_eq!(
            (report.status, stage.script.requests().len()),
            (RunStatus::Failed, calls)
        );
        assert_eq!(stage.last().prompt.contains("- spare: Helps"), calls == 2);
        assert!(!stage.last().prompt.contains("keyless"));
    }
}

#[tokio::test]
async fn the_retry_model_has_later_attempts_and_replacements() {
    let stage = coordinated([
        add(json!([job("b", "true", json!({"replaces": "a"}))])),
        "No.".into(),
    ]);
    let strong = Script::turns(["I tried."]);
    let engine = stage
        .builder()
        .model("test/strong", strong.clone())
        .build()
        .unwrap();
    let yaml = "{replans: 1, agents: {dev: {tools: bash, retry_model: test/strong}},
        tasks: [{id: a, description: 'true', checks: 'false', retries: 1, retry_delay: 1ms}]}";

    engine.run(team(yaml), Job::goal("Go")).await.unwrap();

    assert_eq!(strong.requests().len(), 3);
    assert_has(
        &strong.requests()[0].prompt,
        "## What it reported\nI ran true",
    );
}

/// Makes plans, additions and work at random. Tasks make and delete the files that the checks want.
struct Dice(Mutex<(fastrand::Rng, usize)>);

impl Dice {
    fn tasks(&self, known: &[&str], failed: &[&str]) -> Value {
        let (dice, count) = &mut *self.0.lock().unwrap();
        let mut known: Vec<String> = known.iter().map(|id| (*id).to_owned()).collect();
        let mut tasks = Vec::new();
        for _ in 0..dice.usize(1..4) {
            *count += 1;
            let commands = [
                "touch x",
                "touch y",
                "touch x y",
                "touch x y",
                "rm -f x",
                "block",
                "echo no > kept",
                "echo yes > kept",
            ];
            let depends_on: Vec<&String> = known.iter().filter(|_| dice.u8(..4) == 0).collect();
            let replaces = dice.choice(failed).filter(|_| dice.u8(..4) > 0);
            let id = format!("t{count}");
            tasks.push(job(
                &id,
                dice.choice(commands).unwrap(),
                json!({"depends_on": depends_on, "replaces": replaces}),
            ));
            known.push(id);
        }
        json!(tasks)
    }

    fn turn(&self, seen: &Seen) -> Turn {
        if let Some(turn) = work(seen) {
            return turn;
        }
        let headings = seen
            .prompt
            .lines()
            .filter_map(|line| line.strip_prefix("## Task ")?.split_once(' '));
        let known: Vec<&str> = headings.clone().map(|(id, _)| id).collect();
        let failed: Vec<&str> = headings
            .filter(|(_, rest)| *rest == "(failed)")
            .map(|(id, _)| id)
            .collect();
        let roll = self.0.lock().unwrap().0.u8(..10);
        let looks_wrong =
            !failed.is_empty() || seen.prompt.contains("FAILS") || seen.prompt.contains("put back");
        match roll {
            _ if seen.prompt.starts_with("Plan") => plan(self.tasks(&[], &[])),
            0 => "No.\nBLOCKED".into(),
            2.. if looks_wrong && seen.turn < 4 => add(self.tasks(&known, &failed)),
            _ => "All is well.".into(),
        }
    }
}

fn counts_as_done(report: &Report, id: &str) -> bool {
    let task = task(report, id);
    task.status == TaskStatus::Done
        || task
            .replaced_by
            .as_ref()
            .is_some_and(|next| counts_as_done(report, next))
}

#[tokio::test]
async fn over_random_plans_failures_and_replans_a_run_is_done_exactly_when_it_has_earned_it() {
    let mut kinds = HashSet::new();
    for seed in 0..120 {
        let dice = Arc::new(Dice(Mutex::new((fastrand::Rng::with_seed(seed), 0))));
        let stage = Stage::doing([]);
        stage.write("kept", "yes\n");
        let engine = stage
            .builder()
            .model(MODEL, Script::new(move |seen| dice.turn(seen)))
            .build()
            .unwrap();
        let yaml = format!(
            "{DEV}checks: [test -f x, test -f y]\nprotect: kept\nreplans: {}",
            seed % 4
        );

        let mut report = engine.run(team(&yaml), Job::goal("Go")).await.unwrap();
        if seed % 3 == 0 {
            report = engine
                .resume(&report.run, Resume::default().retry_failed())
                .await
                .unwrap()
                .finish()
                .await
                .unwrap();
        }

        let rule = [
            report
                .tasks
                .iter()
                .all(|task| counts_as_done(&report, &task.id)),
            stage.path("x").exists() && stage.path("y").exists(),
            stage.read("kept") == "yes\n",
            !report.output.as_ref().unwrap().ends_with("BLOCKED"),
        ];
        assert_eq!(
            report.status == RunStatus::Done,
            rule == [true; 4],
            "seed {seed}: {rule:?} {report:#?}"
        );
        kinds.insert((
            rule,
            report.tasks.iter().any(|task| task.replaced_by.is_some()),
        ));
    }
    // Each part of the rule was the only broken one in some run, and a run with a replacement was done.
    for broken in 0..4 {
        let rule: [bool; 4] = std::array::from_fn(|part| part != broken);
        assert!(
            kinds.contains(&(rule, true)) || kinds.contains(&(rule, false)),
            "{rule:?}"
        );
    }
    assert!(kinds.contains(&([true; 4], true)));
}
