//! The engine's own git calls. They run no hook, and trust nothing that an agent can write: the worktree's `.git`
//! file, its attributes, and repositories nested in it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde::{Deserialize, Serialize};

use crate::Halt;
use crate::run::Context;

const DIFF_BYTES: usize = 256 << 10;
const SETTINGS: [&str; 9] = [
    "core.bigFileThreshold=4m",
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.quotePath=false",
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

async fn git(run: &Context, folder: &Path, variables: &[(&str, &OsStr)], arguments: &[&str]) -> Result<String, Halt> {
    // When muster is itself started from a hook, these point at another repository or index.
    let is_ours = |name: &OsStr| !["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"].iter().any(|other| name == *other);
    let failed =
        |why: &dyn std::fmt::Display| Halt::failed(format!("git {} failed: {why}", arguments.first().unwrap_or(&"")));
    let output = tokio::process::Command::new("git")
        .args(SETTINGS.iter().flat_map(|setting| ["-c", setting]))
        .args(arguments)
        .current_dir(folder)
        .env_clear()
        .envs(run.engine.environment.iter().filter(|(name, _)| is_ours(name)))
        .envs(IDENTITY)
        .envs(variables.iter().copied())
        .stdin(Stdio::null())
        .output()
        .await
        .map_err(|error| failed(&error))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).trim_end().to_owned()),
        false => Err(failed(&String::from_utf8_lossy(&output.stderr).trim())),
    }
}

async fn in_checkout(run: &Context, arguments: &[&str]) -> Result<String, Halt> {
    git(run, run.places.main.workspace.root(), &[], arguments).await
}

/// The user's HEAD, or `None` where the workspace is in no repository, or in one with no commit.
pub(super) async fn head(run: &Context) -> Result<Option<String>, Halt> {
    if !run.places.main.workspace.root().ancestors().any(|folder| folder.join(".git").exists()) {
        return Ok(None);
    }
    Ok(Some(in_checkout(run, &["rev-list", "-1", "--ignore-missing", "HEAD", "--"]).await?)
        .filter(|commit| !commit.is_empty()))
}

pub(super) async fn has_branch(run: &Context, branch: &str) -> Result<bool, Halt> {
    Ok(!in_checkout(run, &["for-each-ref", &format!("refs/heads/{branch}")]).await?.is_empty())
}

pub(super) async fn has_uncommitted_changes(run: &Context) -> Result<bool, Halt> {
    Ok(!in_checkout(run, &["--no-optional-locks", "status", "--porcelain"]).await?.is_empty())
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Worktree {
    pub branch: String,
    /// The commit that it started from.
    pub base: String,
    /// Where the workspace lies in the repository.
    pub prefix: String,
    folder: PathBuf,
    /// Noted before any agent could change the `.git` file that names it.
    git_dir: PathBuf,
}

impl Worktree {
    /// Makes the worktree, over whatever an interrupted try left. No agent has worked in it yet.
    pub async fn create(run: &Context, folder: &Path, branch: String, base: String) -> Result<Self, Halt> {
        let _ = std::fs::remove_dir_all(folder);
        let path = folder.to_string_lossy();
        in_checkout(run, &["update-ref", &format!("refs/heads/{branch}"), &base]).await?;
        in_checkout(run, &["worktree", "add", "--force", "--force", &path, &branch]).await?;
        let git_dir = git(run, folder, &[], &["rev-parse", "--absolute-git-dir"]).await?.into();
        let prefix = in_checkout(run, &["rev-parse", "--show-prefix"]).await?;
        Ok(Self { branch, base, prefix, folder: folder.to_owned(), git_dir })
    }

    async fn git(&self, run: &Context, arguments: &[&str]) -> Result<String, Halt> {
        let variables = [
            ("GIT_DIR", self.git_dir.as_os_str()),
            ("GIT_WORK_TREE", self.folder.as_os_str()),
            // Attributes choose filters, which are commands, so they come from the user's own commit.
            ("GIT_ATTR_SOURCE", self.base.as_ref()),
        ];
        git(run, &self.folder, &variables, arguments).await
    }

    /// Commits all that has changed, and gives the branch's tip.
    pub async fn commit(&self, run: &Context, message: &str) -> Result<String, Halt> {
        // To add a nested repository that it knows, git would run inside it, under that repository's own settings.
        let index = self.git(run, &["ls-files", "--stage", "-z"]).await?;
        let nested =
            index.split('\0').filter(|entry| entry.starts_with("160000")).filter_map(|entry| entry.split_once('\t'));
        let skipped: Vec<String> = nested.map(|(_, path)| format!(":(exclude,literal){path}")).collect();
        self.git(run, &[vec!["add", "--all", "--", "."], skipped.iter().map(String::as_str).collect()].concat())
            .await?;

        let (tree, reference) = (self.git(run, &["write-tree"]).await?, format!("refs/heads/{}", self.branch));
        if tree != self.git(run, &["rev-parse", &format!("{reference}^{{tree}}")]).await? {
            let commit = self.git(run, &["commit-tree", &tree, "-p", &reference, "-m", message]).await?;
            self.git(run, &["update-ref", &reference, &commit]).await?;
        }
        self.git(run, &["rev-parse", &reference]).await
    }

    /// Drops what has changed since the last commit. Ignored files, such as build output, stay.
    pub async fn restore(&self, run: &Context) -> Result<(), Halt> {
        self.git(run, &["read-tree", "--reset", "-u", &format!("refs/heads/{}", self.branch)]).await?;
        self.git(run, &["clean", "-d", "--force"]).await.map(drop)
    }

    pub async fn statistics(&self, run: &Context, commit: &str) -> Result<String, Halt> {
        self.git(run, &["diff-tree", "-r", "--stat=100,60,40", &self.base, commit]).await
    }

    /// For people to read. Git takes a file over the threshold for binary, and leaves it out.
    pub async fn diff(&self, run: &Context, commit: &str) -> Result<String, Halt> {
        let patch =
            self.git(run, &["diff-tree", "-r", "-p", "--no-ext-diff", "--no-textconv", &self.base, commit]).await?;
        Ok(muster_tools::excerpt(&run.resources.without_keys(patch), DIFF_BYTES).into_owned())
    }

    /// The files of the base commit that `commit` has edited or deleted, each with which.
    pub async fn altered_files(&self, run: &Context, commit: &str) -> Result<Vec<(String, &'static str)>, Halt> {
        let listing =
            self.git(run, &["diff-tree", "-r", "-z", "--name-status", "--diff-filter=MDT", &self.base, commit]).await?;
        let fields: Vec<&str> = listing.split('\0').collect();
        let pairs = fields.as_chunks().0.iter();
        Ok(pairs
            .map(|[status, path]| ((*path).to_owned(), if *status == "D" { "deleted" } else { "edited" }))
            .collect())
    }
}
