//! Reading and deciding on stored runs, from any process.

use std::time::Duration;

use muster_journal::{Durability, JournalError, RunRow};

use super::{Engine, Shared};
use crate::run::{Amendment, Change, Control, Ending, Places, store_decision};
use crate::team::quoted;
use crate::{
    Costs, Decision, Error, Event, GateKind, Memory, Passage, Report, RunStatus, RunSummary,
};

const EVENTS_IN_A_PAGE: u32 = 5000;
/// How long `cancel` waits for a live owner to stop its commands.
const CANCEL_POLLS: u32 = 150;

impl Shared {
    pub async fn find(&self, id_or_prefix: &str) -> Result<RunRow, Error> {
        let mut rows = self.journal.runs(id_or_prefix, None, 2).await?;
        match (rows.pop(), rows.is_empty() && !id_or_prefix.is_empty()) {
            (Some(row), true) => Ok(row),
            (Some(_), false) => Err(Error::UnknownRun(format!(
                "several runs start with {}",
                quoted(id_or_prefix)
            ))),
            (None, _) => Err(Error::UnknownRun(format!(
                "there is no run {}",
                quoted(id_or_prefix)
            ))),
        }
    }

    pub(crate) async fn report(&self, run: &str) -> Result<Report, Error> {
        Ok(Report::read(&*self.journal, self.find(run).await?).await?)
    }

    fn workspace_name(&self) -> &str {
        self.workspace.to_str().unwrap_or_default()
    }
}

/// Wherever a method takes a run, the start of its id will do.
impl Engine {
    /// The id of this workspace's newest run.
    pub async fn latest(&self) -> Result<String, Error> {
        let newest = self
            .0
            .journal
            .runs("", Some(self.0.workspace_name()), 1)
            .await?
            .pop();
        newest
            .map(|row| row.id)
            .ok_or_else(|| Error::UnknownRun("this folder has no runs".to_owned()))
    }

    /// Every run in the store, newest first.
    pub async fn runs(&self) -> Result<Vec<RunSummary>, Error> {
        let mut summaries = Vec::new();
        for row in self.0.journal.runs("", None, u32::MAX).await? {
            summaries.push(RunSummary::read(&*self.0.journal, row).await?);
        }
        Ok(summaries)
    }

    /// One run's line in that list.
    pub async fn summary(&self, run: &str) -> Result<RunSummary, Error> {
        Ok(RunSummary::read(&*self.0.journal, self.0.find(run).await?).await?)
    }

    /// Where a run stands.
    pub async fn report(&self, run: &str) -> Result<Report, Error> {
        self.0.report(run).await
    }

    /// A run's open gates, without the cost of a whole report.
    pub async fn gates(&self, run: &str) -> Result<Vec<crate::Gate>, Error> {
        let row = self.0.find(run).await?;
        let open = crate::run::Standing::read(&*self.0.journal, &row.id)
            .await?
            .open;
        Ok(if RunStatus::stored_in(&row).has_ended() {
            Vec::new()
        } else {
            open
        })
    }

    /// The next page of stored events with numbers above `after`. It is empty when there are no more for now.
    pub async fn events(&self, run: &str, after: u64) -> Result<Vec<Event>, Error> {
        let run = self.0.find(run).await?.id;
        let rows = self.0.journal.events(&run, after, EVENTS_IN_A_PAGE).await?;
        Ok(rows
            .iter()
            .map(|row| Event::from_row(&run, row))
            .collect::<Result<_, _>>()?)
    }

    /// What a run has spent, by task, agent and model.
    pub async fn costs(&self, run: &str) -> Result<Costs, Error> {
        let (mut costs, mut after) = (Costs::default(), 0);
        loop {
            let page = self.events(run, after).await?;
            let Some(last) = page.last() else {
                return Ok(costs);
            };
            after = last.seq;
            page.into_iter().for_each(|event| costs.add(event.kind));
        }
    }

