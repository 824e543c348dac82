//! The engine's side of running on many machines. It is for `muster-temporal`, and is not a stable interface.
//!
//! One worker conducts a run: it executes the flow and the graph as a lone process would. Before each conversation
//! it has some worker do that conversation, and then reads the result from the journal, as a resume does.

mod client;
mod conductor;
mod worker;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

pub(crate) use self::client::follow;
pub use self::worker::Worker;
use crate::Halt;
use crate::flows::Reason;

/// How a client reaches the workers.
#[async_trait::async_trait]
pub trait Fleet: Send + Sync + 'static {
    /// Where new runs go, once it is known to answer. `None` keeps them in this process.
    async fn address(&self) -> Result<Option<String>, String>;
    /// Makes sure that the run is looked at again.
    async fn wake(&self, address: &str, run: &str) -> Result<(), String>;
}

/// How a conductor reaches the other workers.
#[async_trait::async_trait]
pub trait Dispatcher: Send + Sync + 'static {
    /// Has the order performed, by as many workers in turn as it takes, or joins it where it is under way.
    async fn dispatch(&self, order: &Order) -> Result<Progress, String>;
}

/// A conversation to work on. It has only ids: the rest is in the journal.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Order {
    /// The run.
    pub run: String,
    /// A digest of the conversation's key.
    pub commission: String,
    /// Changes with each conductor, whose limits may be new.
    pub term: u64,
    /// Whether no other conversation of the run is at work.
    pub is_alone: bool,
}

/// How far a worker got.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    /// Its outcome and checks are stored.
    Finished,
    /// It met a gate of its own.
    Paused,
    /// It met the budget or a provider's fault, or the run was cancelled.
    Stalled,
    /// Its next call does not fit the budget beside the others.
    Crowded,
    /// The worker is leaving, and another should go on.
    Unfinished,
}

/// What a process is to a run.
pub(crate) enum Seat {
    Alone,
    Conductor(conductor::Baton),
    Worker { is_draining: Arc<AtomicBool> },
}

impl Seat {
    pub fn is_worker(&self) -> bool {
        matches!(self, Self::Worker { .. })
    }

    /// Between turns nothing is in flight, so nothing is lost.
    pub fn hand_over_if_draining(&self) -> Result<(), Halt> {
        match self {
            Self::Worker { is_draining } if is_draining.load(Relaxed) => {
                Err(Halt(Reason::HandedBack(Progress::Unfinished)))
            }
            _ => Ok(()),
        }
    }
}
