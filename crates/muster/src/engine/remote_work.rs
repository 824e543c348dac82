//! On the person's machine: sending a run to workers that share no folder, and fetching its work from the journal.

use std::path::{Path, PathBuf};

use muster_journal::RunRow;
use serde::{Deserialize, Serialize};

use super::EngineCore;
use super::stored_run::StoredRun;
use crate::git::{Git, GitError, Head, RunRefs};
use crate::store::records::{Definition, QueueRecord, Remote, WorktreePurpose};
use crate::store::{Log, Logs, QueueState, WriteBatch, status_of};
use crate::types::disk::remove_entry;
use crate::types::{Error, Halt, RunStatus};
use crate::workspace::{
    Packs, catch_branch_up, pack_for_workers, survey_for_workers, unpack_checkpoints,
};

impl EngineCore {
    /// Stores a new run with all that workers need beside the remote `given`, and makes its branch.
    pub async fn create_for_remote(
        &self,
        given: &str,
        row: &RunRow,
        mut definition: Definition,
        mut writes: WriteBatch,
    ) -> Result<(), Error> {
        if !definition.has_a_queue {
            return Err(Error::Usage(format!(
                "a `{}` needs a folder that workers share. Only runs with a worktree for each task can work from a remote",
                row.flow
            )));
        }
        let unusable = |error: GitError| Error::Usage(Error::from(error).to_string());
        let source = self.worktree_source(&definition.team, &row.workspace);
        let (git, base) = (&source.git, source.base());
        let kept = definition
            .origin
            .as_ref()
            .and_then(|origin| origin.kept_tip.clone());
        let newest = kept.as_deref().unwrap_or(base);
        let mut remote = survey_for_workers(&source, given, newest)
            .await
            .map_err(unusable)?;
        let pack = pack_for_workers(git, &remote, newest)
            .await
            .map_err(unusable)?;
        writes = writes.record(&Log::pack(newest), 0, &pack);
        let checks = Vec::from_iter(definition.checks().cloned());
        remote.warnings = source.warnings(&checks).await?;
        if git.signs_commits().await {
            remote
                .warnings
                .push("this run's commits are not signed, since workers lack your key".to_owned());
        }
        definition.remote = Some(remote);

        // Only this repository knows which names are free.
        let refs = RunRefs::new(git.clone(), &row.id);
        let name = loop {
            let name = refs.free_branch(&row.title).await?;
            match refs.move_branch(&name, None, base).await {
                Err(_) if refs.is_taken(&name).await? => {}
                made => break made.map(|()| name)?,
            }
        };
        let branch = QueueRecord::Branch {
            name: name.clone(),
            base: base.to_owned(),
        };
        let created = self
            .create(row, &definition, writes.record(&Log::queue(), 0, &branch))
            .await;
        if created.is_err() {
            refs.delete_branch(&name).await?;
            refs.forget_tip().await?;
        }
        created
    }

    /// The folder that the run began in, or on another machine the present one, if that is of the same repository.
    pub(super) async fn checkout_for(&self, row: &RunRow, remote: &Remote) -> Option<PathBuf> {
        let own = PathBuf::from(&row.workspace);
        let is_elsewhere = !own.exists();
        let folder = if is_elsewhere {
            self.workspace.clone()
        } else {
            own
        };
        let git = self.git(&folder);
        let mut fits = matches!(git.head().await, Ok(Head::Commit(_)));
        fits &= !is_elsewhere || !remote.needs.is_empty();
        for commit in &remote.needs {
            fits = fits && matches!(git.commit_named(commit).await, Ok(Some(_)));
        }
        fits.then_some(folder)
    }

    /// For a run that is about to be deleted.
    pub(super) async fn forget_fetches(&self, row: &RunRow) {
        if !row.fleet.is_empty()
            && let Ok(file) = Fetched::file_in(&self.git(&row.workspace), &row.id).await
        {
            // What is left is a few bytes.
            let _ = remove_entry(&file);
            let _ = std::fs::remove_dir(file.with_file_name(""));
        }
    }
}

/// How much of a run a repository has, so that a branch which was deleted there stays away.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Fetched {
    /// The numbers of the last event and the last pack.
    event: Option<u64>,
    pack: u64,
    /// Where the branch was last put.
    tip: Option<String>,
}

impl Fetched {
    async fn file_in(git: &Git, run: &str) -> Result<PathBuf, GitError> {
        Ok(git
            .layout()
            .await?
            .common_dir
            .join("muster-fetched")
            .join(run))
    }

    fn write(&self, file: &Path) -> std::io::Result<()> {
        std::fs::create_dir_all(file.with_file_name(""))?;
        // Another command may be reading it.
        let draft = file.with_extension(fastrand::u32(..).to_string());
        std::fs::write(&draft, serde_json::to_vec(self)?)?;
        std::fs::rename(draft, file)
    }
}

impl StoredRun {
    /// Gives the checkout's repository the run's commits, its refs and its branch.
    pub(super) async fn fetch(&self, remote: &Remote) -> Result<(), Halt> {
        let git = &self.source.git;
        let file = Fetched::file_in(git, &self.row.id).await?;
        let before: Fetched =
            serde_json::from_slice(&std::fs::read(&file).unwrap_or_default()).unwrap_or_default();
        // Read first, so that the packs have its tip.
        let queue = QueueState::read(&self.store).await?;
        let mut now = Fetched {
            event: Some(self.row.last_event),
            pack: before.pack,
            tip: queue.tips.last().cloned(),
        };
        if now == before {
            return Ok(());
        }
        let packs = |after| Packs::new(remote.clone(), git.clone(), self.store.clone(), after);
        now.pack = match packs(before.pack).fetch_with_refs().await {
            Ok(last) => last,
            // `git gc` may have taken objects that later packs build on.
            Err(_) => packs(0).fetch_with_refs().await?,
        };
        // As of the event that is noted, since the run may have ended after `self.status` was read.
        if matches!(
            status_of(&self.row),
            RunStatus::Cancelled | RunStatus::Failed
        ) {
            self.fetch_unfinished_work().await?;
        }
        if now.tip != before.tip && !catch_branch_up(git, &self.row.id, &queue).await? {
            now.tip = before.tip;
        }
        Ok(now.write(&file).map_err(GitError::from)?)
    }

    /// Keeps the files of each conversation that was cut short under its task's ref.
    async fn fetch_unfinished_work(&self) -> Result<(), Halt> {
        let git = self
            .source
            .git
            .clone()
            .committing_as(&self.source.git.identity().await);
        for stored in self.store.read_all(&Logs::assignments()).await? {
            let key = &stored.record.key;
            if let Some(order) = &stored.record.worktree
                && let WorktreePurpose::Work(owner) = &order.purpose
                && self.store.last(&Log::saved_work(key)).await?.is_none()
                && let Some(last) =
                    unpack_checkpoints(&git, &self.store.read(&Log::checkpoints(key)).await?)
                        .await?
            {
                let (tree, message) = (
                    git.tree_of(&last).await?,
                    format!("Unfinished work of task {owner}"),
                );
                let work = git
                    .text("commit-tree", &[&tree, "-p", &order.head, "-m", &message])
                    .await?;
                self.refs.set(&RunRefs::work_of(owner), Some(&work)).await?;
            }
        }
        Ok(())
    }
}
