use super::fixture::{self, Store};
use crate::desk::Desk;

struct Postgres;

fn psql(desk: &Desk, arguments: &str) -> String {
    let command = format!("psql -qAt -v ON_ERROR_STOP=1 \"$MUSTER_JOURNAL\" {arguments}");
    desk.shell(&command).exits(0).stdout
}

impl Store for Postgres {
    const NAME: &str = "postgres";

    /// A database of its own on the server.
    fn attach(desk: &mut Desk) {
        let server = std::env::var("MUSTER_TEST_POSTGRES").unwrap();
        let database = format!("fixture_{}", fastrand::u64(..));
        let create = format!("psql '{server}' -c 'CREATE DATABASE {database}'");
        desk.shell(&create).exits(0);
        let address = server.replace("/postgres?", &format!("/{database}?"));
        assert_ne!(address, server);
        desk.variables.push(("MUSTER_JOURNAL", address));
    }

    fn format(desk: &Desk) -> u32 {
        let version = psql(desk, "-c 'SELECT version FROM muster.format'");
        version.trim().parse().unwrap()
    }

    fn dump(desk: &Desk) -> String {
        let dumped = desk
            .shell("pg_dump --no-owner \"$MUSTER_JOURNAL\"")
            .exits(0);
        // Older versions of psql do not know `\restrict`.
        let left_out = ["--", "\n", "\\restrict", "\\unrestrict"];
        dumped
            .stdout
            .split_inclusive('\n')
            .filter(|line| !left_out.iter().any(|start| line.starts_with(start)))
            .collect()
    }

    fn load(desk: &Desk) {
        psql(desk, "-f store.sql");
    }
}

#[test]
#[ignore = "needs the server that `scripts/test cluster` starts"]
fn released_stores_open_whole() {
    for folder in fixture::released::<Postgres>() {
        fixture::opens_whole::<Postgres>(&folder);
    }
}

#[test]
#[ignore = "needs the server that `scripts/test cluster` starts"]
fn released_runs_go_on_and_repeat_nothing() {
    for folder in fixture::released::<Postgres>() {
        fixture::goes_on::<Postgres>(&folder);
    }
}

#[test]
#[ignore = "needs the server that `scripts/test cluster` starts"]
fn this_build_can_be_recorded() {
    fixture::record_and_try::<Postgres>();
}
