//! The files of a conversation after each tool call, so that another machine can go on with them.

use std::path::PathBuf;
use std::time::Duration;

use muster_journal::{Durability, JournalError};
use tokio::sync::{Mutex, MutexGuard};

use super::refusals::{LARGEST_CHANGE, take_back_what_cannot_travel};
use crate::git::{Git, GitError, Staged, copy_index};
use crate::store::records::{Checkpoint, LeftOut};
use crate::store::{Log, Recorder, StepKey, WriteBatch};
use crate::types::Halt;
use crate::types::disk::{off_thread, remove_entry, remove_special_files};
use crate::workspace::Worktree;

/// Git waits for ever on a pipe that it takes for a file of ignore rules.
const TIME_TO_LOOK: Duration = Duration::from_secs(60);
/// Among the worktree's notes: whose files it has.
const HOLDS: &str = "holds";

/// Gives the last checkpoint's commit, if there is one.
pub(crate) async fn unpack_checkpoints(
    git: &Git,
    log: &[Checkpoint],
) -> Result<Option<String>, GitError> {
    let mut last = None;
    for checkpoint in log {
        if let Checkpoint::Files(pack) = checkpoint {
            git.unpack(pack).await?;
            last = Some(pack.commit.clone());
        }
    }
    Ok(last)
}

struct Last {
    commit: String,
    tree: String,
    left_out: LeftOut,
    /// How many records the log has.
    records: usize,
    /// Whether the index may have changes that the commit lacks.
    is_behind: bool,
}

pub(crate) struct Checkpoints {
    pub worktree: Worktree,
    /// Whether the worktree was filled from the journal, and so lacks all else that earlier calls left.
    pub is_restored: bool,
    holder: String,
    log: Log<Checkpoint>,
    last: Mutex<Last>,
}

/// Its writes have to be recorded before it is dropped, so that checkpoints are stored in order.
pub(crate) struct Taken<'a> {
    pub writes: WriteBatch,
    /// What was taken back, and why.
    pub refusal: Option<String>,
    last: MutexGuard<'a, Last>,
}

impl Worktree {
    /// The conversation that has left its files here, and how many records its log then had.
    pub fn holder(&self) -> Option<(String, usize)> {
        let note = std::fs::read_to_string(self.notes.join(HOLDS)).ok();
        let (records, holder) = note.as_ref().filter(|_| self.exists())?.split_once(' ')?;
        Some((holder.to_owned(), records.parse().ok()?))
    }

    pub fn forget_holder(&self) -> Result<(), GitError> {
        Ok(remove_entry(&self.notes.join(HOLDS))?)
    }

    /// Apart from its own, which has to say what is tracked until the work is saved.
    fn checkpoint_index(&self) -> PathBuf {
        self.notes.join("checkpoint-index")
    }

    /// Takes the files that it was just filled with for the last checkpoint.
    pub fn begin_checkpoints(&self) -> Result<(), GitError> {
        Ok(copy_index(&self.index, &self.checkpoint_index())?)
    }
}

impl Checkpoints {
    /// Names a conversation among those of all runs.
    pub fn holder(run: &str, key: &StepKey) -> String {
        format!("{run} {key}")
    }

    /// For a worktree that has the files of `commit`, at which the `log` ends.
    pub async fn open(
        worktree: Worktree,
        (run, key): (&str, &StepKey),
        (commit, log): (String, &[Checkpoint]),
        is_restored: bool,
    ) -> Result<Self, GitError> {
        let noted = log.iter().rev().find_map(|record| match record {
            Checkpoint::LeftOut(left_out) => Some(left_out.clone()),
            _ => None,
        });
        let mut left_out = noted.unwrap_or_default();
        if is_restored {
            left_out.lost.append(&mut left_out.present);
        }
        let last = Last {
            tree: worktree.repository.git.tree_of(&commit).await?,
            commit,
            left_out,
            records: log.len(),
            is_behind: !is_restored,
        };
        Ok(Self {
            worktree,
            is_restored,
            holder: Self::holder(run, key),
            log: Log::checkpoints(key),
            last: Mutex::new(last),
        })
    }

