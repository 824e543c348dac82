//! The names under which the journal stores a run. They are part of the stored format.
//!
//! A step's key is a path, such as the task, the attempt, the turn and the call's index in the
//! reply. Parallel work ends in any order and providers repeat call ids, so neither could name it.

use std::fmt;
use std::marker::PhantomData;

use muster_tools::digest;
use serde::{Deserialize, Serialize};

use super::records::{
    AgentSetup, AssignmentRecord, Checkpoint, ControlRecord, ConversationRecord, Decline,
    Definition, EvidenceRecord, GraphRecord, InputsRecord, KeptTask, OpenedWorktree, Pack,
    PeriodRecord, QueueRecord, RefRecord, SavedWork, SentMail, StartRecord, TrialOrder,
};
use crate::types::{Check, Evidence, GateKind, Link, Post, Risk, TestResults};

/// Longer text would not fit an index, so its digest stands for it.
const LONGEST_SEGMENT: usize = 200;

/// Any text as one segment of a key.
fn segment(text: &str) -> String {
    if text.len() > LONGEST_SEGMENT {
        return digest(text);
    }
    text.replace('%', "%25")
        .replace('/', "%2F")
        .replace('\0', "%00")
}

/// A segment that no other process will pick.
fn unique_segment() -> String {
    format!("{:016x}", fastrand::u64(..))
}

/// Names a step of a run: a conversation, a tool call, a graph, a gate or a check.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct StepKey(String);

