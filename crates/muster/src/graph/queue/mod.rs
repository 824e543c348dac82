//! The merge queue, which moves a run's branch only to a tree that has passed.
//!
//! Each decision is stored before git hears of it, so after a crash the branch only has to catch up.

mod attempt;
mod branch;
mod conflicts;
mod landing;
mod slots;
mod trials;
mod verification;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use muster_tools::lock;
use tokio::sync::OnceCell;

pub(super) use self::attempt::WorktreeAttempt;
use self::landing::Candidate;
pub(super) use self::slots::Slots;
use super::Checker;
use crate::runtime::{Risks, RunChanges};
use crate::store::records::QueueRecord;
use crate::store::{Change, Log, QueueState, Recorder};
use crate::team::{Protection, Team};
use crate::types::Halt;
use crate::workspace::{Pool, Workdir, Workdirs, Worktree, WorktreeSource};

/// The worktree in which candidates are checked and the coordinator reads. No task works in it.
const QUEUE_SLOT: u32 = 0;

pub(crate) struct QueueServices {
    pub team: Arc<Team>,
    pub protection: Arc<Protection>,
    pub source: WorktreeSource,
    /// Where runs keep their worktrees.
    pub pools: PathBuf,
    pub workdirs: Arc<Workdirs>,
    pub checker: Arc<Checker>,
    pub changes: Arc<RunChanges>,
    pub risks: Arc<Risks>,
    pub recorder: Arc<Recorder>,
}

pub(crate) struct MergeQueue {
    services: QueueServices,
    pool: OnceCell<Pool>,
    state: Mutex<QueueState>,
    waiting: Mutex<Vec<Candidate>>,
    /// Held by whoever uses the queue's worktree or moves the branch.
    turn: tokio::sync::Mutex<()>,
}

impl MergeQueue {
    pub fn new(services: QueueServices, state: QueueState) -> Self {
        Self {
            services,
            pool: OnceCell::new(),
            state: Mutex::new(state),
            waiting: Mutex::default(),
            turn: Default::default(),
        }
    }

    fn run_id(&self) -> &str {
        self.services.recorder.store().run()
    }

    async fn pool(&self) -> Result<&Pool, Halt> {
        let QueueServices { source, pools, .. } = &self.services;
        Ok(self
            .pool
            .get_or_try_init(|| Pool::open(source, self.run_id(), pools))
            .await?)
    }

    fn base(&self) -> &str {
        self.services.source.base()
    }

    fn tip(&self) -> String {
        lock(&self.state)
            .tips
            .last()
            .map_or(self.base(), String::as_str)
            .to_owned()
    }

    fn branch(&self) -> String {
        lock(&self.state)
            .branch
            .clone()
            .unwrap_or_else(|| "muster".to_owned())
    }

    /// Returns once the record is on disk.
    async fn store(&self, record: QueueRecord) {
        let recorder = &self.services.recorder;
        let position = lock(&self.state).records;
        recorder.record_synced(Change::default().record(&Log::queue(), position, &record));
        lock(&self.state).apply(record);
        recorder.flush().await;
    }

    /// Makes a worktree hold `files`, with `head` as the commit that its own git is on.
    async fn check_out(
        &self,
        worktree: &Worktree,
        files: &str,
        head: &str,
    ) -> Result<Workdir, Halt> {
        for path in worktree.check_out(files).await? {
            self.services.risks.record(&format!(
                "the submodule {path} is not checked out, so it is empty in the worktree"
            ));
        }
        worktree
            .write_private_git(worktree.folder.join(".git"), &self.branch(), head)
            .await?;
        self.services
            .workdirs
            .in_worktree(&worktree.workspace(), &worktree.folder, worktree.slot)
            .await
    }

    /// A folder that has the branch's files, for the coordinator to read while no task runs.
    pub async fn workdir_at_the_tip(&self) -> Result<Workdir, Halt> {
        let tip = self.tip();
        self.check_out(&self.pool().await?.worktree(QUEUE_SLOT), &tip, &tip)
            .await
    }

    /// For a run that has ended. Work that never landed stays under the run's refs.
    pub async fn remove_worktrees(&self) {
        if !self.services.pools.join(self.run_id()).exists() {
            return;
        }
        let closed = async { Ok::<_, Halt>(self.pool().await?.close().await?) };
        let notes = closed.await.unwrap_or_else(|error| {
            let folder = self.services.pools.join(self.run_id());
            vec![format!(
                "the worktrees in {} are still there: {error}",
                folder.display()
            )]
        });
        notes
            .iter()
            .for_each(|note| self.services.risks.record(note));
    }
}
