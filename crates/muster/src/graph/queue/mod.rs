//! The merge queue, which moves a run's branch only to a tree that has passed.
//!
//! Each decision is stored before git hears of it, so after a crash the branch only has to catch up.

mod attempt;
mod branch;
mod conflicts;
mod judging;
mod landing;
mod proving;
mod submitting;

use std::sync::{Arc, Mutex};

use muster_tools::lock;
use tokio::sync::Semaphore;

pub(crate) use self::attempt::{FAILED_SETUP, Work};
use self::conflicts::FileClaims;
use self::landing::Entry;
use crate::judge::Judge;
use crate::runtime::{ChangeTracker, RunContext};
use crate::store::records::{QueueRecord, WorktreePurpose};
use crate::store::{Log, QueueState, WriteBatch};
use crate::types::{Assessment, Halt};
use crate::workspace::{Pool, Workdir};

pub(crate) struct MergeQueue {
    run: Arc<RunContext>,
    judge: Arc<Judge>,
    changes: Arc<ChangeTracker>,
    /// The branch is named after its first words.
    title: String,
    state: Mutex<QueueState>,
    waiting: Mutex<Vec<Entry>>,
    expected: Mutex<Option<Vec<String>>>,
    /// Held by whoever judges for the branch or moves it.
    turn: tokio::sync::Mutex<()>,
    claims: FileClaims,
    /// One for each worktree that may be at work.
    room: Semaphore,
}

impl MergeQueue {
    pub fn new(
        judge: Arc<Judge>,
        changes: Arc<ChangeTracker>,
        title: &str,
        state: QueueState,
    ) -> Self {
        let at_once = judge.run.team.limits.tasks_at_once();
        Self {
            run: judge.run.clone(),
            judge,
            changes,
            title: title.to_owned(),
            state: Mutex::new(state),
            waiting: Mutex::default(),
            expected: Mutex::default(),
            turn: Default::default(),
            claims: FileClaims::default(),
            room: Semaphore::new(at_once.min(Semaphore::MAX_PERMITS)),
        }
    }

    async fn pool(&self) -> Result<&Pool, Halt> {
        self.judge.pool().await
    }

    pub fn base(&self) -> &str {
        self.judge.source.base()
    }

    pub fn tip(&self) -> String {
        let tip = lock(&self.state).tips.last().cloned();
        tip.unwrap_or_else(|| self.base().to_owned())
    }

    pub fn branch(&self) -> String {
        let branch = lock(&self.state).branch.clone();
        branch.unwrap_or_else(|| "muster".to_owned())
    }

    pub fn has_changes(&self) -> bool {
        self.tip() != self.base()
    }

    /// Of all that a merge of the branch would bring.
    pub fn assessment(&self) -> Assessment {
        lock(&self.state).assessment(self.run.origin.unmerged.as_ref())
    }

    pub fn has_a_branch(&self) -> bool {
        lock(&self.state).branch.is_some()
    }

    /// Returns once the record is on disk.
    async fn store(&self, record: QueueRecord) {
        let recorder = &self.run.recorder;
        {
            let mut state = lock(&self.state);
            recorder.record_synced(WriteBatch::default().record(
                &Log::queue(),
                state.records,
                &record,
            ));
            state.apply(record);
        }
        recorder.flush().await;
    }

    /// A worktree with the branch's files, which is `reader`'s until it is released. Nothing lands from it.
    pub async fn view(&self, reader: &str) -> Result<Workdir, Halt> {
        let _turn = self.turn.lock().await;
        let (judge, branch, tip) = (&self.judge, &self.branch(), &self.tip());
        match judge
            .order(WorktreePurpose::Reading, tip, branch, tip)
            .await?
        {
            Some(ordered) => Ok(ordered),
            None => {
                judge
                    .open(&self.pool().await?.lease(reader), tip, branch, tip)
                    .await
            }
        }
    }

    pub async fn release_view(&self, reader: &str) -> Result<(), Halt> {
        Ok(self.pool().await?.release(reader)?)
    }
}
