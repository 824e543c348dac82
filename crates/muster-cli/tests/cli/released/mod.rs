//! What released builds stored and promised still holds. `scripts/record-release` writes `tests/fixtures`.

mod fixture;
mod interface;
mod postgres;
mod scenarios;
mod sqlite;
mod workspace;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
