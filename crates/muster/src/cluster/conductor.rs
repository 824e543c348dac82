//! Handing a conversation to a worker.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use muster_journal::JournalError;
use serde::{Deserialize, Serialize};
use tokio::sync::RwLock;

use super::{Dispatcher, Order, Progress, Seat};
use crate::Halt;
use crate::agent::{Ask, Entry, Prompt};
use crate::flows::{Form, Reason};
use crate::run::{Change, Context};

/// An [`Ask`] and its checks, as a worker reads them from the journal.
#[derive(Serialize, Deserialize)]
pub(super) struct Commission {
    pub key: String,
    pub task: String,
    /// `None` for the coordinator.
    pub agent: Option<String>,
    pub prompt: Prompt,
    pub form: Option<Form>,
    pub folder: PathBuf,
    pub writable: PathBuf,
    pub timeout: Option<Duration>,
    pub checks: Vec<String>,
}

pub(super) fn commission_key(commission: &str) -> String {
    format!("commission/{commission}")
}

pub(crate) struct Baton {
    dispatcher: Arc<dyn Dispatcher>,
    term: u64,
    /// Shared by the conversations at work, and held alone by one that needs all that is left of the budget.
    floor: RwLock<()>,
}

impl Baton {
    pub(super) fn new(dispatcher: Arc<dyn Dispatcher>, term: u64) -> Self {
        Self {
            dispatcher,
            term,
            floor: RwLock::default(),
        }
    }
}

impl Context {
    /// On a fleet, returns once the conversation and its checks are in the journal. Elsewhere it does nothing.
    pub async fn delegate(&self, ask: &Ask<'_>, checks: &[String]) -> Result<(), Halt> {
        let Seat::Conductor(baton) = &self.seat else {
            return Ok(());
        };
        if checks.is_empty()
            && matches!(
                self.log(&format!("talk/{}", ask.key)).await?.last(),
                Some(Entry::Ended(_))
            )
        {
            return Ok(());
        }
        let (commission, mut times_crowded) = (self.commission(ask, checks).await, 0);
        loop {
            let order = Order {
                run: self.id.clone(),
                commission: commission.clone(),
                term: baton.term,
                is_alone: times_crowded > 1,
            };
            let floor = match order.is_alone {
                true => (None, Some(baton.floor.write().await)),
                false => (Some(baton.floor.read().await), None),
            };
            let progress = baton
                .dispatcher
                .dispatch(&order)
                .await
                .map_err(JournalError::Unavailable)?;
            drop(floor);
            self.recorder.sync().await;
            match progress {
                Progress::Finished => return Ok(()),
                Progress::Crowded => {
                    times_crowded += 1;
                    // Those at work may well spend less than they hold.
                    drop(baton.floor.write().await);
                }
                Progress::Paused if self.has_open_gates() => return Err(Halt(Reason::Paused)),
                Progress::Stalled if self.has_open_gates() => return Err(Halt(Reason::Stalled)),
                // Its gate has been decided since.
                Progress::Paused | Progress::Stalled | Progress::Unfinished => {}
            }
        }
    }

    fn has_open_gates(&self) -> bool {
        !self.gates.borrow().standing.open.is_empty()
    }

    async fn commission(&self, ask: &Ask<'_>, checks: &[String]) -> String {
        let name = format!("{:.24}", muster_tools::digest(&ask.key));
        let commission = Commission {
            key: ask.key.clone(),
            task: ask.task.to_owned(),
            agent: (!self.is_coordinator(ask.agent)).then(|| ask.agent.name.clone()),
            prompt: ask.prompt.clone(),
            form: ask.form.clone(),
            folder: ask.place.workspace.root().to_owned(),
            writable: ask.place.writable.clone(),
            timeout: ask.timeout,
            checks: checks.to_vec(),
        };
        self.recorder.record(
            Change::default()
                .entry(commission_key(&name), 0, &commission)
                .if_absent(),
        );
        self.recorder.flush().await;
        name
    }
}
