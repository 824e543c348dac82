//! Deciding gates, and cancelling and deleting runs, from any process.

use std::time::Duration;

use muster_journal::Durability;

use super::Engine;
use super::stored_run::StoredRun;
use crate::store::records::{ControlRecord, Ending};
use crate::store::{Log, Transition, WriteBatch, status_of, store_decision};
use crate::types::text::quoted;
use crate::types::{Decision, Error, Gate, Report, RunStatus, RunSummary};

const LISTED_GATES: usize = 20;
/// `cancel` waits this often, and this long each time, for a live owner to stop its commands.
const CANCEL_POLLS: u32 = 150;
const CANCEL_POLL: Duration = Duration::from_millis(20);

impl Engine {
    /// Decides a gate; `None` is the run's only open one. A live owner picks the decision up. Otherwise, resume.
    pub async fn decide(
        &self,
        run: &str,
        gate: Option<&str>,
        decision: Decision,
    ) -> Result<(), Error> {
        let summary = self.summary(run).await?;
        let gates = self.gates(&summary.run).await?;
        let gate = choose_gate(&summary, &gates, gate.unwrap_or_default()).map_err(Error::Usage)?;
        store_decision(&self.0.store(&summary.run), gate, decision)
            .await
            .map_err(|error| self.0.store_error(error))?
            .map_err(Error::Usage)
    }

    /// Ends a run for good, and stops its owner if it has one. A run that has ended stays as it is.
    pub async fn cancel(&self, run: &str) -> Result<Report, Error> {
        let core = &self.0;
        let row = core.find(run).await?;
        let ending = ControlRecord::Ended(Ending::with_error("a person cancelled it".to_owned()));
        let writes = WriteBatch::default()
            .record(&Log::cancellation(), 0, &ending)
            .status(Transition::Cancel);
        let has_a_driver = self.summary(&row.id).await?.status == RunStatus::Running;
        let stored = core
            .store(&row.id)
            .try_commit(writes, Durability::Disk)
            .await;
        let is_new = stored.map_err(|error| core.store_error(error))?;
        if is_new {
            core.launcher.cancelled(&row).await;
            if !has_a_driver
                && let Ok((definition, _)) = core.stored(&row.id).await
                && let Ok(Some(notifier)) = core.notifier(&definition.team, &row)
            {
                notifier.announce_the_end(RunStatus::Cancelled);
            }
        }
        // An earlier call may have been cut before it had saved the work.
        let is_left_to_workers = !row.fleet.is_empty() && (has_a_driver || !is_new);
        if (is_new || status_of(&row) == RunStatus::Cancelled) && !is_left_to_workers {
            for _ in 0..CANCEL_POLLS {
                if let Some(_claim) = core.journal.claim(&row.id).await? {
                    StoredRun::read(self, &row.id).await?.wind_up().await?;
                    break;
                }
                tokio::time::sleep(CANCEL_POLL).await;
            }
        }
        if is_new || status_of(&row) == RunStatus::Cancelled {
            self.warn_of_cut_calls(&row.id).await?;
        }
        self.report(&row.id).await
    }

    /// Removes a run that has ended, with all that it stored. Files in its workspace stay.
    pub async fn delete(&self, run: &str) -> Result<(), Error> {
        let RunSummary { run, status, .. } = self.summary(run).await?;
        if !status.has_ended() {
            return Err(Error::Usage(format!(
                "run {run} is {status}; cancel it first"
            )));
        }
        self.0.forget_fetches(&self.0.find(&run).await?).await;
        Ok(self.0.journal.delete(&run).await?)
    }
}

/// The one open gate whose id starts with `start`.
fn choose_gate<'a>(
    summary: &RunSummary,
    open: &'a [Gate],
    start: &str,
) -> Result<&'a Gate, String> {
    let RunSummary { run, status, .. } = summary;
    if open.is_empty() {
        return Err(format!("run {run} has no open gate; it is {status}"));
    }
    let ids = open.iter().take(LISTED_GATES).map(|gate| gate.id.as_str());
    let ids = Vec::from_iter(ids).join(", ");
    let mut matching = open.iter().filter(|gate| gate.id.starts_with(start));
    match (matching.next(), matching.next()) {
        (Some(only), None) => Ok(only),
        (None, _) => Err(format!(
            "run {run} has no open gate {}; open: {ids}",
            quoted(start)
        )),
        _ => Err(format!(
            "run {run} has several open gates, so name one: {ids}"
        )),
    }
}
