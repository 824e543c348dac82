//! A run that workers drive, as the process that started or resumed it sees it.

use std::time::Duration;

use muster_journal::{Durability, JournalError, RunRow};
use tokio::sync::mpsc;

use crate::engine::Shared;
use crate::run::Change;
use crate::{Engine, Error, Event, Gate, RunStatus};

const POLL: Duration = Duration::from_millis(100);

impl Shared {
    pub fn require_shared_store(&self) -> Result<(), Error> {
        let advice = "workers need a store that they share: give --journal postgres://… or set MUSTER_JOURNAL";
        if self.store_is_shared {
            Ok(())
        } else {
            Err(Error::Usage(advice.to_owned()))
        }
    }

    /// Where new runs go, if not to this process.
    pub async fn fleet_address(&self) -> Result<Option<String>, Error> {
        let Some(fleet) = &self.fleet else {
            return Ok(None);
        };
        fleet.address().await.map_err(Error::Fleet)
    }

    pub async fn wake(&self, row: &RunRow) -> Result<(), Error> {
        let fleet = self.fleet.as_ref().ok_or_else(|| {
            Error::Usage(format!(
                "run {} belongs to workers, which this program cannot reach",
                row.id
            ))
        })?;
        fleet.wake(&row.fleet, &row.id).await.map_err(|why| {
            Error::Fleet(format!(
                "{why}. Run {} is stored, and a resume sends it on",
                row.id
            ))
        })
    }

    /// A conductor takes only a run that is marked as running.
    pub async fn send_on(&self, row: &RunRow) -> Result<(), Error> {
        let from: &[&str] = if RunStatus::stored_in(row) == RunStatus::Failed {
            &["failed"]
        } else {
            &["paused"]
        };
        match self
            .journal
            .commit(
                &row.id,
                vec![
                    Change::default()
                        .status(from, RunStatus::Running)
                        .into_write(),
                ],
                Durability::Disk,
            )
            .await
        {
            Ok(_) | Err(JournalError::Conflict) => self.wake(row).await,
            Err(error) => Err(error.into()),
        }
    }
}

/// Passes the run's events on until it ends, or waits at gates that the engine's callback does not decide.
pub(crate) async fn follow(
    engine: &Engine,
    row: &RunRow,
    events: mpsc::UnboundedSender<Event>,
) -> Result<(), Error> {
    let (shared, mut after) = (&engine.0, row.last_event);
    loop {
        // Asked first, so that the events of a run that stops in between are not missed.
        let now = shared.find(&row.id).await?;
        while after < now.last_event {
            for event in engine.events(&row.id, after).await? {
                after = event.seq;
                let _ = events.send(event);
            }
        }
        match RunStatus::stored_in(&now) {
            RunStatus::Running => tokio::time::sleep(POLL).await,
            RunStatus::Paused => {
                let gates = engine.gates(&row.id).await?;
                if !gates.is_empty()
                    && !decide_any(engine, &row.id, gates).await?
                    && shared.find(&row.id).await?.last_event == now.last_event
                {
                    return Ok(());
                }
                shared.send_on(&now).await?;
            }
            _ => return Ok(()),
        }
    }
}

async fn decide_any(engine: &Engine, run: &str, gates: Vec<Gate>) -> Result<bool, Error> {
    let (Some(decider), mut decided) = (&engine.0.decider, false) else {
        return Ok(false);
    };
    for gate in gates {
        if let Some(decision) = decider(gate.clone()).await {
            // A refusal means that someone else was first, or that the decision does not fit.
            decided |= engine.decide(run, Some(&gate.id), decision).await.is_ok();
        }
    }
    Ok(decided)
}
