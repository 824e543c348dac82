//! A live run's services. Each is a type of its own, so that code names the ones that it uses.

mod blackboard;
mod budget;
mod decider;
mod durable_steps;
mod gates;
mod mail;
mod memory;
mod messages;
mod models;
mod refusals;
mod risks;
mod run_changes;
mod secrets;
mod tamper_watch;
mod toolbox;
mod work_clock;
mod work_periods;

pub(crate) use self::blackboard::{Blackboard, POST_BYTES, result_key};
pub(crate) use self::budget::{Account, Demand, Reservation, Reserve};
pub(crate) use self::decider::{Decider, GateCallback};
pub(crate) use self::durable_steps::{Current, DurableSteps, Inputs};
pub(crate) use self::gates::Gates;
pub(crate) use self::mail::Bus;
pub use self::mail::Subscription;
pub(crate) use self::memory::{JournalMemory, Memories};
pub use self::memory::{Memory, MemoryStore};
pub(crate) use self::messages::{Delivery, LocalMessages, Messages};
pub(crate) use self::models::Models;
pub(crate) use self::refusals::{Optional, Refusals};
pub(crate) use self::risks::Risks;
pub(crate) use self::run_changes::RunChanges;
pub(crate) use self::secrets::Secrets;
pub(crate) use self::tamper_watch::TamperWatch;
pub(crate) use self::toolbox::{Grant, Toolbox};
pub(crate) use self::work_clock::WorkClock;
pub(crate) use self::work_periods::WorkPeriods;
