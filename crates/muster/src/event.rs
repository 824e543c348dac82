//! The one kind of event that the library, the terminal and every other front end read.

use std::time::{Duration, SystemTime};

use muster_journal::{EventRow, JournalError};
use serde::{Deserialize, Serialize};

use crate::run::decode;
use crate::{AgentState, Decision, GateKind, Mail, RunStatus, TaskStatus};

/// Something that happened in a run.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Event {
    /// The run's id.
    pub run: String,
    /// From 1 with no gaps. A `Delta` is not stored, and repeats the number of the event before it.
    pub seq: u64,
    /// Written as RFC 3339, in UTC.
    #[serde(serialize_with = "rfc3339")]
    pub time: SystemTime,
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
}

/// What happened. `task` is a task's id, or the key of a flow's step.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "docs/cli.md has a table of the fields")]
pub enum EventKind {
    /// The run started, resumed, paused or ended.
    #[non_exhaustive]
    Run {
        status: RunStatus,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        models: Vec<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        max_tokens: Option<u64>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        max_cost: Option<f64>,
    },
    /// A task graph is about to run.
    #[non_exhaustive]
    Plan { tasks: Vec<PlannedTask> },
    /// A task changed status, or an attempt failed (`pending`, with `error`).
    #[non_exhaustive]
    Task {
        task: String,
        agent: Option<String>,
        status: TaskStatus,
        attempt: u32,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<String>,
    },
    /// A conversation started (`running`) or ended.
    #[non_exhaustive]
    Agent {
        task: String,
        agent: String,
        conversation: String,
        status: TaskStatus,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        verdict: Option<String>,
    },
    /// An agent's state changed.
    #[non_exhaustive]
    State {
        task: String,
        agent: String,
        from: AgentState,
        to: AgentState,
        /// The tool calls that it is about to make, in a few words.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        calls: String,
    },
    /// One try at a model call ended.
    #[non_exhaustive]
    LlmCall {
        task: String,
        agent: String,
        model: String,
        turn: u32,
        input_tokens: u64,
        output_tokens: u64,
        cost_usd: Option<f64>,
        duration_ms: u64,
        /// The server reported no usage.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        estimated: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<String>,
    },
    /// A tool call ended, or a check (`tool` is `check`).
    #[non_exhaustive]
    ToolCall {
        task: String,
        agent: String,
        tool: String,
        subject: String,
        is_error: bool,
        duration_ms: u64,
    },
    /// A message was sent.
    Message(Mail),
    /// A gate opened, or was decided.
    #[non_exhaustive]
    Gate {
        id: String,
        kind: GateKind,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        prompt: Option<String>,
        decision: Option<Decision>,
    },
    /// A risk was recorded.
    #[non_exhaustive]
    Risk { text: String },
    /// A piece of a reply, live only.
    #[non_exhaustive]
    Delta {
        task: String,
        agent: String,
        text: String,
    },
}

/// A node of a task graph.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlannedTask {
    /// Its id.
    pub id: String,
    /// The start of its description.
    pub description: String,
    /// `None` until the scheduler picks one.
    pub agent: Option<String>,
    /// The tasks that it waits for.
    pub depends_on: Vec<String>,
}

impl Event {
    pub(crate) fn from_row(run: &str, row: &EventRow) -> Result<Self, JournalError> {
        Ok(Self {
            run: run.to_owned(),
            seq: row.seq,
            time: time_of(row.time),
            kind: decode(&row.body)?,
        })
    }
}

pub(crate) fn rfc3339<S: serde::Serializer>(
    time: &SystemTime,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&humantime::format_rfc3339_millis(*time))
}

pub(crate) fn time_of(millis: i64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(millis.unsigned_abs())
}

pub(crate) fn now_millis() -> i64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .map_or(0, |since| since.as_millis() as i64)
}

/// Implements `Display` with the name that a unit variant has in JSON.
macro_rules! display_as_in_json {
    ($($kind:ty),+) => {$(
        impl std::fmt::Display for $kind {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.serialize(f)
            }
        }
    )+};
}

display_as_in_json!(RunStatus, TaskStatus, GateKind, AgentState, crate::Choice);