impl StepKey {
    pub fn new(key: impl Into<String>) -> Self {
        Self(key.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The graph of a goal, a team file's tasks or a lone agent.
    pub fn main_graph() -> Self {
        Self::new("task")
    }

    /// The run's own checks: `start`, or the number of a later verification.
    pub fn run_checks(which: impl fmt::Display) -> Self {
        Self(format!("checks/{which}"))
    }

    /// Why the merge queue has a tree checked: for the work of a conversation, or as the `baseline` of later work.
    pub fn landing(what: impl fmt::Display) -> Self {
        Self(format!("landing/{what}"))
    }

    pub fn is_a_landing(&self) -> bool {
        self.0.starts_with("landing/")
    }

    /// A step inside this one.
    pub fn inner(&self, name: impl fmt::Display) -> Self {
        Self(format!("{self}/{name}"))
    }

    /// For commands that run afresh each time.
    pub fn unique(kind: &str) -> Self {
        Self(format!("{kind}/{}", unique_segment()))
    }

    /// Of an attempt: its conversation after the merge queue has sent it back so many times.
    pub fn sent_back(&self, times: u32) -> Self {
        match times {
            0 => self.clone(),
            _ => Self(format!("{self}/back/{times}")),
        }
    }

    /// Of a conversation: its work as it comes to the queue after so many reviews.
    pub fn reviewed(&self, times: u32) -> Self {
        match times {
            0 => self.clone(),
            _ => Self(format!("{self}/reviewed/{times}")),
        }
    }

    /// Of a conversation: a review of its work.
    pub fn review(&self, number: u32) -> Self {
        Self(format!("{self}/review/{number}"))
    }

    pub fn is_a_review(&self) -> bool {
        self.0.rsplit('/').nth(1) == Some("review")
    }

    /// Undoes [`Self::reviewed`].
    pub fn before_reviews(&self) -> &str {
        let parts = self
            .0
            .rsplit_once("/reviewed/")
            .filter(|(_, times)| !times.contains('/'));
        parts.map_or(&self.0, |(conversation, _)| conversation)
    }

    /// Of a graph.
    pub fn attempt(&self, task: &str, number: u32) -> Self {
        Self(format!("{self}/{}/attempt/{number}", segment(task)))
    }

    /// Of a graph: the gate before a round. A retry or added tasks change what it would start.
    pub fn round(&self, round: u32, epoch: u32, additions: usize) -> Self {
        match additions {
            0 => Self(format!("{self}/round/{round}/{epoch}")),
            _ => Self(format!("{self}/round/{round}/{epoch}/added/{additions}")),
        }
    }

    /// Of a conversation.
    pub fn tool_call(&self, turn: u32, index: usize) -> Self {
        Self(format!("{self}/turn/{turn}/call/{index}"))
    }

    /// An outside agent's request has no place in a reply, so it is named by what it asks and how often it has.
    pub fn request(&self, digest: &str, times_settled: u32) -> Self {
        Self::new(format!("{self}/request/{digest}/{times_settled}"))
    }

    /// The gate for a side effect that was cut after so many intents.
    pub fn unknown_outcome(&self, intents: u32) -> Self {
        Self(format!("{self}/unknown/{intents}"))
    }

    /// The step afresh, after it failed in the epoch before this one.
    pub fn retry(&self, epoch: u32) -> Self {
        Self(format!("{self}/retry/{epoch}"))
    }

    /// The step afresh, after its inputs changed so many times.
    pub fn redo(&self, changes: usize) -> Self {
        match changes {
            0 => self.clone(),
            _ => Self(format!("{self}/redo/{changes}")),
        }
    }

    /// Whether the log of this name belongs to this step, or to one inside it.
    pub fn owns(&self, log: &str) -> bool {
        let Some((_folder, step)) = log.split_once('/') else {
            return false;
        };
        step.strip_prefix(&self.0)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

impl fmt::Display for StepKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Steps of different kinds may share a key.
#[derive(Debug, Clone, Copy, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum StepKind {
    Ask,
    Graph,
    #[strum(to_string = "gate/{0}")]
    Gate(GateKind),
    Check,
    Effect,
}

/// Names a message in its run.
#[derive(Debug, Clone)]
pub(crate) struct MailId(String);

impl MailId {
    pub fn random() -> Self {
        Self(unique_segment())
    }

    pub fn of(log: &Log<SentMail>) -> Self {
        Self(log.name.rsplit('/').next().unwrap_or_default().to_owned())
    }
}

/// One append-only log, whose records are `T`.
pub(crate) struct Log<T> {
    name: String,
    records: PhantomData<fn() -> T>,
}

impl<T> Log<T> {
    pub(super) fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            records: PhantomData,
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The result of a step that is not a conversation.
    pub fn result(step: &StepKey) -> Self {
        Self::named(format!("once/{step}"))
    }
}

impl Log<Definition> {
    pub fn definition() -> Self {
        Self::named("definition")
    }
}

impl Log<Vec<KeptTask>> {
    /// With worktrees, in the order of their commits.
    pub fn kept_tasks() -> Self {
        Self::named("kept")
    }
}

impl Log<AgentSetup> {
    pub fn coordinator_setup() -> Self {
        Self::named("setup/coordinator")
    }

    pub fn reviewer_setup() -> Self {
        Self::named("setup/reviewer")
    }

    pub fn agent_setup(agent: &str) -> Self {
        Self::named(format!("setup/agent/{agent}"))
    }
}

impl Log<ConversationRecord> {
    pub fn conversation(key: &StepKey) -> Self {
        Self::named(format!("talk/{key}"))
    }
}

impl Log<GraphRecord> {
    pub fn graph(key: &StepKey) -> Self {
        Self::named(format!("graph/{key}"))
    }

    pub fn step(&self) -> StepKey {
        StepKey::new(self.name.strip_prefix("graph/").unwrap_or_default())
    }
}

impl Log<Check> {
    pub fn check(step: &StepKey, index: usize) -> Self {
        Self::named(format!("once/{step}/check/{index}"))
    }
}

impl Log<StartRecord> {
    pub fn start() -> Self {
        Self::named("verification/start")
    }
}

impl Log<String> {
    /// The fingerprint of a folder as a check left it.
    pub fn files_after_check(step: &StepKey, index: usize) -> Self {
        Self::named(format!("checked/{step}/{index}"))
    }
}

impl Log<TestResults> {
    pub fn tests_of_check(step: &StepKey, index: usize) -> Self {
        Self::named(format!("checked/{step}/{index}/tests"))
    }
}

impl Log<EvidenceRecord> {
    /// `files` is a tree's hash, or a folder's fingerprint.
    pub fn evidence(files: &str) -> Self {
        Self::named(format!("evidence/{files}"))
    }
}

impl Log<PeriodRecord> {
    pub fn periods() -> Self {
        Self::named("verification/periods")
    }
}

impl Log<QueueRecord> {
    pub fn queue() -> Self {
        Self::named("queue")
    }
}

impl Log<OpenedWorktree> {
    pub fn opened_worktree(conversation: &StepKey) -> Self {
        Self::named(format!("opened/{conversation}"))
    }
}

impl Log<SavedWork> {
    pub fn saved_work(conversation: &StepKey) -> Self {
        Self::named(format!("saved/{conversation}"))
    }

    /// As a worker saved it, before the conductor gave the commit its message.
    pub fn handed_in(conversation: &StepKey) -> Self {
        Self::named(format!("handed-in/{conversation}"))
    }
}

impl Log<InputsRecord> {
    pub fn inputs(kind: StepKind, step: &StepKey) -> Self {
        Self::named(format!("inputs/{kind}/{step}"))
    }
}

impl Log<u64> {
    /// The milliseconds that an attempt has worked, in parts. Each process has a log of its own.
    pub fn new_time_worked(attempt: &StepKey) -> Self {
        Self::named(format!("clock/{attempt}/{}", unique_segment()))
    }
}

impl Log<()> {
    /// One record for each time that a flow's side effect was about to start.
    pub fn intents(step: &StepKey) -> Self {
        Self::named(format!("intent/{step}"))
    }

    /// Has a record once a flow has gone on without this gate.
    pub fn dropped_gate(gate: &StepKey) -> Self {
        Self::named(format!("dropped/{gate}"))
    }

    pub fn mail_delivered(mail: &MailId, agent: &str) -> Self {
        Self::named(format!("mail/delivered/{}/{}", mail.0, segment(agent)))
    }
}

impl Log<ControlRecord> {
    /// The gate opens at position 0, and closes at 1.
    pub fn gate(id: &str) -> Self {
        Self::named(format!("control/gate/{id}"))
    }

    pub fn risk(risk: &Risk) -> Self {
        Self::named(format!("control/risk/{:.16}", digest(risk.identity())))
    }

    pub fn guidance(id: &str) -> Self {
        Self::named(format!("control/told/{id}"))
    }

    pub fn new_hearing() -> Self {
        Self::named(format!("control/heard/{}", unique_segment()))
    }

    pub fn parent() -> Self {
        Self::named("control/parent")
    }

    pub fn amendments() -> Self {
        Self::named("control/amendment")
    }

    /// One record for each epoch that ended.
    pub fn endings() -> Self {
        Self::named("control/ending")
    }

    pub fn cancellation() -> Self {
        Self::named("control/cancelled")
    }
}

impl Log<SentMail> {
    pub fn mail_sent(mail: &MailId) -> Self {
        Self::named(format!("mail/sent/{}", mail.0))
    }
}

impl Log<Post> {
    pub fn new_post() -> Self {
        Self::named(format!("blackboard/{}", unique_segment()))
    }
}

impl Log<AssignmentRecord> {
    pub fn assignment(id: &str) -> Self {
        Self::named(format!("commission/{id}"))
    }
}

impl Log<TrialOrder> {
    pub fn trial(id: &str) -> Self {
        Self::named(format!("trial/{id}"))
    }
}
impl Log<Evidence> {
    pub fn trial_result(id: &str) -> Self {
        Self::named(format!("trial/{id}/result"))
    }
}
impl Log<Pack> {
    pub fn pack(commit: &str) -> Self {
        Self::named(format!("packs/{commit}"))
    }
}
impl Log<RefRecord> {
    pub fn refs() -> Self {
        Self::named("refs")
    }
}
impl Log<Checkpoint> {
    pub fn checkpoints(conversation: &StepKey) -> Self {
        Self::named(format!("files/{conversation}"))
    }
}
impl Log<Decline> {
    pub fn new_decline(epoch: u32) -> Self {
        Self::named(format!("declined/{epoch}/{}", unique_segment()))
    }
}

/// All logs whose names start in the same way, and whose records are `T`.
pub(crate) struct Logs<T>(pub(super) Log<T>);

impl Logs<ControlRecord> {
    pub fn control() -> Self {
        Self(Log::named("control/"))
    }
}

impl Logs<AgentSetup> {
    pub fn setups() -> Self {
        Self(Log::named("setup/"))
    }
}

impl Log<Link> {
    pub fn link(url: &str) -> Self {
        Self::named(format!("links/{:.16}", muster_tools::digest(url)))
    }
}

impl Logs<EvidenceRecord> {
    pub fn evidence() -> Self {
        Self(Log::named("evidence/"))
    }
}

impl Logs<Link> {
    pub fn links() -> Self {
        Self(Log::named("links/"))
    }
}

impl Logs<GraphRecord> {
    pub fn graphs() -> Self {
        Self(Log::named("graph/"))
    }
}

impl Logs<ConversationRecord> {
    /// Those in which the coordinator wrote a goal's first plan.
    pub fn planning() -> Self {
        Self(Log::named("talk/plan/round/"))
    }

    /// The conversations that this one started by asking teammates, at any depth.
    pub fn conversations_inside(key: &StepKey) -> Self {
        Self(Log::named(format!("talk/{key}/turn/")))
    }
}

impl Logs<Check> {
    pub fn checks(step: &StepKey) -> Self {
        Self(Log::named(format!("once/{step}/check/")))
    }
}

impl Logs<serde_json::Value> {
    /// The results of the steps inside this one.
    pub fn results_inside(step: &StepKey) -> Self {
        Self(Log::named(format!("once/{step}/")))
    }
}

impl Logs<InputsRecord> {
    pub fn inputs() -> Self {
        Self(Log::named("inputs/"))
    }
}

impl Logs<u64> {
    pub fn time_worked(attempt: &StepKey) -> Self {
        Self(Log::named(format!("clock/{attempt}/")))
    }
}

impl Logs<SentMail> {
    pub fn mail_sent() -> Self {
        Self(Log::named("mail/sent/"))
    }
}

impl Logs<()> {
    pub fn mail_delivered() -> Self {
        Self(Log::named("mail/delivered/"))
    }
}

impl Logs<Pack> {
    pub fn packs() -> Self {
        Self(Log::named("packs/"))
    }
}
impl Logs<AssignmentRecord> {
    pub fn assignments() -> Self {
        Self(Log::named("commission/"))
    }
}
impl Logs<Decline> {
    pub fn declines(epoch: u32) -> Self {
        Self(Log::named(format!("declined/{epoch}/")))
    }
}
impl Logs<Post> {
    pub fn posts() -> Self {
        Self(Log::named("blackboard/"))
    }
}
