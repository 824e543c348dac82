//! The fold on events with made-up times. `tests/engine/view.rs` has it on real runs.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::SpanKind::{Budget, Gate, Stopped, Work};
use super::{Activity, RunView, SpanKind, TaskView};
use crate::types::{Event, TaskStatus};

struct Fold(RunView);

impl Fold {
    /// A run that starts at second 0.
    fn new(max_tokens: Option<u64>) -> Self {
        let mut fold = Self(RunView::new("run"));
        let start = json!({"status": "running", "models": ["m"], "max_tokens": max_tokens});
        fold.event(0, "run", start);
        fold
    }

    /// With these tasks planned and started.
    fn running(max_tokens: Option<u64>, ids: &[&str]) -> Self {
        let mut fold = Self::new(max_tokens);
        fold.plan(ids, false);
        for id in ids {
            fold.task(0, id, "running");
        }
        fold
    }

    fn event(&mut self, second: u64, kind: &str, mut fields: Value) {
        fields["type"] = kind.into();
        self.0.apply(&Event {
            run: "run".to_owned(),
            seq: self.0.seq + 1,
            time: SystemTime::UNIX_EPOCH + Duration::from_secs(second),
            kind: serde_json::from_value(fields).unwrap(),
        });
    }

    fn status(&mut self, second: u64, status: &str) {
        self.event(second, "run", json!({"status": status}));
    }

    fn plan(&mut self, ids: &[&str], added: bool) {
        let planned = |id| json!({"id": id, "description": "", "depends_on": []});
        let tasks: Vec<Value> = ids.iter().map(planned).collect();
        self.event(0, "plan", json!({"tasks": tasks, "added": added}));
    }

    fn task(&mut self, second: u64, id: &str, status: &str) {
        let fields = json!({"task": id, "agent": "dev", "status": status, "attempt": 1});
        self.event(second, "task", fields);
    }

    fn step(&mut self, key: &str, conversation: &str, status: &str) {
        let fields =
            json!({"task": key, "agent": "dev", "conversation": conversation, "status": status});
        self.event(0, "agent", fields);
    }

    fn state(&mut self, second: u64, id: &str, to: &str, calls: &str) {
        let fields = json!({"task": id, "agent": "dev", "from": "idle", "to": to, "calls": calls});
        self.event(second, "state", fields);
    }

    fn tool(&mut self, second: u64, id: &str, tool: &str, seconds: u64, is_error: bool) {
        let fields = json!({"task": id, "agent": "dev", "tool": tool, "subject": "",
            "is_error": is_error, "duration_ms": seconds * 1000});
        self.event(second, "tool_call", fields);
    }

    fn failed_call(&mut self, input_tokens: u64, cost: Option<f64>, held_tokens: u64) {
        let fields = json!({"task": "a", "agent": "dev", "model": "m", "turn": 1, "error": "broke",
            "input_tokens": input_tokens, "output_tokens": 0, "cost_usd": cost, "duration_ms": 0,
            "held": {"tokens": held_tokens, "cost_usd": 0.0}});
        self.event(0, "llm_call", fields);
    }

    fn open(&mut self, second: u64, id: &str, kind: &str) {
        self.event(
            second,
            "gate",
            json!({"id": id, "kind": kind, "prompt": "?"}),
        );
    }

    fn decide(&mut self, second: u64, id: &str, kind: &str, answer: Option<&str>) {
        let choice = answer.map_or("approved", |_| "answered");
        let fields =
            json!({"id": id, "kind": kind, "decision": {"choice": choice, "message": answer}});
        self.event(second, "gate", fields);
    }

    fn named(&self, name: &str) -> &TaskView {
        self.0.tasks.iter().find(|task| task.name == name).unwrap()
    }

    /// Each span's kind, and the second at which it starts.
    fn spans(&self, name: &str) -> Vec<(SpanKind, u64)> {
        let second = |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).unwrap();
        let spans = self.named(name).timeline.spans.iter();
        spans
            .map(|span| (span.kind, second(span.start).as_secs()))
            .collect()
    }
}

#[test]
fn time_at_a_gate_is_not_work_although_another_gate_stays_open() {
    let mut fold = Fold::running(None, &["a", "b"]);
    for id in ["a", "b"] {
        fold.state(2, id, "waiting", "bash make");
        fold.open(2, id, "tool");
    }
    fold.decide(60, "a", "tool", None);
    fold.tool(65, "a", "bash", 5, false);
    fold.state(65, "a", "thinking", "");
    fold.task(66, "a", "done");

    assert_eq!(fold.spans("a"), [(Work, 0), (Gate, 2), (Work, 60)]);
    assert_eq!(fold.named("a").timeline.worked_ms, 8000);
    assert_eq!(fold.named("a").timeline.waited_ms, 58_000);
    assert_eq!(fold.named("b").activity, Some(Activity::Waiting));
    fold.decide(70, "b", "tool", None);
    assert_eq!(fold.named("b").activity, Some(Activity::Acting));
}

