use std::collections::HashMap;
use std::time::Duration;

use macro_rules_attribute::apply;
use muster::{Agent, EventKind, Job, Resume, RunStatus, Scheduler, Task, TaskStatus, Team};
use muster_testkit::{Script, Turn};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::stage::{MODEL, Stage, assert_has, assert_status, task, test_on_both_runtimes};

fn echo() -> Stage {
    Stage::new(Script::new(|seen| {
        match seen.prompt.lines().next().unwrap() {
            "fail" => Turn::error(400, "invalid_request_error"),
            "slow" => Turn::text("slow did").after(Duration::from_secs(60)),
            first => Turn::text(format!("{first} did")).after(Duration::from_secs(1)),
        }
    }))
}

fn order(stage: &Stage) -> Vec<String> {
    stage
        .script
        .requests()
        .iter()
        .map(|seen| seen.prompt.lines().next().unwrap().to_owned())
        .collect()
}

#[tokio::test(start_paused = true)]
async fn a_task_sees_its_direct_dependencies_and_the_last_task_gives_the_output() {
    let stage = echo();

    let report = stage
        .run("tasks: [{id: c, depends_on: b}, {id: b, depends_on: a}, {id: a}]\nagents: {dev: }")
        .await;

    assert_eq!(stage.last().prompt, "c\n\n## Result of task b\nb did");
    assert_eq!(report.output.as_deref(), Some("c did"));
}

#[tokio::test(start_paused = true)]
async fn a_ready_task_does_not_wait_for_an_unrelated_slow_one() {
    let stage = echo();

    stage
        .run("tasks: [{id: slow}, {id: a}, {id: z, depends_on: slow}, {id: b, depends_on: a}, {id: c, depends_on: b}]")
        .await;

    assert_eq!(
        order(&stage)[2..]
            .iter()
            .map(|line| &line[..1])
            .collect::<String>(),
        "bcz"
    );
}

#[tokio::test(start_paused = true)]
async fn a_failure_blocks_only_its_descendants_and_can_be_retried_later() {
    let stage = Stage::new(Script::in_order([
        Turn::error(400, "no"),
        Turn::text("fine"),
    ]));
    let yaml = "{limits: {agents: 1}, tasks: [{id: a}, {id: b, depends_on: a}, {id: c, depends_on: b}, {id: d}]}";

    let first = stage.run(yaml).await;
    let again = stage.resume(&first, Resume::default().retry_failed()).await;

    let statuses: Vec<_> = first.tasks.iter().map(|task| task.status).collect();
    assert_eq!(
        statuses,
        [
            TaskStatus::Failed,
            TaskStatus::Blocked,
            TaskStatus::Blocked,
            TaskStatus::Done
        ]
    );
    assert_status(&again, RunStatus::Done);
    assert_eq!(order(&stage), ["a", "d", "a", "b", "c"]);
}

#[apply(test_on_both_runtimes)]
async fn a_failed_check_fails_the_attempt_and_the_next_one_is_shown_its_output() {
    let stage = Stage::new(Script::new(|seen| {
        match (seen.prompt.contains("lacks 42"), seen.turn) {
            (true, 0) => Turn::bash("touch made"),
            _ => Turn::text("done, honestly"),
        }
    }));
    let yaml = |retries: u32| {
        format!(
            "tasks: [{{id: job, agent: developer, retries: {retries}, retry_delay: 1ms, checks: 'test -f made || ! echo lacks $((6*7))'}}]"
        )
    };

    let without_retry = stage.run(&yaml(0)).await;
    let with_retry = stage.run(&yaml(1)).await;

    assert_status(&without_retry, RunStatus::Failed);
    assert_eq!(without_retry.output, None);
    assert_eq!(
        (with_retry.status, task(&with_retry, "job").attempts),
        (RunStatus::Done, 2)
    );
}

#[tokio::test(start_paused = true)]
async fn an_attempt_times_out() {
    let report = echo()
        .run("tasks: [{id: slow, timeout: 5s, retries: 2}]")
        .await;

    assert_eq!(task(&report, "slow").attempts, 3);
    assert_has(report.error.as_ref().unwrap(), "timed out after 5s");
}

