//! Which workers cannot take part in a run, and why. A run fails once that is all of them.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use muster_journal::{Durability, JournalError};

use crate::store::records::Decline;
use crate::store::{Log, Logs, RunStore, WriteBatch};
use crate::types::Halt;

/// How often the run has ended. A retry asks every worker afresh.
pub(super) async fn round_of(store: &RunStore) -> Result<u32, JournalError> {
    Ok(store.read(&Log::endings()).await?.len() as u32)
}

/// With no reason, the worker takes part again.
pub(super) async fn note_decline(
    store: &RunStore,
    worker: &str,
    why: Option<String>,
) -> Result<(), JournalError> {
    let worker = worker.to_owned();
    let log = Log::new_decline(round_of(store).await?);
    let writes = WriteBatch::default().record(&log, 0, &Decline { worker, why });
    store
        .try_commit(writes, Durability::Process)
        .await
        .map(drop)
}

/// Each reason, by its worker.
pub(super) async fn read_declines(
    store: &RunStore,
) -> Result<BTreeMap<String, String>, JournalError> {
    let mut reasons = BTreeMap::new();
    for stored in store
        .read_all(&Logs::declines(round_of(store).await?))
        .await?
    {
        match stored.record {
            Decline {
                worker,
                why: Some(why),
            } => reasons.insert(worker, why),
            Decline { worker, why: None } => reasons.remove(&worker),
        };
    }
    Ok(reasons)
}

/// The failure of a run that every worker has declined.
pub(super) async fn nobody_can(store: &RunStore) -> Halt {
    match read_declines(store).await {
        Ok(reasons) => {
            let reasons = Vec::from_iter(IndexSet::<_>::from_iter(reasons.into_values()));
            Halt::failed(format!("no worker can run it: {}", reasons.join("\n")))
        }
        Err(error) => error.into(),
    }
}
