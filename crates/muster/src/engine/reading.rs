//! Reading stored runs, from any process.

use super::Engine;
use super::run_branch::{read_branch, read_delivery_checks};
use super::stored_run::StoredRun;
use crate::runtime::{Blackboard, Memory};
use crate::store::{
    ControlState, StepKey, read_passages, read_report, read_summaries, read_summary, status_of,
};
use crate::types::{Costs, Error, Event, Gate, Passage, Post, Report, RunSummary};

const EVENTS_IN_A_PAGE: u32 = 5000;

/// Wherever a method takes a run, the start of its id will do.
impl Engine {
    /// The id of this workspace's newest run.
    pub async fn latest(&self) -> Result<String, Error> {
        let workspace = Some(self.workspace_name());
        let newest = self.0.journal.runs("", workspace, 1).await?.pop();
        let none = || Error::UnknownRun("this folder has no runs".to_owned());
        Ok(newest.ok_or_else(none)?.id)
    }

    /// Every run in the store, newest first.
    pub async fn runs(&self) -> Result<Vec<RunSummary>, Error> {
        Ok(read_summaries(&self.0.journal).await?)
    }

    /// One run's line in that list.
    pub async fn summary(&self, run: &str) -> Result<RunSummary, Error> {
        let row = self.0.find(run).await?;
        Ok(read_summary(&self.0.store(&row.id), row).await?)
    }

    /// The whole goal, prompt or task that a run was given, where [`RunSummary::title`] has its start.
    ///
    /// For a backlog, that is its one item's title and text, or else a list of the titles.
    pub async fn goal(&self, run: &str) -> Result<Option<String>, Error> {
        let (definition, _) = self.0.stored(&self.0.find(run).await?.id).await?;
        let subject = definition.flow.subject().map(str::to_owned);
        Ok(subject.or_else(|| definition.backlog()?.goal()))
    }

    /// Where a run stands.
    pub async fn report(&self, run: &str) -> Result<Report, Error> {
        let row = self.0.find(run).await?;
        let store = self.0.store(&row.id);
        let mut report = read_report(&store, row.clone()).await?;
        self.show_the_plan_as_edited(&row, &mut report.gates)
            .await?;
        if let Some(branch) = read_branch(&store, &row.flow).await? {
            // The report outlives the repository.
            if report.status.has_ended()
                && let Ok(run) = StoredRun::read(self, &row.id).await
            {
                let _ = run.complete(&branch, &mut report).await;
            }
            (report.branch, report.commit) = (Some(branch.name), Some(branch.commit));
        }
        if row.flow == "deliver" && report.status.has_ended() && report.checks.is_empty() {
            report.checks = read_delivery_checks(&store).await?;
        }
        Ok(report)
    }

    /// A run's open gates, without the cost of a whole report.
    pub async fn gates(&self, run: &str) -> Result<Vec<Gate>, Error> {
        let row = self.0.find(run).await?;
        if status_of(&row).has_ended() {
            return Ok(Vec::new());
        }
        let control = ControlState::read(&self.0.store(&row.id)).await?;
        let mut gates = Vec::from_iter(control.open.into_values());
        self.show_the_plan_as_edited(&row, &mut gates).await?;
        Ok(gates)
    }

    /// The next page of stored events with numbers above `after`. It is empty when there are no more for now.
    pub async fn events(&self, run: &str, after: u64) -> Result<Vec<Event>, Error> {
        let store = self.0.find_store(run).await?;
        Ok(store.events(after, EVENTS_IN_A_PAGE).await?)
    }

    /// What a run has spent, by task, agent and model.
    pub async fn costs(&self, run: &str) -> Result<Costs, Error> {
        Ok(self.view(run).await?.costs)
    }

    /// What was said and done in the conversation that an [`EventKind::Agent`](crate::EventKind::Agent) names.
    pub async fn transcript(&self, run: &str, conversation: &str) -> Result<Vec<Passage>, Error> {
        let store = self.0.find_store(run).await?;
        Ok(read_passages(&store, &StepKey::new(conversation)).await?)
    }

    /// The present notes on a run's blackboard, oldest first.
    pub async fn blackboard(&self, run: &str) -> Result<Vec<Post>, Error> {
        let store = self.0.find_store(run).await?;
        Ok(Blackboard::read(&store).await?.posts())
    }

    /// What agents remember of this workspace in muster's own store, newest first.
    pub async fn memories(&self) -> Result<Vec<Memory>, Error> {
        let rows = self.0.journal.memories(self.workspace_name()).await?;
        Ok(rows.into_iter().map(Memory::from).collect())
    }

    /// Removes one of those memories, and says whether it was there.
    pub async fn forget(&self, memory: &str) -> Result<bool, Error> {
        Ok(self.0.journal.forget(self.workspace_name(), memory).await?)
    }

    fn workspace_name(&self) -> &str {
        self.0.workspace.to_str().unwrap_or_default()
    }
}
