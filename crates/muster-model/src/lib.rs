//! One conversation type and three streaming clients: Anthropic Messages, OpenAI Responses and Chat Completions.
//!
//! Programs normally use these types through the `muster` crate, which re-exports the ones that they need.

mod catalog;
mod client;
mod conversation;
mod environment;
mod error;
mod escaped;
mod health;
mod local;
mod presets;
mod price;
mod probe;
mod protocol;
mod stream;

pub use catalog::{Catalog, CatalogError, Endpoint, ProviderConfig};
pub use conversation::{
    Message, Model, OnText, Reply, Request, Stop, ToolCall, ToolResult, ToolSpec, Usage,
};
pub use environment::Environment;
pub use error::{Fault, ModelError};
pub use health::{Health, TRIES};
pub use local::SUGGESTED_LOCAL_MODEL;
pub use price::Price;
pub use probe::{Probed, probe};
pub use protocol::Protocol;

/// Locks a mutex whose data stays valid even if a holder panicked.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
