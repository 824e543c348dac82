//! The engine's side of running on many machines. It is for `muster-temporal`, and is not a stable
//! interface.
//!
//! One worker conducts a run: it executes the flow and the graph as a lone process would. For each
//! assignment it has some worker do the conversation and its checks, and then reads the result from
//! the journal, as a resume does. It implements traits of the other folders. Those ask only whether
//! a run's workers share a folder, since that decides who fills a worktree.

mod bench;
mod client;
mod conductor;
mod contention;
mod declines;
mod fence;
mod ordered_worktree;
mod performer;
mod sites;
mod worker;

use serde::{Deserialize, Serialize};

pub use self::worker::{Setback, Worker, WorkerSettings};
use crate::engine::Engine;
use crate::types::{Error, Halt, Reason};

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
    /// The names of the workers that were alive a few seconds ago, and maybe of some that had died.
    async fn workers(&self) -> Result<Vec<String>, String>;
}

/// An assignment to work on. It has only ids: the rest is in the journal.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Order {
    /// The run.
    pub run: String,
    /// A digest of the conversation's key.
    #[serde(rename = "commission")]
    pub assignment: String,
    /// Changes with each conductor, whose limits may be new.
    pub term: u64,
    /// Whether no other conversation of the run is at work.
    pub is_alone: bool,
    /// Whether it is for the judge's checks, and has no conversation.
    #[serde(default)]
    pub is_a_trial: bool,
}

/// How far a worker got.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    /// Its outcome and checks are stored.
    Finished,
    /// It waits for a decision.
    Waiting {
        /// The ids of the gates that it met.
        gates: Vec<String>,
        /// Whether one of them is a budget or provider gate.
        stalls_agent: bool,
    },
    /// The run has ended.
    #[serde(rename = "stalled")]
    Stopped,
    /// Its next call does not fit the budget beside the others.
    Crowded,
    /// The worker is leaving, and another should go on.
    Unfinished,
    /// No worker can do it, and the journal says why.
    Declined,
}

fn require_shared_store(engine: &Engine) -> Result<(), Error> {
    if engine.0.store_is_shared {
        return Ok(());
    }
    Err(Error::Usage(
        "workers need a store that they share, in PostgreSQL".to_owned(),
    ))
}

/// A store that is away is no fault of this worker's.
fn error_of(halt: Halt) -> Error {
    match halt.0 {
        Reason::Store(error) => error.into(),
        other => Error::Usage(other.to_string()),
    }
}
