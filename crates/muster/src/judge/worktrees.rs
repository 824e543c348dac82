//! Opening and closing a run's worktrees, with the risks that a person should hear of.

use std::collections::BTreeSet;

use super::Judge;
use crate::store::records::{WorktreeOrder, WorktreePurpose};
use crate::types::Halt;
use crate::workspace::{Pool, Workdir, Worktree};

const LISTED_FILES: usize = 20;

impl Judge {
    pub async fn pool(&self) -> Result<&Pool, Halt> {
        let open = || Pool::open(&self.source, self.run.id());
        let pool = self
            .site
            .as_ref()
            .map_or(&self.state.pool, |site| &site.pool);
        Ok(pool.get_or_try_init(open).await?)
    }

    /// Makes a worktree hold `files`, with its own git on `branch` at `head`.
    pub async fn open(
        &self,
        worktree: &Worktree,
        files: &str,
        branch: &str,
        head: &str,
    ) -> Result<Workdir, Halt> {
        self.warn_of_empty_submodules(&worktree.check_out(files).await?);
        let private_git = worktree.folder.join(".git");
        worktree
            .write_private_git(private_git, branch, head)
            .await?;
        self.workdirs.of(worktree).await
    }

    /// The one that the first task will get. Whatever fails here fails again, and says so, when that opens it.
    pub async fn fill_a_worktree_ahead(&self) {
        if self.site.is_none()
            && let Ok(pool) = self.pool().await
            && let Some(worktree) = pool.first_if_unmade()
        {
            let filled = worktree.check_out(self.source.base()).await;
            self.warn_of_empty_submodules(&filled.unwrap_or_default());
        }
    }

    /// What stands for such a worktree, where it is for a worker to fill.
    pub async fn order(
        &self,
        purpose: WorktreePurpose,
        files: &str,
        branch: &str,
        head: &str,
    ) -> Result<Option<Workdir>, Halt> {
        if self.remote_bench.is_none() {
            return Ok(None);
        }
        Ok(Some(self.workdirs.ordered(WorktreeOrder {
            purpose,
            files: self.pool().await?.publish_files(files, head).await?,
            branch: branch.to_owned(),
            head: head.to_owned(),
        })))
    }

    pub fn warn_of_empty_submodules(&self, paths: &[String]) {
        for path in paths {
            self.run.risks.record(&format!(
                "the submodule {path} is not checked out, so it is empty in the worktree"
            ));
        }
    }

    /// For files that an agent has `written`, after its worktree was saved.
    pub async fn warn_of_unsaved(
        &self,
        worktree: &Worktree,
        written: &BTreeSet<String>,
    ) -> Result<(), Halt> {
        for path in worktree
            .untracked_among(written)
            .await?
            .iter()
            .take(LISTED_FILES)
        {
            self.run.risks.record(&format!(
                "{path} is not on the branch: git ignores it, or it is in a nested repository"
            ));
        }
        Ok(())
    }

    /// For a run that has ended. Work that never landed stays under the run's refs.
    pub async fn remove_worktrees(&self) {
        let folder = self.source.pool_folder(self.run.id());
        if self.site.is_some() || !folder.exists() {
            return;
        }
        let closed = async { Ok::<_, Halt>(self.pool().await?.close().await?) };
        let notes = closed.await.unwrap_or_else(|error| {
            let folder = folder.display();
            vec![format!(
                "the worktrees in {folder} are still there: {error}"
            )]
        });
        self.run.risks.record_all(notes);
    }
}
