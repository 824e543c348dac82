//! What an ended run leaves in the repository and the state folder: saving it, listing it and removing it.

use std::path::PathBuf;

use super::Engine;
use super::changes::repository_error;
use super::run_branch::{Branch, read_delivery_folder};
use super::stored_run::StoredRun;
use crate::git::{GitError, Head, RunRefs, snapshot_folder};
use crate::store::WorkTimes;
use crate::types::disk::{list_of, remove_folder};
use crate::types::{Error, RunStatus};
use crate::workspace::{
    Backup, GitGuard, LinkedWorktree, Pool, absolute_paths, folders_with_work,
    remove_temporary_files,
};

/// The refs that may have the only copy of something, by the start of their names.
const KEEPING_REFS: [(&str, &str); 4] = [
    ("work/", "work that never landed"),
    ("before-conflict/", "the side that a conflict dropped"),
    ("undone", "the work that was undone"),
    ("staged/", "what you had staged"),
];

impl Engine {
    /// What would be lost with [`Self::remove_from_repository`], since there may be no other copy. A sentence for each.
    pub async fn unmerged_work(&self, run: &str) -> Result<Vec<String>, Error> {
        let run = StoredRun::read(self, run).await?;
        let mut work = Vec::new();
        for folder in folders_with_work(&run.pool_folder()) {
            work.push(format!(
                "{} has work that no commit holds",
                folder.display()
            ));
        }
        if let Some(folder) = run.shared_folder().await? {
            let (files, place) = (folder.backup.only_copies(), folder.backup.folder.display());
            if !files.is_empty() {
                work.push(format!(
                    "{place} has earlier versions of {}",
                    list_of(&files)
                ));
            }
        }
        if let Some(remote) = &run.definition.remote
            && self.0.checkout_for(&run.row, remote).await.is_none()
        {
            work.push(
                "only the journal may have its work, and its repository is not here to tell"
                    .to_owned(),
            );
        }
        if !run.is_in_git().await? {
            return Ok(work);
        }
        if let Some(branch) = run.own_branch().await?
            && !run.is_merged(branch).await?
        {
            work.push(format!("the branch {branch} is not merged"));
        }
        // `watch` removes the branch of a run, whether or not it has pushed that.
        if let Some(Branch { base, commit, .. }) = &run.branch
            && commit != base
            && run.own_branch().await?.is_none()
            && run.refs.last_tip().await?.is_some()
            && run.status != RunStatus::Done
            && !run.is_merged(commit).await?
        {
            work.push(format!(
                "{} has work that no branch has",
                run.refs.name_of(RunRefs::TIP)
            ));
        }
        work.extend(run.uncommitted_work().await?);
        for name in run.refs.names().await? {
            let place = run.refs.name_of(&name);
            if let Some((_, what)) = KEEPING_REFS
                .iter()
                .find(|(start, _)| name.starts_with(start))
                && !run.is_merged(&place).await?
            {
                work.push(format!("{place} has {what}"));
            }
        }
        Ok(work)
    }

    /// Removes an ended run's branch, worktrees, refs and copies of files, merged or not.
    pub async fn remove_from_repository(&self, run: &str) -> Result<(), Error> {
        let run = StoredRun::read(self, run).await?;
        if !run.status.has_ended() {
            return Err(run.refusal(&format!("is {}; cancel it first", run.status)));
        }
        remove_folder(run.pool_folder()).await;
        remove_folder(Backup::folder_of(&run.source.home, &run.row.id)).await;
        if !run.is_in_git().await? {
            return Ok(());
        }
        if let Some(branch) = run.own_branch().await? {
            run.remove_branch(branch).await?;
        }
        for name in run.refs.names().await? {
            run.refs.set(&name, None).await?;
        }
        Ok(())
    }
}

impl StoredRun {
    fn pool_folder(&self) -> PathBuf {
        self.source.pool_folder(&self.row.id)
    }

