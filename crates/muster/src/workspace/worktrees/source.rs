//! What a run's worktrees are made from, and whether they can be.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::OnceCell;

use super::repository::worktree_bytes;
use crate::git::{Git, GitError, Head};
use crate::team::WorktreeSettings;
use crate::types::disk::free_bytes;
use crate::workspace::Packs;
use crate::workspace::environment::{IgnoredFiles, PrivateFiles};

#[derive(Clone)]
pub(crate) struct WorktreeSource {
    /// In the user's workspace.
    pub git: Git,
    pub settings: WorktreeSettings,
    /// muster's state folder.
    pub home: PathBuf,
    pub private_files: Arc<OnceCell<Arc<PrivateFiles>>>,
    /// Set on a worker that shares no folder with the others.
    pub packs: Option<Arc<Packs>>,
}

impl WorktreeSource {
    /// Once a run has started, the setting is a commit's hash.
    pub fn base(&self) -> &str {
        self.settings.base.as_deref().unwrap_or("HEAD")
    }

    /// As they were when this process first asked.
    pub async fn private_files(&self) -> Result<Arc<PrivateFiles>, GitError> {
        let find = async || {
            let top = self.git.layout().await?.top;
            let ignored = IgnoredFiles::find(self, &top).await?;
            PrivateFiles::find(&self.git.at(&top), ignored, self.base())
                .await
                .map(Arc::new)
        };
        self.private_files.get_or_try_init(find).await.cloned()
    }

    /// Where runs keep their worktrees, each under its id.
    pub fn pools_folder(&self) -> PathBuf {
        let workspace = self.git.folder();
        match &self.settings.dir {
            Some(dir) => workspace.join(self.git.environment().expand_home(dir)),
            None => self.home.join("worktrees"),
        }
    }

    /// That of one run. A worker's are not named after it, since the next run takes them over.
    pub fn pool_folder(&self, run: &str) -> PathBuf {
        match self.packs {
            Some(_) => self.pools_folder(),
            None => self.pools_folder().join(run),
        }
    }

    /// The hash of the commit to start from.
    pub async fn resolve_base(&self) -> Result<String, GitError> {
        let folder = self.git.folder().display();
        let problem = match (self.git.head().await?, self.base()) {
            (Head::NoRepository, _) => {
                format!("worktrees need a git repository, and {folder} is not in one")
            }
            (Head::NoCommit, _) => {
                "worktrees need a commit to start from, and this repository has none".to_owned()
            }
            (Head::Commit(_), base) => match self.git.commit_named(base).await? {
                Some(commit) => return Ok(commit),
                None => format!("the base `{base}` names no commit in this repository"),
            },
        };
        Err(GitError::Unusable(problem))
    }

    /// What a person should know of how worktrees differ from their checkout, in a run with these `checks`.
    pub async fn warnings(&self, checks: &[String]) -> Result<Vec<String>, GitError> {
        if let Some(packs) = &self.packs {
            return Ok(packs.remote.warnings.clone());
        }
        let mut warnings = Vec::new();
        for hook in self.git.commit_hooks().await? {
            if !checks.iter().any(|check| check.contains(hook)) {
                warnings.push(format!(
                    "your {hook} hook does not see this run's commits, since muster runs no hook. A check can run what it runs"
                ));
            }
        }
        if self.leaves_changes_behind().await? {
            warnings.push(
                "your uncommitted changes are not in the worktrees, which start from HEAD"
                    .to_owned(),
            );
        }
        Ok(warnings)
    }

    /// Whether the worktrees start from the checkout's HEAD, and the checkout differs from that.
    pub async fn leaves_changes_behind(&self) -> Result<bool, GitError> {
        let starts_at_head =
            self.git.commit_named("HEAD").await? == self.git.commit_named(self.base()).await?;
        Ok(starts_at_head && self.git.has_uncommitted_changes().await?)
    }

    /// Refuses a folder whose disk cannot hold so many worktrees.
    pub async fn require_room(&self, folder: &Path, copies: u64) -> Result<(), GitError> {
        let Some(free) = folder.ancestors().find_map(free_bytes) else {
            return Ok(());
        };
        let each = worktree_bytes(self).await?;
        if free >= each.saturating_mul(copies) {
            return Ok(());
        }
        Err(GitError::Unusable(format!(
            "there is too little disk space in {}: {} MB are free, and at least {copies} worktrees of {} MB are needed. \
             In the team file, `worktrees.copy` leaves ignored files out, and `worktrees.dir` names another disk",
            folder.display(),
            free >> 20,
            each.div_ceil(1 << 20),
        )))
    }
}