#[tokio::test(start_paused = true)]
async fn each_scheduler_picks_in_its_own_way() {
    let agents = "agents: {x: {capabilities: [数据库]}, y: {role: Writes tests}}";
    let assigned = async |rest: &str| {
        let report = echo().run(&format!("{agents}\n{rest}")).await;
        report
            .tasks
            .iter()
            .map(|task| task.agent.clone().unwrap())
            .collect::<String>()
    };
    let after_slow = "tasks: [{id: slow}, {id: a}, {id: b, depends_on: a}]";

    assert_eq!(
        assigned(&format!("scheduler: round-robin\n{after_slow}")).await,
        "xyx"
    );
    assert_eq!(
        assigned(&format!("scheduler: least-busy\n{after_slow}")).await,
        "xyy"
    );
    assert_eq!(
        assigned(
            "scheduler: capability-match\ntasks: [{id: testing}, {id: 设计数据库表}, {id: a test}]"
        )
        .await,
        "yxy"
    );
    let stage = echo();
    stage
        .run("{limits: {agents: 1}, tasks: [{id: lone}, {id: root}, {id: leaf, depends_on: root}]}")
        .await;
    assert_eq!(order(&stage)[0], "root");
}

/// For each task: whether it fails, how long it takes, and picks among the tasks before it.
type Nodes = Vec<(bool, u64, Vec<prop::sample::Index>)>;

async fn check_graph(nodes: Nodes, slots: usize, scheduler: Scheduler) {
    let needs = |place: usize| {
        nodes[place]
            .2
            .iter()
            .filter(move |_| place > 0)
            .map(move |pick| pick.index(place))
    };
    let plan: Vec<_> = nodes
        .iter()
        .map(|(fails, millis, _)| (*fails, Duration::from_millis(*millis)))
        .collect();
    let stage = Stage::new(Script::new(move |seen| {
        let (fails, delay) = plan[seen
            .prompt
            .lines()
            .next()
            .unwrap()
            .parse::<usize>()
            .unwrap()];
        if fails {
            Turn::error(400, "no")
        } else {
            Turn::text("fine")
        }
        .after(delay)
    }));
    let mut team = Team::new()
        .model(MODEL)
        .agent(Agent::new("x"))
        .agent(Agent::new("y"));
    for place in (0..nodes.len()).rev() {
        let task = Task::new(place.to_string(), place.to_string())
            .retries(place as u32 % 2, Duration::from_millis(5));
        team = team.task(needs(place).fold(task, |task, need| task.depends_on(need.to_string())));
    }

    let report = stage
        .engine()
        .run(team.max_agents(slots).scheduler(scheduler), Job::tasks())
        .await
        .unwrap();

    let mut now: HashMap<usize, TaskStatus> = HashMap::new();
    for event in stage.events(&report).await {
        let EventKind::Task { task, status, .. } = event.kind else {
            continue;
        };
        let place = task.parse().unwrap();
        assert!(
            status != TaskStatus::Running
                || needs(place).all(|need| now[&need] == TaskStatus::Done)
        );
        now.insert(place, status);
        assert!(
            now.values()
                .filter(|status| **status == TaskStatus::Running)
                .count()
                <= slots
        );
    }
    for (place, (fails, ..)) in nodes.iter().enumerate() {
        let expected = match (
            needs(place).all(|need| now[&need] == TaskStatus::Done),
            fails,
        ) {
            (false, _) => TaskStatus::Blocked,
            (true, true) => TaskStatus::Failed,
            (true, false) => TaskStatus::Done,
        };
        assert_eq!(task(&report, &place.to_string()).status, expected);
    }
    assert_eq!(
        report.status == RunStatus::Done,
        nodes.iter().all(|(fails, ..)| !fails)
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn random_graphs_with_random_failures_end_in_dependency_order(
        nodes in prop::collection::vec((prop::bool::weighted(0.15), 0..50_u64, prop::collection::vec(any::<prop::sample::Index>(), 0..3)), 1..25),
        slots in 1..6_usize,
        scheduler in prop::sample::select(&[Scheduler::DependencyFirst, Scheduler::RoundRobin, Scheduler::LeastBusy, Scheduler::CapabilityMatch][..]),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap();
        runtime.block_on(check_graph(nodes, slots, scheduler));
    }
}
