use super::fixture::{self, Store};
use crate::desk::Desk;

struct Sqlite;

fn sqlite3(desk: &Desk, arguments: &str) -> String {
    let command = format!("sqlite3 -bail ../state/journal.db {arguments}");
    desk.shell(&command).exits(0).stdout
}

impl Store for Sqlite {
    const NAME: &str = "sqlite";

    fn attach(desk: &mut Desk) {
        desk.shell("mkdir -m 700 ../state").exits(0);
    }

    fn format(desk: &Desk) -> u32 {
        let version = sqlite3(desk, "'PRAGMA user_version'");
        version.trim().parse().unwrap()
    }

    fn dump(desk: &Desk) -> String {
        // `.dump` leaves out what is in the file's header.
        let mut sql = String::new();
        for setting in ["auto_vacuum", "journal_mode", "user_version"] {
            let value = sqlite3(desk, &format!("'PRAGMA {setting}'"));
            sql.push_str(&format!("PRAGMA {setting}={};\n", value.trim()));
        }
        sql + &sqlite3(desk, ".dump")
    }

    fn load(desk: &Desk) {
        // A dump writes the full-text index's own tables, which the defensive mode forbids.
        sqlite3(desk, "'.dbconfig defensive off' '.read store.sql'");
    }
}

#[test]
#[ignore = "needs sqlite3"]
fn released_stores_open_whole() {
    for folder in fixture::released::<Sqlite>() {
        fixture::opens_whole::<Sqlite>(&folder);
    }
}

#[test]
#[ignore = "needs sqlite3"]
fn released_runs_go_on_and_repeat_nothing() {
    for folder in fixture::released::<Sqlite>() {
        fixture::goes_on::<Sqlite>(&folder);
    }
}

#[test]
#[ignore = "needs sqlite3"]
fn this_build_can_be_recorded() {
    fixture::record_and_try::<Sqlite>();
}
