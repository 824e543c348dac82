//! Which workers cannot take part in a run, and why. A run fails once that is all of them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indexmap::IndexSet;
use muster_journal::{Durability, JournalError};
use muster_tools::lock;

use super::Dispatcher;
use crate::store::records::Decline;
use crate::store::{Log, Logs, RunStore, WriteBatch};
use crate::types::{Error, Halt};

/// How long a worker that cannot take part in a run passes its work on without trying again.
const STAYS_OUT: Duration = Duration::from_secs(60);
/// Longer than Temporal keeps its list of workers in a cache.
const TIME_TO_BE_LISTED: Duration = Duration::from_secs(6);

/// That this worker has declined a run.
#[derive(Clone, Copy)]
struct Absence {
    since: Instant,
    round: u32,
}

/// The runs that one worker has declined.
pub(super) struct Absences {
    worker: String,
    by_run: Mutex<HashMap<String, Absence>>,
}

impl Absences {
    pub fn new(worker: String) -> Self {
        Self {
            worker,
            by_run: Mutex::default(),
        }
    }

    /// Says whether the worker had taken part until now.
    pub async fn decline(&self, store: &RunStore, why: &str) -> Result<bool, JournalError> {
        let round = self.note(store, Some(why.to_owned())).await?;
        let absence = Absence {
            since: Instant::now(),
            round,
        };
        let earlier = lock(&self.by_run).insert(store.run().to_owned(), absence);
        Ok(earlier.is_none())
    }

    pub async fn is_absent(&self, store: &RunStore) -> Result<bool, JournalError> {
        let absence = lock(&self.by_run).get(store.run()).copied();
        match absence.filter(|absence| absence.since.elapsed() < STAYS_OUT) {
            Some(absence) => Ok(absence.round == round_of(store).await?),
            None => Ok(false),
        }
    }

    pub async fn take_part_again(&self, store: &RunStore) -> Result<(), JournalError> {
        if lock(&self.by_run).contains_key(store.run()) {
            self.note(store, None).await?;
            lock(&self.by_run).remove(store.run());
        }
        Ok(())
    }

    /// A worker that is only busy is alive and has not declined, so the run waits for it.
    pub async fn have_all_declined(
        &self,
        store: &RunStore,
        dispatcher: &dyn Dispatcher,
    ) -> Result<bool, Error> {
        let look = async || -> Result<bool, Error> {
            let alive = dispatcher.workers().await.map_err(Error::Fleet)?;
            let declines = read_declines(store).await?;
            // A server that has just restarted knows of no worker yet.
            Ok(alive.contains(&self.worker)
                && alive.iter().all(|worker| declines.contains_key(worker)))
        };
        if !look().await? {
            return Ok(false);
        }
        tokio::time::sleep(TIME_TO_BE_LISTED).await;
        look().await
    }

    /// With no reason, the worker takes part again. Gives the round that this counts in.
    async fn note(&self, store: &RunStore, why: Option<String>) -> Result<u32, JournalError> {
        let round = round_of(store).await?;
        let worker = self.worker.clone();
        let writes =
            WriteBatch::default().record(&Log::new_decline(round), 0, &Decline { worker, why });
        store.try_commit(writes, Durability::Process).await?;
        Ok(round)
    }
}

/// How often the run has ended. A retry asks every worker afresh.
async fn round_of(store: &RunStore) -> Result<u32, JournalError> {
    Ok(store.read(&Log::endings()).await?.len() as u32)
}

/// Each reason, by its worker.
async fn read_declines(store: &RunStore) -> Result<BTreeMap<String, String>, JournalError> {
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