    /// Stores `writes`, unless another worker has had the conversation since this one read its files.
    pub async fn commit_as_holder(
        &self,
        recorder: &Recorder,
        writes: WriteBatch,
    ) -> Result<(), Halt> {
        let mut last = self.last.lock().await;
        recorder.flush().await;
        let record = Checkpoint::LeftOut(last.left_out.clone());
        let writes = self.append(&mut last, writes, &record)?;
        if !recorder
            .store()
            .try_commit(writes, Durability::Disk)
            .await?
        {
            self.worktree.forget_holder()?;
            return Err(JournalError::Conflict.into());
        }
        Ok(())
    }

    /// What an earlier worktree had, and no commit could hold.
    pub async fn lost(&self) -> Vec<String> {
        self.last.lock().await.left_out.lost.clone()
    }

    fn append(
        &self,
        last: &mut Last,
        writes: WriteBatch,
        record: &Checkpoint,
    ) -> Result<WriteBatch, GitError> {
        let writes = writes.record(&self.log, last.records as u32, record);
        last.records += 1;
        let note = format!("{} {}", last.records, self.holder);
        std::fs::write(self.worktree.notes.join(HOLDS), note)?;
        Ok(writes)
    }

    fn git(&self) -> Git {
        let index = self.worktree.checkpoint_index();
        let _ = std::fs::remove_file(index.with_extension("lock"));
        let git = self.worktree.git().with("GIT_INDEX_FILE", index);
        // The journal keeps these objects, so the disk need not.
        git.with_setting("index.skipHash", "true")
            .with_setting("core.fsync", "none")
    }

    /// Gives what has changed since the last checkpoint.
    pub async fn take(&self) -> Result<Taken<'_>, Halt> {
        let (mut last, git) = (self.last.lock().await, self.git());
        let mut changed = self.changed_files(&git).await?;
        let refusal = take_back_what_cannot_travel(&self.worktree, &git, &mut changed).await?;
        let mut writes = WriteBatch::default();
        let has_repositories = !self.worktree.repository.submodules.is_empty();
        last.is_behind |= !changed.is_empty();
        if last.is_behind || has_repositories || !last.left_out.present.is_empty() {
            let staged = git.stage_changes(changed, LARGEST_CHANGE).await?;
            let Staged { tree, left_out, .. } =
                self.worktree.with_repositories_left_out(staged).await?;
            if tree != last.tree {
                let operands = [&*tree, "-p", &last.commit, "-m", "Checkpoint"];
                let commit = git.text("commit-tree", &operands).await?;
                let pack = git.pack(&commit, [&last.commit]).await?;
                let pack =
                    pack.ok_or_else(|| Halt::failed("a call's files grew as they were stored"))?;
                writes = self.append(&mut last, writes, &Checkpoint::Files(pack))?;
                (last.commit, last.tree) = (commit, tree);
            }
            if left_out != last.left_out.present {
                last.left_out.present = left_out;
                let record = Checkpoint::LeftOut(last.left_out.clone());
                writes = self.append(&mut last, writes, &record)?;
            }
            last.is_behind = false;
        }
        Ok(Taken {
            writes,
            refusal,
            last,
        })
    }

    /// As [`Self::take`], for a conversation's end. No agent will then hear that its ignored files stayed behind.
    pub async fn take_last(&self) -> Result<Taken<'_>, Halt> {
        let (mut taken, worktree) = (self.take().await?, &self.worktree);
        let (index, checkout) = (
            worktree.folder.join(".git/index"),
            worktree.repository.checkout.folder(),
        );
        let ignored = worktree
            .git()
            .ignored_changes(&index, checkout)
            .await?
            .concat();
        if !ignored.is_empty() {
            let named = |path: &PathBuf| format!("{} (git ignores it)", path.display());
            taken
                .last
                .left_out
                .present
                .extend(ignored.iter().map(named));
            let record = Checkpoint::LeftOut(taken.last.left_out.clone());
            taken.writes = self.append(&mut taken.last, taken.writes, &record)?;
        }
        Ok(taken)
    }

    async fn changed_files(&self, git: &Git) -> Result<Vec<PathBuf>, GitError> {
        let look = async || {
            let (modified, new) = tokio::try_join!(git.touched(), self.worktree.new_files(git))?;
            Ok([modified, new].concat())
        };
        if let Ok(changed) = muster_clock::timeout(TIME_TO_LOOK, look()).await {
            return changed;
        }
        let folder = self.worktree.folder.clone();
        off_thread(move || remove_special_files(&folder)).await?;
        look().await
    }
}
