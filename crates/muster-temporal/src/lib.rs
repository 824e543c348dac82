//! Runs muster on many machines. Temporal does the queueing, the timers and the detection of dead workers.
//!
//! Each run is a workflow whose activity conducts it, and each conversation is a short workflow of its own, so no
//! history grows with the size of a run. Payloads hold only ids.
//!
//! This crate is a part of the `muster` command. Its Rust items are not a stable interface.

mod activities;
mod connection;
mod worker;
mod workflows;

pub use self::connection::Temporal;
pub use self::worker::work;
