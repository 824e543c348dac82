//! Commands and file tools in a scratch workspace, with no engine.
#![allow(
    clippy::unwrap_used,
    reason = "a test's helpers should stop it at once"
)]

mod command_patterns;
mod commands;
mod mcp;
mod scratch;
