//! Opening the database, and bringing it to the current format.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, TransactionBehavior};

use super::Failure;
use crate::suspension::delay_suspension;

/// The format's version is the number of these that have been applied. Never edit a released one.
const MIGRATIONS: [&str; 3] = [
    include_str!("migrations/1.sql"),
    include_str!("migrations/2.sql"),
    include_str!("migrations/3.sql"),
];

pub(super) fn open(folder: &Path, database: &Path) -> Result<Connection, Failure> {
    let _awake = delay_suspension();
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder.join("locks"))?;
    // SQLite does not wait for the lock that a switch to WAL needs, so processes take turns at setting up.
    let turn = private_file(&folder.join("locks/setup"))?;
    turn.lock()?;
    // Closing any handle on the file drops this process's SQLite locks, so an existing one is left alone.
    if !database.exists() {
        private_file(database)?;
    }
    let mut connection = Connection::open(database)?;
    connection.busy_timeout(Duration::from_secs(60))?;
    connection.set_prepared_statement_cache_capacity(32);
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let Some(pending) = MIGRATIONS.get(version as usize..) else {
        return Err(Failure::Newer {
            found: version,
            known: MIGRATIONS.len(),
        });
    };
    // It has an effect only before the first table, and lets `prune` give space back.
    if version == 0 {
        connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL")?;
    }
    connection.execute_batch(
        "PRAGMA synchronous = NORMAL; PRAGMA journal_mode = WAL; PRAGMA fullfsync = ON",
    )?;
    // An updated row leaves its old text behind in its page, where `prune` would miss it.
    connection.pragma_update(None, "secure_delete", "FAST")?;
    if !pending.is_empty() {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        pending
            .iter()
            .try_for_each(|migration| transaction.execute_batch(migration))?;
        transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
        transaction.commit()?;
    }
    Ok(connection)
}

pub(super) fn private_file(path: &Path) -> std::io::Result<File> {
    File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .open(path)
}
