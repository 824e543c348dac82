//! Where a run stands, as read from the journal by any process.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::SystemTime;

use muster_journal::{Journal, JournalError, RunRow, Totals};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::run::Standing;
use crate::{EventKind, Gate, graph};

/// A run's status.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunStatus {
    /// A live process owns it.
    Running,
    /// It waits at a gate.
    Paused,
    /// Its process was stopped. It can be resumed.
    Interrupted,
    /// It ended, and every task and check passed.
    Done,
    /// It ended with a failure.
    Failed,
    /// A person ended it.
    Cancelled,
}

impl RunStatus {
    const ALL: [Self; 6] = [
        Self::Running,
        Self::Paused,
        Self::Interrupted,
        Self::Done,
        Self::Failed,
        Self::Cancelled,
    ];
    pub(crate) const UNENDED: &[&str] = &["running", "paused", "interrupted"];

    /// Whether it is done, failed or cancelled.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Done | Self::Failed | Self::Cancelled)
    }

    pub(crate) fn stored_name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Interrupted => "interrupted",
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }

    pub(crate) fn stored_in(row: &RunRow) -> Self {
        Self::ALL
            .into_iter()
            .find(|status| status.stored_name() == row.status)
            .unwrap_or(Self::Interrupted)
    }
}

/// A task's status.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TaskStatus {
    /// Waits for its dependencies, a slot or its next attempt.
    #[default]
    Pending,
    /// An attempt has started.
    Running,
    /// Answered, and its checks passed.
    Done,
    /// Out of attempts.
    Failed,
    /// A task that it depends on failed.
    Blocked,
    /// The run ended before it did.
    Skipped,
}

/// One task of a run.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TaskReport {
    /// Its id.
    pub id: String,
    /// `None` until the scheduler picks one.
    pub agent: Option<String>,
    /// Its status.
    pub status: TaskStatus,
    /// The agent's answer, once it is done.
    pub output: Option<String>,
    /// The answer as JSON, where the agent has an output schema.
    pub structured: Option<Value>,
    /// Why the last attempt failed.
    pub error: Option<String>,
    /// How many attempts have started.
    pub attempts: u32,
}

/// Tokens and dollars.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Spend {
    /// Cached tokens included.
    pub input_tokens: u64,
    /// Reasoning included.
    pub output_tokens: u64,
    /// `None` where a model's price is not known.
    pub cost_usd: Option<f64>,
}

impl Default for Spend {
    fn default() -> Self {
        Self {
            input_tokens: 0,
            output_tokens: 0,
            cost_usd: Some(0.0),
        }
    }
}

impl Spend {
    fn of(totals: &Totals) -> Self {
        let (input_tokens, output_tokens) = (
            totals.input_tokens.unsigned_abs(),
            totals.output_tokens.unsigned_abs(),
        );
        Self {
            input_tokens,
            output_tokens,
            cost_usd: (totals.unpriced_calls == 0).then_some(totals.cost),
        }
    }
}

/// What a run spent, three ways.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Costs {
    /// By task, or by step of a flow.
    pub tasks: BTreeMap<String, Spend>,
    /// By agent.
    pub agents: BTreeMap<String, Spend>,
    /// By model.
    pub models: BTreeMap<String, Spend>,
}

impl Costs {
    pub(crate) fn add(&mut self, event: EventKind) {
        let EventKind::LlmCall {
            task,
            agent,
            model,
            input_tokens,
            output_tokens,
            cost_usd,
            error: None,
            ..
        } = event
        else {
            return;
        };
        for (table, name) in [
            (&mut self.tasks, task),
            (&mut self.agents, agent),
            (&mut self.models, model),
        ] {
            let spend = table.entry(name).or_default();
            spend.input_tokens += input_tokens;
            spend.output_tokens += output_tokens;
            spend.cost_usd = spend.cost_usd.zip(cost_usd).map(|(sum, cost)| sum + cost);
        }
    }
}

/// A line in the list of runs.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RunSummary {
    /// Its id.
    pub run: String,
    /// Its status.
    pub status: RunStatus,
    /// `run`, `agent`, `deliver` and so on.
    pub flow: String,
    /// The start of its goal.
    pub title: String,
    /// The folder that it works in.
    pub workspace: PathBuf,
    /// When it started.
    #[serde(serialize_with = "crate::event::rfc3339")]
    pub created: SystemTime,
    /// What it has spent.
    pub usage: Spend,
}

impl RunSummary {
    /// A row that says `running` and has no live owner belongs to a run that was killed.
    pub(crate) async fn read(journal: &dyn Journal, mut row: RunRow) -> Result<Self, JournalError> {
        let mut status = RunStatus::stored_in(&row);
        if status == RunStatus::Running
            && row.fleet.is_empty()
            && !journal.is_owned(&row.id).await?
        {
            // It may have ended in the meantime.
            row = journal.runs(&row.id, None, 1).await?.pop().unwrap_or(row);
            status = Some(RunStatus::stored_in(&row))
                .filter(|now| *now != status)
                .unwrap_or(RunStatus::Interrupted);
        }
        let (created, usage) = (crate::event::time_of(row.created), Spend::of(&row.totals));
        Ok(Self {
            run: row.id,
            status,
            flow: row.flow,
            title: row.title,
            workspace: row.workspace.into(),
            created,
            usage,
        })
    }
}

/// A run's result, or its state so far.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The run's id.
    pub run: String,
    /// Its status.
    pub status: RunStatus,
    /// The answer.
    pub output: Option<String>,
    /// The answer as JSON, where it comes from one agent with an output schema.
    pub structured: Option<Value>,
    /// Why it failed or was cancelled.
    pub error: Option<String>,
    /// Its tasks, in the order given.
    pub tasks: Vec<TaskReport>,
    /// Every reply of every attempt.
    pub usage: Spend,
    /// The open gates.
    pub gates: Vec<Gate>,
    /// What agents and the engine warned of.
    pub risks: Vec<String>,
}

impl Report {
    /// The structured answer as a `T`.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        T::deserialize(self.structured.as_ref().unwrap_or(&Value::Null))
    }

    pub(crate) async fn read(journal: &dyn Journal, row: RunRow) -> Result<Self, JournalError> {
        let RunSummary {
            run, status, usage, ..
        } = RunSummary::read(journal, row).await?;
        let standing = Standing::read(journal, &run).await?;
        let mut tasks = graph::reports(journal, &run).await?;
        let (mut gates, mut ending) = (standing.open, None);
        if status.has_ended() {
            (gates, ending) = (Vec::new(), standing.ending);
            let unfinished = tasks
                .iter_mut()
                .filter(|task| matches!(task.status, TaskStatus::Pending | TaskStatus::Running));
            unfinished.for_each(|task| task.status = TaskStatus::Skipped);
        }
        let crate::run::Ending {
            output,
            structured,
            error,
        } = ending.unwrap_or_default();
        Ok(Self {
            run,
            status,
            output,
            structured,
            error,
            tasks,
            usage,
            gates,
            risks: standing.risks,
        })
    }
}