    /// Decides a gate; `None` is the run's only open one. A live owner picks the decision up. Otherwise, resume.
    pub async fn decide(
        &self,
        run: &str,
        gate: Option<&str>,
        decision: Decision,
    ) -> Result<(), Error> {
        let RunSummary { run, status, .. } = self.summary(run).await?;
        let gates = self.gates(&run).await?;
        let open = gates
            .iter()
            .map(|gate| gate.id.as_str())
            .take(20)
            .collect::<Vec<_>>()
            .join(", ");
        let chosen: Vec<_> = gates
            .iter()
            .filter(|open| open.id.starts_with(gate.unwrap_or_default()))
            .collect();
        let gate = match chosen.as_slice() {
            [only] => only,
            _ if gates.is_empty() => {
                return Err(Error::Usage(format!(
                    "run {run} has no open gate; it is {status}"
                )));
            }
            [] => {
                return Err(Error::Usage(format!(
                    "run {run} has no open gate {}; open: {open}",
                    quoted(gate.unwrap_or_default())
                )));
            }
            _ => {
                return Err(Error::Usage(format!(
                    "run {run} has several open gates, so name one with --gate: {open}"
                )));
            }
        };
        decision.check(gate.kind).map_err(Error::Usage)?;
        if gate.kind == GateKind::Budget {
            let (definition, standing) = self.0.stored(&run).await?;
            Amendment::check_unit(gate, &decision, standing.limits(&definition.team))
                .map_err(Error::Usage)?;
        }
        match store_decision(&*self.0.journal, &run, gate, decision).await {
            Err(JournalError::Conflict) => Err(Error::Usage(format!(
                "the gate {} has just been decided by someone else",
                gate.id
            ))),
            stored => Ok(stored?),
        }
    }

    /// Ends a run for good, and stops its owner if it has one. A run that has ended stays as it is.
    pub async fn cancel(&self, run: &str) -> Result<Report, Error> {
        let (row, journal) = (self.0.find(run).await?, &self.0.journal);
        let run = row.id.clone();
        let ending = Control::Ended(Ending {
            error: Some("a person cancelled it".to_owned()),
            ..Ending::default()
        });
        let change = Change::default()
            .entry("control/cancelled", 0, &ending)
            .status(RunStatus::UNENDED, RunStatus::Cancelled);
        match journal
            .commit(&run, vec![change.into_write()], Durability::Disk)
            .await
        {
            Err(JournalError::Conflict) => return self.report(&run).await,
            committed => committed?,
        };
        if !row.fleet.is_empty() {
            // Workers see the journal. This only lets a paused workflow end.
            let _ = self.0.wake(&row).await;
        }
        for _ in 0..CANCEL_POLLS {
            if !journal.is_owned(&run).await? {
                let _ = std::fs::remove_dir_all(Places::temp_folder(&self.0.home, &run));
                break;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        self.report(&run).await
    }

    /// Removes a run that has ended, with all that it stored. Files in its workspace stay.
    pub async fn delete(&self, run: &str) -> Result<(), Error> {
        let RunSummary { run, status, .. } = self.summary(run).await?;
        if !status.has_ended() {
            return Err(Error::Usage(format!(
                "run {run} is {status}; cancel it first"
            )));
        }
        Ok(self.0.journal.delete(&run).await?)
    }

    /// What was said and done in the conversation that an [`EventKind::Agent`](crate::EventKind::Agent) names.
    pub async fn transcript(&self, run: &str, conversation: &str) -> Result<Vec<Passage>, Error> {
        Ok(
            crate::agent::passages(&*self.0.journal, &self.0.find(run).await?.id, conversation)
                .await?,
        )
    }

    /// The present notes on a run's blackboard, oldest first.
    pub async fn blackboard(&self, run: &str) -> Result<Vec<crate::Post>, Error> {
        Ok(
            crate::collaboration::Blackboard::read(&*self.0.journal, &self.0.find(run).await?.id)
                .await?
                .posts(),
        )
    }

    /// What a delivery has written so far.
    pub async fn papers(&self, run: &str) -> Result<crate::Papers, Error> {
        Ok(crate::Papers::read(&*self.0.journal, &self.0.find(run).await?).await?)
    }

    /// What agents remember of this workspace in muster's own store, newest first.
    pub async fn memories(&self) -> Result<Vec<Memory>, Error> {
        Ok(self
            .0
            .journal
            .memories(self.0.workspace_name())
            .await?
            .into_iter()
            .map(Memory::from)
            .collect())
    }

    /// Removes one of those memories, and says whether it was there.
    pub async fn forget(&self, memory: &str) -> Result<bool, Error> {
        Ok(self
            .0
            .journal
            .forget(self.0.workspace_name(), memory)
            .await?)
    }
}