#[test]
fn a_killed_run_stopped_at_its_owners_last_event() {
    let mut fold = Fold::running(None, &["a"]);
    fold.open(3, "g", "plan");
    fold.decide(30, "g", "plan", None);
    fold.status(60, "running");
    fold.task(62, "a", "done");

    assert_eq!(fold.spans("a"), [(Work, 0), (Stopped, 3), (Work, 60)]);
    assert_eq!(fold.named("a").timeline.worked_ms, 5000);
}

#[test]
fn waits_for_the_budget_are_not_work_and_a_top_up_raises_it() {
    let mut fold = Fold::running(Some(100), &["a"]);
    fold.tool(1, "a", "bash", 1, false);
    fold.state(5, "a", "thinking", "");
    fold.open(6, "g", "budget");
    fold.state(6, "a", "waiting", "");
    fold.status(6, "paused");
    assert_eq!(fold.named("a").activity, Some(Activity::OutOfBudget));
    fold.decide(20, "g", "budget", Some(" 900 "));
    fold.status(20, "running");
    fold.state(20, "a", "thinking", "");

    let expected = [(Work, 0), (Budget, 1), (Work, 5), (Budget, 6), (Work, 20)];
    assert_eq!(fold.spans("a"), expected);
    assert_eq!(fold.0.budget.tokens, Some(900));
}

#[test]
fn a_failed_call_counts_for_what_it_was_charged_and_what_it_holds() {
    let mut fold = Fold::running(None, &["a"]);
    fold.failed_call(0, None, 70);
    fold.failed_call(10, Some(0.5), 30);
    fold.status(0, "paused");

    assert_eq!(fold.0.usage.input_tokens, 10);
    assert_eq!(fold.0.usage.cost_usd, Some(0.5));
    assert_eq!(fold.0.costs.models["m"], fold.0.usage);
    assert_eq!(fold.0.held.tokens, 100);
    let resume =
        json!({"status": "running", "models": ["m"], "held": {"tokens": 250, "cost_usd": 0}});
    fold.event(0, "run", resume);
    assert_eq!(fold.0.held.tokens, 250);
}

#[test]
fn an_ended_run_has_no_work_and_no_gates_until_it_is_retried() {
    let mut fold = Fold::running(None, &["a"]);
    fold.open(1, "stays", "tool");
    fold.open(1, "goes", "tool");
    fold.status(2, "failed");
    assert_eq!(fold.named("a").status, TaskStatus::Skipped);
    assert_eq!(fold.0.under_way().count() + fold.0.gates().len(), 0);

    let withdrawal = json!({"id": "goes", "kind": "tool", "withdrawn": true});
    fold.event(9, "gate", withdrawal);
    fold.status(9, "running");

    assert_eq!(fold.0.counts().running, 1);
    assert_eq!(fold.spans("a"), [(Work, 0), (Work, 9)]);
    let open: Vec<_> = fold.0.gates().map(|open| &open.gate.id).collect();
    assert_eq!(open, ["stays"]);
}

#[test]
fn work_that_is_redone_replaces_what_failed() {
    let mut fold = Fold::new(None);
    fold.step("ask", "ask", "running");
    fold.step("ask", "ask", "done");
    fold.plan(&["a"], false);
    fold.plan(&["b"], true);
    fold.task(0, "a", "failed");
    fold.tool(0, "checks", "check", 0, true);
    fold.tool(0, "checks", "check", 0, false);
    assert_eq!(fold.named("checks").status, TaskStatus::Failed);
    fold.status(0, "failed");

    fold.status(0, "running");
    fold.step("ask", "ask/retry/1", "running");
    fold.step("ask", "ask/retry/1", "done");
    fold.plan(&["a"], false);
    fold.task(0, "a", "done");
    fold.tool(0, "checks", "check", 0, false);

    assert_eq!(fold.named("ask").conversations.len(), 2);
    assert!(fold.named("a").is_superseded && fold.named("b").is_superseded);
    assert_eq!(fold.named("a (2)").status, TaskStatus::Done);
    assert_eq!(fold.named("checks").status, TaskStatus::Done);
    assert_eq!(fold.0.counts().total, 1);
}

#[test]
fn steps_that_overlap_stand_side_by_side() {
    let mut fold = Fold::running(None, &["a"]);
    fold.step("left", "left", "running");
    fold.step("right", "right", "running");
    fold.step("left", "left", "done");
    fold.step("right", "right", "done");
    fold.step("last", "last", "running");

    assert_eq!(fold.named("right").needs, [0]);
    assert_eq!(fold.named("last").needs, [1, 2]);
}

#[test]
fn only_the_end_of_a_streaming_reply_is_kept() {
    let mut fold = Fold::running(None, &["a"]);
    for text in ["宽".repeat(1000), "end".to_owned()] {
        fold.event(
            0,
            "delta",
            json!({"task": "a", "agent": "dev", "text": text}),
        );
    }

    let detail = &fold.named("a").detail;
    assert!(detail.ends_with("宽end") && detail.len() < 700, "{detail}");
}

