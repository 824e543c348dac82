//! The real binary, with a cleared environment and a scripted server of its own.
#![allow(
    clippy::unwrap_used,
    reason = "a test's helpers should stop it at once"
)]

mod checks;
#[cfg(feature = "cluster")]
mod cluster;
mod comforts;
mod commands;
mod dashboard;
mod desk;
mod docs;
#[cfg(target_os = "linux")]
mod far_side;
mod forge;
mod hints;
mod kills;
mod leaks;
mod logging;
mod losses;
mod mcp;
mod page;
mod page_review;
#[cfg(feature = "cluster")]
mod pooler;
mod presets;
mod random_checkouts;
mod real_agents;
mod released;
#[cfg(feature = "cluster")]
mod remote_cluster;
mod repositories;
#[cfg(feature = "cluster")]
mod services;
mod store;
mod strain;
mod terminal;
mod toolchains;
mod traces;
mod truth;
mod view;
mod worktree_kills;