    /// Does for a cancelled run what its process would have done as it ended. Each part can be done again.
    pub async fn wind_up(&self) -> Result<(), Error> {
        if self.source.git.folder().exists() {
            self.put_git_back().await?;
            if self.pool_folder().exists() {
                let pool = Pool::open(&self.source, &self.row.id).await?;
                self.record_risks(pool.close().await?).await?;
            }
            if let Some(folder) = self.shared_folder().await? {
                let ended = self.end_killed_period(&folder).await;
                folder.snapshots.remove_git_dir().await;
                ended.map_err(repository_error)?;
                folder.backup.remove_current().map_err(GitError::from)?;
            }
        }
        let (home, id) = (&self.source.home, &self.row.id);
        remove_temporary_files(home, id).await;
        remove_folder(snapshot_folder(home, id)).await;
        Ok(())
    }

    /// For what a command changed that was cut by a kill.
    async fn put_git_back(&self) -> Result<(), Error> {
        let (git, project) = (
            &self.source.git,
            self.definition.project.clone().unwrap_or_default(),
        );
        let writable = absolute_paths(
            git.environment(),
            git.folder(),
            &self.definition.team.sandbox.write,
        );
        let guard = GitGuard::new(
            &self.source.home,
            &self.row.id,
            git.folder(),
            &project.git_controls,
            &writable,
        );
        if guard.is_exposed() {
            let risks = guard.put_back().into_iter();
            self.record_risks(risks.map(|risk| risk.text).collect())
                .await?;
        }
        Ok(())
    }

    /// False where the workspace is gone, too.
    async fn is_in_git(&self) -> Result<bool, GitError> {
        let git = &self.source.git;
        Ok(git.folder().exists() && !matches!(git.head().await?, Head::NoRepository))
    }

    /// A detached HEAD keeps nothing.
    async fn is_merged(&self, commit: &str) -> Result<bool, GitError> {
        let git = &self.source.git;
        Ok(git.current_branch().await.is_some() && git.is_ancestor(commit, "HEAD").await?)
    }

    /// The run's branch, unless it is gone or a later run has taken its name.
    pub async fn own_branch(&self) -> Result<Option<&str>, GitError> {
        let Some(Branch { name, commit, .. }) = &self.branch else {
            return Ok(None);
        };
        let is_own = self.refs.last_tip().await?.is_some()
            && self.refs.tip_of(name).await?.is_some()
            && self.source.git.is_ancestor(commit, name).await?;
        if !is_own {
            return Ok(None);
        }
        let later = format!("{commit}..refs/heads/{name}");
        let list = "rev-list -1 --first-parent --grep=^Muster-Run:";
        let of_another_run = self.source.git.text(list, &[&later, "--"]).await?;
        Ok(of_another_run.is_empty().then_some(name))
    }

    async fn delivery_worktree(&self) -> Result<Option<LinkedWorktree>, Error> {
        let folder = read_delivery_folder(&self.store).await?;
        let record = folder.and_then(|folder| folder.worktree);
        Ok(record.map(|record| LinkedWorktree::new(self.source.clone(), &self.row.id, record)))
    }

    /// A sentence, if a person has changed files in a delivery's worktree, ignored ones included.
    pub async fn uncommitted_work(&self) -> Result<Option<String>, Error> {
        let Some(mut worktree) = self.delivery_worktree().await? else {
            return Ok(None);
        };
        let sentence = format!(
            "{} has uncommitted changes",
            worktree.record.folder.display()
        );
        let times = WorkTimes::read(&self.store, false).await?;
        Ok(worktree
            .has_uncommitted_work(&times)
            .await?
            .then_some(sentence))
    }

    /// With its worktree. Gives the reason where it has to stay.
    pub async fn remove_branch(&self, branch: &str) -> Result<Option<String>, Error> {
        if let Some(worktree) = self.delivery_worktree().await? {
            worktree.remove().await?;
        }
        if self.source.git.is_checked_out(branch).await? {
            return Ok(Some("it is checked out".to_owned()));
        }
        self.refs.delete_branch(branch).await?;
        self.refs.forget_tip().await?;
        Ok(None)
    }
}