#[test]
fn dependants_move_along_a_chain_of_replacements_and_close_no_cycle() {
    let mut fold = Fold::new(None);
    let first = json!([{"id": "a", "description": "", "depends_on": []},
        {"id": "c", "description": "", "depends_on": ["a"]}]);
    fold.event(0, "plan", json!({"tasks": first}));
    for (round, failed, replacement) in [(1, "a", "b"), (2, "b", "d")] {
        fold.task(0, failed, "failed");
        let blocked = json!({"task": "c", "status": "blocked", "attempt": 0});
        fold.event(0, "task", blocked);
        fold.tool(0, &format!("checks/{round}"), "check", 0, true);
        let added =
            json!([{"id": replacement, "description": "", "depends_on": [], "replaces": failed}]);
        fold.event(0, "plan", json!({"tasks": added, "added": true}));

        assert_eq!(fold.named(failed).replaced_by.as_deref(), Some(replacement));
        assert_eq!(fold.named(failed).seq, fold.0.seq);
        assert_eq!(fold.named("c").seq, fold.0.seq);
    }
    fold.task(0, "d", "done");
    fold.task(0, "c", "done");
    fold.tool(0, "checks/3", "check", 0, false);

    let order = ["a", "checks/1", "b", "checks/2", "d", "c", "checks/3"];
    for pair in order.windows(2) {
        assert_eq!(fold.named(pair[1]).needs, [fold.named(pair[0]).index]);
    }
    assert_eq!(fold.0.counts().failed, 2);
}

#[test]
fn only_a_plan_that_follows_an_agents_step_can_be_sent_back() {
    let mut fold = Fold::new(None);
    fold.tool(0, "checks/start", "check", 0, true);
    fold.open(0, "listed", "plan");
    fold.step("answer", "answer/1", "running");
    fold.step("answer", "answer/1", "done");
    fold.open(0, "added", "plan");

    let takes_message = |open: &super::GateView| open.choices.iter().any(|c| c.message.is_some());
    let gates: Vec<bool> = fold.0.gates().map(takes_message).collect();
    assert_eq!(gates, [false, true]);
}

fn path_of(fold: &Fold) -> Vec<&str> {
    let path = fold
        .0
        .critical_path(SystemTime::UNIX_EPOCH + Duration::from_secs(100));
    path.iter()
        .map(|index| fold.0.tasks()[*index].name.as_str())
        .collect()
}

#[test]
fn the_critical_path_has_the_task_whose_slot_was_waited_for() {
    let mut fold = Fold::new(None);
    fold.plan(&["slow", "other", "quick"], false);
    fold.task(0, "slow", "running");
    fold.task(0, "other", "running");
    fold.task(8, "slow", "done");
    fold.task(8, "quick", "running");
    fold.task(9, "other", "done");
    fold.task(10, "quick", "done");

    assert_eq!(path_of(&fold), ["slow", "quick"]);
}

#[test]
fn the_critical_path_has_a_slow_task_that_failed_and_not_the_merge_queue() {
    let mut fold = Fold::running(None, &["quick", "slow"]);
    fold.tool(1, "checks/landing", "check", 1, false);
    fold.task(1, "quick", "done");
    fold.tool(8, "checks/landing", "check", 1, true);
    fold.task(8, "slow", "failed");
    fold.tool(9, "checks/1", "check", 1, false);

    assert_eq!(path_of(&fold), ["slow", "checks/1"]);
    assert_eq!(fold.named("checks/1").needs, [0, 1]);
}

#[test]
fn an_approved_command_is_at_work_while_another_tasks_gate_is_open() {
    let mut fold = Fold::running(None, &["a", "b"]);
    for id in ["a", "b"] {
        fold.state(2, id, "waiting", "bash make");
        fold.event(2, "gate", json!({"id": id, "kind": "tool", "task": id}));
    }

    fold.decide(60, "a", "tool", None);

    assert_eq!(fold.named("a").activity, Some(Activity::Acting));
    assert_eq!(fold.named("b").activity, Some(Activity::Waiting));
}

#[test]
fn what_is_spent_counts_the_lost_calls_as_the_budget_does() {
    let mut fold = Fold::running(Some(30_000), &["a"]);

    fold.failed_call(255, Some(0.0), 29_745);

    assert_eq!(fold.0.spent().tokens, 30_000);
}

#[test]
fn the_critical_path_has_the_work_between_two_turns_of_the_coordinator() {
    let mut fold = Fold::new(None);
    let review = |fold: &mut Fold, second: u64| {
        for (second, status) in [(second, "running"), (second + 1, "done")] {
            let fields =
                json!({"task": "answer", "agent": "a", "conversation": "c", "status": status});
            fold.event(second, "agent", fields);
        }
    };
    review(&mut fold, 0);
    fold.plan(&["added"], true);
    fold.task(1, "added", "running");
    fold.tool(4, "checks/landing", "check", 1, true);
    fold.tool(9, "checks/landing", "check", 1, false);
    fold.task(9, "added", "done");
    review(&mut fold, 9);

    assert_eq!(path_of(&fold), ["answer", "added", "answer"]);
    assert_eq!(fold.named("checks/landing").status, TaskStatus::Done);
}
