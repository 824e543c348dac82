//! Where a run stands, as read from the journal by any process.

use muster_journal::{EventRow, Journal, JournalError, RunRow, Totals};
use serde::Deserialize;
use serde::de::value::{Error as NameError, StrDeserializer};

use crate::graph;
use crate::run::{Standing, decode};
use crate::types::time::time_of;
use crate::types::{
    Costs, Event, EventKind, Held, Report, RunStatus, RunSummary, Spend, TaskStatus,
};

impl RunStatus {
    pub(crate) const UNENDED: &[&str] = &["running", "paused", "interrupted"];

    pub(crate) fn stored_name(self) -> &'static str {
        self.into()
    }

    pub(crate) fn stored_in(row: &RunRow) -> Self {
        Self::deserialize(StrDeserializer::<NameError>::new(&row.status))
            .unwrap_or(Self::Interrupted)
    }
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

impl Held {
    pub(crate) fn of(totals: &Totals) -> Self {
        // Sums of dollars leave a trace of rounding behind.
        if totals.held_tokens == 0 {
            return Self::default();
        }
        Self {
            tokens: totals.held_tokens.unsigned_abs(),
            cost_usd: totals.held_cost.max(0.0),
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
        let (created, usage) = (time_of(row.created), Spend::of(&row.totals));
        Ok(Self {
            run: row.id,
            status,
            flow: row.flow,
            title: row.title,
            workspace: row.workspace.into(),
            created,
            usage,
            held: Held::of(&row.totals),
        })
    }
}

impl Report {
    pub(crate) async fn read(journal: &dyn Journal, row: RunRow) -> Result<Self, JournalError> {
        let RunSummary {
            run,
            status,
            usage,
            held,
            ..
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
            held,
            gates,
            risks: standing.risks,
        })
    }
}
