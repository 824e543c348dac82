//! The engine's own git calls, which run no hook.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use muster_model::Environment;
use tokio::io::AsyncWriteExt;

use crate::types::Halt;

const SETTINGS: [&str; 10] = [
    "core.bigFileThreshold=4m",
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.quotePath=false",
    "core.safecrlf=false",
    "commit.gpgSign=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
    "diff.ignoreSubmodules=dirty",
];
const IDENTITY: [(&str, &str); 4] = [
    ("GIT_AUTHOR_NAME", "muster"),
    ("GIT_AUTHOR_EMAIL", "muster@localhost"),
    ("GIT_COMMITTER_NAME", "muster"),
    ("GIT_COMMITTER_EMAIL", "muster@localhost"),
];
/// When muster is itself started from a hook, these point at another repository or index.
const REPOSITORY_VARIABLES: [&str; 3] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"];

#[derive(Debug, thiserror::Error)]
pub(crate) enum GitError {
    #[error("it did not start: {0}")]
    NotStarted(#[from] std::io::Error),
    #[error("{subcommand}: {stderr}")]
    Refused { subcommand: String, stderr: String },
    #[error("{} is no longer a worktree; delete it, and retry the run", .0.display())]
    NotAWorktree(PathBuf),
}

impl From<GitError> for Halt {
    fn from(error: GitError) -> Self {
        Self::caused_by("git failed", error)
    }
}

/// What there is to start a branch from.
pub(crate) enum Head {
    /// The workspace is in no repository, or is ignored by it.
    NoRepository,
    NoCommit,
    Commit(String),
}

#[derive(Clone)]
pub(crate) struct Git {
    environment: Environment,
    workspace: PathBuf,
}

impl Git {
    pub fn new(environment: Environment, workspace: PathBuf) -> Self {
        Self {
            environment,
            workspace,
        }
    }

    pub(super) async fn run(
        &self,
        folder: &Path,
        variables: &[(&str, &OsStr)],
        arguments: &[&str],
    ) -> Result<String, GitError> {
        self.run_with_input(folder, variables, arguments, "").await
    }

    pub(super) async fn run_with_input(
        &self,
        folder: &Path,
        variables: &[(&str, &OsStr)],
        arguments: &[&str],
        input: &str,
    ) -> Result<String, GitError> {
        let subcommand = arguments.first().copied().unwrap_or_default();
        let is_inherited = |name: &OsStr| !REPOSITORY_VARIABLES.iter().any(|other| name == *other);
        let mut child = tokio::process::Command::new("git")
            .args(SETTINGS.iter().flat_map(|setting| ["-c", setting]))
            .args(arguments)
            .current_dir(folder)
            .env_clear()
            .envs(
                self.environment
                    .iter()
                    .filter(|(name, _)| is_inherited(name)),
            )
            .envs(IDENTITY)
            .envs(variables.iter().copied())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let stdin = child.stdin.take();
        let feed = async move {
            if let Some(mut stdin) = stdin {
                // If git stops reading, its exit status says why.
                let _ = stdin.write_all(input.as_bytes()).await;
            }
        };
        let ((), output) = tokio::join!(feed, child.wait_with_output());
        let output = output?;
        tracing::debug!(subcommand, status = output.status.code(), "git ended");
        if !output.status.success() {
            let stderr = String::from_utf8_lossy(&output.stderr).trim().to_owned();
            return Err(GitError::Refused {
                subcommand: subcommand.to_owned(),
                stderr,
            });
        }
        Ok(String::from_utf8_lossy(&output.stdout)
            .trim_end()
            .to_owned())
    }

    pub(super) async fn in_checkout(&self, arguments: &[&str]) -> Result<String, GitError> {
        self.run(&self.workspace, &[], arguments).await
    }

    pub async fn head(&self) -> Result<Head, GitError> {
        let Some(top) = self
            .workspace
            .ancestors()
            .find(|folder| folder.join(".git").exists())
        else {
            return Ok(Head::NoRepository);
        };
        if top != self.workspace
            && self
                .in_checkout(&["check-ignore", "--quiet", "."])
                .await
                .is_ok()
        {
            return Ok(Head::NoRepository);
        }
        let commit = self
            .in_checkout(&["rev-list", "-1", "--ignore-missing", "HEAD", "--"])
            .await?;
        Ok(if commit.is_empty() {
            Head::NoCommit
        } else {
            Head::Commit(commit)
        })
    }

    /// Where the checkout stands, such as `on the branch main at 1a2b3c4`, if it is a repository.
    pub async fn position(&self) -> Option<String> {
        let commit = match self.head().await.ok()? {
            Head::NoRepository => return None,
            Head::NoCommit => return Some("with no commit yet".to_owned()),
            Head::Commit(commit) => commit,
        };
        Some(
            match self
                .in_checkout(&["symbolic-ref", "--short", "--quiet", "HEAD"])
                .await
            {
                Ok(branch) => format!("on the branch {branch} at {commit:.7}"),
                Err(_) => format!("on no branch, at {commit:.7}"),
            },
        )
    }

    /// What the names of muster's branches start with. Git cannot keep `muster/x` beside `muster`.
    pub async fn branch_prefix(&self) -> &'static str {
        let in_the_way = self
            .in_checkout(&["show-ref", "--verify", "--quiet", "refs/heads/muster"])
            .await;
        if in_the_way.is_ok() {
            "muster-"
        } else {
            "muster/"
        }
    }

    pub async fn has_branch(&self, branch: &str) -> Result<bool, GitError> {
        let found = self
            .in_checkout(&["for-each-ref", &format!("refs/heads/{branch}")])
            .await?;
        Ok(!found.is_empty())
    }

    pub async fn has_uncommitted_changes(&self) -> Result<bool, GitError> {
        let status = self
            .in_checkout(&["--no-optional-locks", "status", "--porcelain"])
            .await?;
        Ok(!status.is_empty())
    }
}
