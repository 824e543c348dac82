//! Reading what a run has changed, and taking it back.

use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexSet;
use muster_journal::Durability;

use super::Engine;
use super::run_branch::Branch;
use super::stored_run::StoredRun;
use crate::git::{DiffForm, RunRefs, Snapshots, snapshot_folder};
use crate::judge::TestSide;
use crate::store::{Log, QueueState};
use crate::types::text::{quoted, suggestion};
use crate::types::{Error, Halt, RunStatus};
use crate::workspace::SharedFolder;

/// What [`Engine::undo`] did.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Undone {
    /// How many files it put back or removed.
    pub files: usize,
    /// The git ref of a commit that has the changes.
    pub kept_as: String,
    /// The files that it left as they are, since nothing shows that the run made their last change.
    pub left: Vec<PathBuf>,
    /// The folder that keeps other versions of files which git does not track, if there are any.
    pub copies: Option<PathBuf>,
}

impl Engine {
    /// A run's changes as a patch for `git apply`, or with worktrees those of one task, landed or not.
    ///
    /// On a branch, that is all that a merge would bring. In a shared folder it leaves out what changed while the run was paused.
    pub async fn diff(&self, run: &str, task: Option<&str>) -> Result<Vec<u8>, Error> {
        self.changes_as(run, task, DiffForm::ToApply).await
    }

    /// As [`Self::diff`], in the form of `git diff --stat`.
    pub async fn diff_statistics(&self, run: &str, task: Option<&str>) -> Result<String, Error> {
        let statistics = self.changes_as(run, task, DiffForm::Statistics).await?;
        Ok(String::from_utf8_lossy(&statistics).into_owned())
    }

    /// Those of these files of the repository that are on the run's test side.
    pub async fn test_files(
        &self,
        run: &str,
        mut files: Vec<String>,
    ) -> Result<Vec<String>, Error> {
        let run = StoredRun::read(self, run).await?;
        let (team, tasks) = (&run.definition.team, run.graph().await?.tasks);
        let of_the_run = run.definition.checks();
        let commands = of_the_run.chain(tasks.iter().flat_map(|task| &task.checks));
        let side = TestSide::new(
            &team.tests,
            &Vec::from_iter(IndexSet::<_>::from_iter(commands).into_iter().cloned()),
        );
        let prefix = run
            .source
            .git
            .text("rev-parse --show-prefix", &[])
            .await
            .unwrap_or_default();
        files.retain(|file| side.covers(file.strip_prefix(&prefix).unwrap_or(file).as_ref()));
        Ok(files)
    }

    /// Takes back what a run changed in a shared git folder, unless one of those files has changed since.
    ///
    /// One that was cut is finished by the next.
    pub async fn undo(&self, run: &str) -> Result<Undone, Error> {
        let run = StoredRun::read(self, run).await?;
        let _claim = self.0.claim(&run.row.id).await?;
        if run.status == RunStatus::Running {
            return Err(Error::RunIsLive(run.row.id));
        }
        if let Some(Branch { name, .. }) = &run.branch {
            let what = match self.report(&run.row.id).await?.merged {
                true => format!(
                    "was merged, so `git revert` takes it back. `git log --grep 'Muster-Run: {}'` lists its commits",
                    run.row.id
                ),
                false => {
                    format!("changed no file of the checkout: its work is on the branch {name}")
                }
            };
            return Err(run.refusal(&what));
        }
        let folder = run.require_shared_folder().await?;
        let undoing = async {
            run.end_killed_period(&folder).await?;
            folder.undo().await
        };
        let undone = undoing.await;
        folder.snapshots.remove_git_dir().await;
        let undone = undone.map_err(repository_error)?;
        let has_copies = !folder.backup.only_copies().is_empty();
        Ok(Undone {
            files: undone.files,
            kept_as: undone.kept_as,
            left: undone.left.into_iter().collect(),
            copies: has_copies.then_some(folder.backup.folder),
        })
    }

    async fn changes_as(
        &self,
        run: &str,
        task: Option<&str>,
        form: DiffForm,
    ) -> Result<Vec<u8>, Error> {
        let run = StoredRun::read(self, run).await?;
        let git = &run.source.git;
        match (&run.branch, task) {
            (Some(branch), None) => {
                let extent = run.extent(branch).await?;
                Ok(git.diff(&extent.start, &extent.end, form).await?)
            }
            (Some(_), Some(task)) => match self.commit_of_task(&run, task).await? {
                Some(commit) => Ok(git.diff(&format!("{commit}^"), &commit, form).await?),
                None => Ok(Vec::new()),
            },
            (None, Some(_)) => Err(Error::Usage(format!(
                "the tasks of run {} shared one folder, so their changes cannot be told apart",
                run.row.id
            ))),
            (None, None) => {
                let folder = run.require_shared_folder().await?;
                let patches = patches_of(&folder, run.status == RunStatus::Running, form).await;
                folder.snapshots.remove_git_dir().await;
                patches.map_err(repository_error)
            }
        }
    }

    async fn commit_of_task(&self, run: &StoredRun, task: &str) -> Result<Option<String>, Error> {
        let tasks = self.report(&run.row.id).await?.tasks;
        if !tasks.iter().any(|known| known.id == task) {
            let hint = suggestion(task, tasks.iter().map(|known| known.id.as_str()));
            return Err(run.refusal(&format!("has no task {}; {hint}", quoted(task))));
        }
        match QueueState::read(&run.store).await?.commit_of(task) {
            Some(landed) => Ok(Some(landed.to_owned())),
            None => Ok(run.refs.get(&RunRefs::work_of(task)).await?),
        }
    }
}

pub(super) fn repository_error(halt: Halt) -> Error {
    Error::Repository(halt.to_string())
}

async fn patches_of(folder: &SharedFolder, is_live: bool, form: DiffForm) -> Result<Vec<u8>, Halt> {
    let git = folder.snapshots.git(&folder.repository).await?;
    let mut patches = Vec::new();
    for (began, stopped) in folder.stretches(is_live).await? {
        patches.extend(git.diff(&began, &stopped, form).await?);
    }
    Ok(patches)
}

impl StoredRun {
    /// `None` for a run with no snapshots. The caller removes their git folder.
    pub async fn shared_folder(&self) -> Result<Option<SharedFolder>, Error> {
        let start = self.store.last(&Log::start()).await?.unwrap_or_default();
        let (home, git) = (&self.source.home, self.source.git.clone());
        let name = format!("{}-{:08x}", self.row.id, fastrand::u32(..));
        let snapshots = Arc::new(Snapshots::new(git, snapshot_folder(home, &name)));
        Ok(SharedFolder::new(
            &self.store,
            home,
            snapshots,
            &start.files,
        ))
    }

    async fn require_shared_folder(&self) -> Result<SharedFolder, Error> {
        let why =
            "has no snapshot of its files. That takes a git repository, and agents that can write";
        self.shared_folder().await?.ok_or_else(|| self.refusal(why))
    }

    /// Settles for good which changes a killed run had made. The caller has claimed the run.
    pub async fn end_killed_period(&self, folder: &SharedFolder) -> Result<(), Halt> {
        let mark = folder.end(&folder.periods().await?, true).await?;
        self.record_risks(mark.risks).await?;
        self.store.try_commit(mark.writes, Durability::Disk).await?;
        Ok(())
    }
}
