//! The sites that a worker has open: one for each run that it works on from a remote.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use muster_tools::lock;

use super::WorkerSettings;
use super::bench::Bench;
use crate::engine::Engine;
use crate::store::records::Definition;
use crate::types::Error;
use crate::types::disk::off_thread;
use crate::workspace::{Site, is_the_same_remote, keep_within};

/// Shared by the run's conductor and its performers in this process.
pub(super) struct OpenSite {
    pub site: Arc<Site>,
    pub bench: Bench,
}

type Slot = Arc<tokio::sync::Mutex<Weak<OpenSite>>>;

pub(super) struct Sites {
    engine: Engine,
    remotes: Vec<String>,
    disk_limit: u64,
    by_run: Mutex<HashMap<String, Slot>>,
    tidying: tokio::sync::Mutex<()>,
}

impl Sites {
    pub fn new(engine: Engine, settings: &WorkerSettings) -> Self {
        Self {
            engine,
            remotes: settings.remotes.clone(),
            disk_limit: settings.disk_limit,
            by_run: Mutex::default(),
            tidying: Default::default(),
        }
    }

    /// This worker's own address for a run's remote, if it serves that.
    pub fn address_for<'a>(&'a self, remote: &'a str) -> Option<&'a str> {
        let mut named = self.remotes.iter().map(String::as_str);
        match self.serves_all() {
            true => Some(remote),
            false => named.find(|own| is_the_same_remote(own, remote)),
        }
    }

    pub fn serves_all(&self) -> bool {
        self.remotes.is_empty()
    }

    pub async fn open(
        &self,
        run: &str,
        url: &str,
        definition: &Definition,
    ) -> Result<Arc<OpenSite>, Error> {
        let slot = lock(&self.by_run)
            .entry(run.to_owned())
            .or_default()
            .clone();
        let mut slot = slot.lock().await;
        if let Some(open) = slot.upgrade() {
            return Ok(open);
        }
        let core = &self.engine.0;
        let site = Site::open(
            &core.git(&core.home),
            &core.home,
            url,
            core.store(run),
            definition,
        )
        .await;
        let open = Arc::new(OpenSite {
            site: Arc::new(site.map_err(super::error_of)?),
            bench: Bench::default(),
        });
        *slot = Arc::downgrade(&open);
        Ok(open)
    }

    /// For when a run has let go of its site.
    pub async fn tidy(&self) {
        let is_in_use = |slot: &Slot| {
            Arc::strong_count(slot) > 1
                || !slot.try_lock().is_ok_and(|open| open.strong_count() == 0)
        };
        lock(&self.by_run).retain(|_, slot| is_in_use(slot));
        let _alone = self.tidying.lock().await;
        let (home, limit) = (self.engine.0.home.clone(), self.disk_limit);
        if let Err(error) = off_thread(move || keep_within(&home, limit)).await {
            tracing::warn!(%error, "old worktrees could not be removed");
        }
    }
}
