//! On a worker that shares no folder: filling a conversation's worktree from the journal, and handing its work in.

use std::sync::Arc;

use muster_journal::Durability;

use crate::git::LARGEST_PACK;
use crate::judge::Judge;
use crate::store::records::{Checkpoint, Outcome, WorktreeOrder, WorktreePurpose};
use crate::store::{Log, StepKey, WriteBatch};
use crate::types::Halt;
use crate::workspace::{Checkpoints, Site, SlotLease, Workdir, Worktree, unpack_checkpoints};

pub(super) struct OrderedWorktree<'a> {
    pub workdir: Workdir,
    pub failed_setup: Option<String>,
    judge: &'a Judge,
    site: &'a Site,
    key: &'a StepKey,
    order: &'a WorktreeOrder,
    checkpoints: Arc<Checkpoints>,
    _lease: Option<SlotLease<'a>>,
}

/// Shuts out any worker that had the conversation before, so that the log stays as it is given.
async fn take_over_checkpoints(judge: &Judge, key: &StepKey) -> Result<Vec<Checkpoint>, Halt> {
    let (store, log) = (judge.run.recorder.store(), Log::checkpoints(key));
    loop {
        let mut records = store.read(&log).await?;
        let writes =
            WriteBatch::default().record(&log, records.len() as u32, &Checkpoint::TakenOver);
        if store.try_commit(writes, Durability::Process).await? {
            records.push(Checkpoint::TakenOver);
            return Ok(records);
        }
    }
}

/// Gives it the `files` of the last checkpoint, as changes to those of the order. Gives the failure of `setup`.
async fn fill(
    judge: &Judge,
    worktree: &Worktree,
    order: &WorktreeOrder,
    files: &str,
    task: &str,
) -> Result<Option<String>, Halt> {
    worktree.forget_holder()?;
    let workdir = judge
        .open(worktree, files, &order.branch, &order.head)
        .await?;
    let mut failed = None;
    if order.purpose != WorktreePurpose::Reading {
        failed = judge.set_up(worktree, &workdir, files, task).await?;
    }
    worktree.begin_checkpoints()?;
    if files != order.files {
        worktree.track_only(&order.files).await?;
        let private_git = worktree.folder.join(".git");
        worktree
            .write_private_git(private_git, &order.branch, &order.head)
            .await?;
    }
    Ok(failed.map(|failed| failed.text))
}

impl<'a> OrderedWorktree<'a> {
    pub async fn open(
        judge: &'a Judge,
        site: &'a Site,
        key: &'a StepKey,
        task: &str,
        order: &'a WorktreeOrder,
    ) -> Result<Self, Halt> {
        let (pool, run) = (judge.pool().await?, judge.run.id());
        let log = take_over_checkpoints(judge, key).await?;
        let last = unpack_checkpoints(&pool.repository.git, &log).await?;
        let files = last.unwrap_or_else(|| order.files.clone());
        let holder = Checkpoints::holder(run, key);
        let (worktree, lease) = match order.purpose {
            WorktreePurpose::Review => (pool.throwaway(&holder), None),
            _ => {
                let most = judge
                    .run
                    .team
                    .limits
                    .tasks_at_once()
                    .try_into()
                    .unwrap_or(u32::MAX);
                let (worktree, lease) = site.lease(pool, run, &holder, most);
                (worktree, Some(lease))
            }
        };
        // Only the record that was just added may be new to it.
        let is_restored = worktree.holder() != Some((holder, log.len() - 1));
        let mut failed_setup = None;
        if is_restored {
            failed_setup = fill(judge, &worktree, order, &files, task).await?;
        }
        let mut workdir = judge.workdirs.of(&worktree).await?;
        let last = (files, log.as_slice());
        let checkpoints =
            Arc::new(Checkpoints::open(worktree, (run, key), last, is_restored).await?);
        workdir.checkpoints = Some(checkpoints.clone());
        Ok(Self {
            workdir,
            failed_setup,
            judge,
            site,
            key,
            order,
            checkpoints,
            _lease: lease,
        })
    }

    /// For a conversation that has ended. `worker` is this one's name.
    pub async fn close(self, outcome: &Outcome, worker: &str) -> Result<(), Halt> {
        let worktree = &self.checkpoints.worktree;
        match self.order.purpose {
            WorktreePurpose::Work(_) => self.hand_in(outcome, worker).await?,
            WorktreePurpose::Review => {
                worktree.remove().await?;
                self.judge.workdirs.release_slot(worktree);
            }
            WorktreePurpose::Reading => {}
        }
        Ok(worktree.forget_holder()?)
    }

    async fn hand_in(&self, outcome: &Outcome, worker: &str) -> Result<(), Halt> {
        let (judge, worktree) = (self.judge, &self.checkpoints.worktree);
        let private_git = worktree.folder.join(".git");
        let mut saved = worktree
            .save(&private_git, &self.order.head, |_| "Handed in".to_owned())
            .await?;
        if let Some(commit) = &saved.commit
            && !self.site.packs.try_publish(commit).await?
        {
            saved.commit = None;
            saved.left_out.push(format!(
                "its files (over {} MB together)",
                LARGEST_PACK >> 20
            ));
        }
        judge.warn_of_unsaved(worktree, &outcome.written).await?;
        if !saved.left_out.is_empty() {
            let name = Checkpoints::holder(judge.run.id(), self.key);
            let kept = judge.pool().await?.move_aside(Some(worktree), &name)?;
            judge.run.risks.record(&format!(
                "the worker {worker} keeps work that no commit can hold in {}, until it needs the space",
                kept.display()
            ));
        }
        let lost = self.checkpoints.lost().await.into_iter();
        saved
            .left_out
            .extend(lost.map(|what| format!("{what}, which another worker had")));
        let writes = WriteBatch::default().record(&Log::handed_in(self.key), 0, &saved);
        self.checkpoints
            .commit_as_holder(&judge.run.recorder, writes)
            .await
    }
}
