//! The worktree that a delivery is built in. Nothing that an agent can write is trusted: not its `.git` file, its
//! attributes, or repositories nested in it.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::git::{git, in_checkout};
use crate::Halt;
use crate::run::Context;

const DIFF_BYTES: usize = 256 << 10;

/// The commit and path of each submodule in the output of `ls-files --stage -z`.
fn submodules(index: &str) -> impl Iterator<Item = (&str, &str)> {
    index.split('\0').filter_map(|entry| {
        let (fields, path) = entry.strip_prefix("160000 ")?.split_once('\t')?;
        Some((fields.split(' ').next()?, path))
    })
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
    pub async fn create(
        run: &Context,
        folder: &Path,
        branch: String,
        base: String,
    ) -> Result<Self, Halt> {
        let _ = std::fs::remove_dir_all(folder);
        in_checkout(run, &["update-ref", &format!("refs/heads/{branch}"), &base]).await?;
        let prefix = in_checkout(run, &["rev-parse", "--show-prefix"]).await?;
        let mut worktree = Self {
            branch,
            base,
            prefix,
            folder: folder.to_owned(),
            git_dir: PathBuf::new(),
        };
        worktree.check_out(run).await?;
        Ok(worktree)
    }

    /// Checks the branch out again if the folder is gone. Git may then keep its records under another name.
    pub async fn reopen(&mut self, run: &Context) -> Result<(), Halt> {
        if !self.folder.exists() {
            return self.check_out(run).await;
        }
        let is_ours = |record: &PathBuf| {
            let named = std::fs::read_to_string(record.join("gitdir")).unwrap_or_default();
            record
                .join(named.trim_end())
                .with_file_name("")
                .canonicalize()
                .is_ok_and(|folder| self.folder.canonicalize().is_ok_and(|ours| ours == folder))
        };
        let records = std::fs::read_dir(self.git_dir.with_file_name(""))
            .into_iter()
            .flatten()
            .flatten();
        self.git_dir = records
            .map(|record| record.path())
            .find(is_ours)
            .ok_or_else(|| {
                Halt::failed(format!(
                    "{} is no longer a worktree; delete it, and resume with --retry-failed",
                    self.folder.display()
                ))
            })?;
        Ok(())
    }

    async fn check_out(&mut self, run: &Context) -> Result<(), Halt> {
        in_checkout(
            run,
            &[
                "worktree",
                "add",
                "--force",
                "--force",
                &self.folder.to_string_lossy(),
                &self.branch,
            ],
        )
        .await?;
        self.git_dir = git(run, &self.folder, &[], &["rev-parse", "--absolute-git-dir"])
            .await?
            .into();
        for (commit, path) in submodules(&self.git(run, &["ls-files", "--stage", "-z"]).await?) {
            if self
                .in_submodule(run, (commit, path), &["read-tree", "--reset", "-u", commit])
                .await
                .is_err()
            {
                run.risk(&format!(
                    "the submodule {path} is not checked out, so it is empty in the worktree"
                ));
            }
        }
        Ok(())
    }

    /// Works from the user's own copy of the submodule, since the network may not be used, with an index apart.
    async fn in_submodule(
        &self,
        run: &Context,
        (commit, path): (&str, &str),
        arguments: &[&str],
    ) -> Result<String, Halt> {
        let source = PathBuf::from(in_checkout(run, &["rev-parse", "--show-toplevel"]).await?)
            .join(path)
            .join(".git");
        let (target, index) = (
            self.folder.join(path),
            self.git_dir
                .join(format!("index-{:.16}", muster_tools::digest(path))),
        );
        let variables = [
            ("GIT_DIR", source.as_os_str()),
            ("GIT_WORK_TREE", target.as_os_str()),
            ("GIT_INDEX_FILE", index.as_os_str()),
            ("GIT_ATTR_SOURCE", commit.as_ref()),
        ];
        git(run, &target, &variables, arguments).await
    }

    /// The branch holds only a submodule's commit, so no change to its files can be delivered.
    pub async fn note_changed_submodules(&self, run: &Context) -> Result<(), Halt> {
        for submodule in submodules(&self.git(run, &["ls-files", "--stage", "-z"]).await?) {
            let listing = ["ls-files", "--modified", "--others", "--exclude-standard"];
            if self
                .in_submodule(run, submodule, &listing)
                .await
                .is_ok_and(|changed| !changed.is_empty())
            {
                run.risk(&format!(
                    "files in the submodule {} changed, and the branch does not have that",
                    submodule.1
                ));
            }
        }
        Ok(())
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
        let untracked = self
            .git(run, &["ls-files", "--others", "--exclude-standard", "-z"])
            .await?;
        let new_repositories = untracked
            .split('\0')
            .filter_map(|path| path.strip_suffix('/'))
            .inspect(|path| {
                run.risk(&format!(
                    "{path} is a git repository of its own, so it is not on the branch"
                ));
            });
        let nested = submodules(&index)
            .map(|(_, path)| path)
            .chain(new_repositories);
        let skipped: Vec<String> = nested
            .map(|path| format!(":(exclude,literal){path}"))
            .collect();
        self.git(
            run,
            &[
                vec!["add", "--all", "--sparse", "--", "."],
                skipped.iter().map(String::as_str).collect(),
            ]
            .concat(),
        )
        .await?;

        let (tree, reference) = (
            self.git(run, &["write-tree"]).await?,
            format!("refs/heads/{}", self.branch),
        );
        if tree
            != self
                .git(run, &["rev-parse", &format!("{reference}^{{tree}}")])
                .await?
        {
            let commit = self
                .git(
                    run,
                    &["commit-tree", &tree, "-p", &reference, "-m", message],
                )
                .await?;
            self.git(run, &["update-ref", &reference, &commit]).await?;
        }
        self.git(run, &["rev-parse", &reference]).await
    }

    /// Those of the workspace's `paths` that exist, and that the last commit left out.
    pub async fn left_out<'a>(
        &self,
        run: &Context,
        paths: &'a BTreeSet<String>,
    ) -> Result<Vec<&'a String>, Halt> {
        let index = self.git(run, &["ls-files", "-z"]).await?;
        let tracked: HashSet<&str> = index
            .split('\0')
            .filter_map(|path| path.strip_prefix(&self.prefix))
            .collect();
        let workspace = self.folder.join(&self.prefix);
        Ok(paths
            .iter()
            .filter(|path| !tracked.contains(path.as_str()) && workspace.join(path).exists())
            .collect())
    }

    /// The tracked files that differ from the last commit, one to a line.
    pub async fn changed_since_commit(&self, run: &Context) -> Result<String, Halt> {
        self.git(
            run,
            &[
                "diff",
                "--name-only",
                "--no-ext-diff",
                "--no-textconv",
                "--ignore-submodules=all",
            ],
        )
        .await
    }

    /// Drops what has changed since the last commit. Ignored files, such as build output, stay.
    pub async fn restore(&self, run: &Context) -> Result<(), Halt> {
        self.git(
            run,
            &[
                "read-tree",
                "--reset",
                "-u",
                &format!("refs/heads/{}", self.branch),
            ],
        )
        .await?;
        self.git(run, &["clean", "-d", "--force"]).await.map(drop)
    }

    pub async fn statistics(&self, run: &Context, commit: &str) -> Result<String, Halt> {
        self.git(
            run,
            &["diff-tree", "-r", "--stat=100,60,40", &self.base, commit],
        )
        .await
    }

    /// For people to read. Git takes a file over the threshold for binary, and leaves it out.
    pub async fn diff(&self, run: &Context, commit: &str) -> Result<String, Halt> {
        let patch = self
            .git(
                run,
                &[
                    "diff-tree",
                    "-r",
                    "-p",
                    "--no-ext-diff",
                    "--no-textconv",
                    &self.base,
                    commit,
                ],
            )
            .await?;
        Ok(muster_tools::excerpt(&run.resources.without_keys(patch), DIFF_BYTES).into_owned())
    }

    /// The files of the base commit that `commit` has edited or deleted, each with which.
    pub async fn altered_files(
        &self,
        run: &Context,
        commit: &str,
    ) -> Result<Vec<(String, &'static str)>, Halt> {
        let listing = self
            .git(
                run,
                &[
                    "diff-tree",
                    "-r",
                    "-z",
                    "--name-status",
                    "--diff-filter=MDT",
                    &self.base,
                    commit,
                ],
            )
            .await?;
        let fields: Vec<&str> = listing.split('\0').collect();
        let pairs = fields.as_chunks().0.iter();
        Ok(pairs
            .map(|[status, path]| {
                (
                    (*path).to_owned(),
                    if *status == "D" { "deleted" } else { "edited" },
                )
            })
            .collect())
    }
}
