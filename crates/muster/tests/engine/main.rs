//! The engine, through its public API, on scripted models.
#![allow(
    clippy::unwrap_used,
    reason = "a test's helpers should stop it at once"
)]

mod agent_files;
mod agent_loop;
mod budget;
mod collaboration;
mod crashes;
mod deliver;
mod dying_journal;
mod file_tools;
mod flows;
mod gates;
mod graph;
mod local_model;
mod long_work;
mod mcp;
mod planning;
mod prompt_cost;
mod providers;
mod sandbox;
mod stage;
mod team_file;
mod threads;
mod view;
