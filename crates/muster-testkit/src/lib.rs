//! Scripted models for testing teams, tools and flows with no key and no network.
//!
//! One [`Script`] can be given to an engine as a model, or served over HTTP by a [`Server`] in all three
//! protocols. Either way it keeps every request, so that a test can assert what was sent.
//!
//! ```
//! use muster_testkit::{Script, Turn};
//!
//! let script = Script::turns([Turn::call("bash", r#"{"command": "ls"}"#), Turn::text("It is empty.")]);
//! assert!(script.requests().is_empty());
//! ```

mod script;
mod seen;
mod server;
mod turn;
mod wire;

pub use script::Script;
pub use seen::Seen;
pub use server::Server;
pub use turn::Turn;
