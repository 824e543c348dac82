//! A worktree that agents build in. Nothing that they can write is trusted: not its `.git` file,
//! its attributes, or repositories nested in it.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::{Git, GitError, remove_folder};
use crate::store::records::WorktreeRecord;

struct Submodule {
    commit: String,
    path: String,
    /// The user's own copy, which is used because the network may not be.
    git_dir: PathBuf,
}

pub(crate) struct Worktree {
    git: Git,
    pub record: WorktreeRecord,
}

impl Worktree {
    pub fn new(git: Git, record: WorktreeRecord) -> Self {
        Self { git, record }
    }

    /// Points `branch` at `base`, and clears whatever an interrupted try left in `folder`.
    pub async fn prepare(
        git: Git,
        folder: &Path,
        branch: String,
        base: String,
    ) -> Result<Self, GitError> {
        remove_folder(folder.to_owned()).await;
        git.in_checkout(&["update-ref", &format!("refs/heads/{branch}"), &base])
            .await?;
        let prefix = git.in_checkout(&["rev-parse", "--show-prefix"]).await?;
        let record = WorktreeRecord {
            branch,
            base,
            prefix,
            folder: folder.to_owned(),
            git_dir: PathBuf::new(),
        };
        Ok(Self { git, record })
    }

    /// Checks the branch out unless its folder is there. Gives the submodules that had to stay empty.
    pub async fn open(&mut self) -> Result<Vec<String>, GitError> {
        if !self.record.folder.exists() {
            return self.check_out().await;
        }
        // If it was ever checked out again, git may keep its records under another name.
        let siblings = std::fs::read_dir(self.record.git_dir.with_file_name(""))
            .into_iter()
            .flatten()
            .flatten();
        let found = siblings
            .map(|entry| entry.path())
            .find(|git_dir| self.is_described_by(git_dir));
        self.record.git_dir =
            found.ok_or_else(|| GitError::NotAWorktree(self.record.folder.clone()))?;
        Ok(Vec::new())
    }

    fn is_described_by(&self, git_dir: &Path) -> bool {
        let dot_git = std::fs::read_to_string(git_dir.join("gitdir")).unwrap_or_default();
        let described = git_dir.join(dot_git.trim_end()).with_file_name("");
        match (described.canonicalize(), self.record.folder.canonicalize()) {
            (Ok(described), Ok(ours)) => described == ours,
            _ => false,
        }
    }

    async fn check_out(&mut self) -> Result<Vec<String>, GitError> {
        let WorktreeRecord { folder, branch, .. } = &self.record;
        let add = [
            "worktree",
            "add",
            "--force",
            "--force",
            &folder.to_string_lossy(),
            branch,
        ];
        self.git.in_checkout(&add).await?;
        let git_dir = self
            .git
            .run(folder, &[], &["rev-parse", "--absolute-git-dir"])
            .await?;
        self.record.git_dir = git_dir.into();

        let mut empty = Vec::new();
        for submodule in self.submodules().await? {
            let read = ["read-tree", "--reset", "-u", &submodule.commit];
            if self.in_submodule(&submodule, &read).await.is_err() {
                empty.push(submodule.path);
            }
        }
        Ok(empty)
    }

    async fn submodules(&self) -> Result<Vec<Submodule>, GitError> {
        let index = self.git(&["ls-files", "--stage", "-z"]).await?;
        let links: Vec<&str> = index
            .split('\0')
            .filter_map(|entry| entry.strip_prefix("160000 "))
            .collect();
        if links.is_empty() {
            return Ok(Vec::new());
        }
        let top = PathBuf::from(
            self.git
                .in_checkout(&["rev-parse", "--show-toplevel"])
                .await?,
        );
        let submodules = links.into_iter().filter_map(|link| {
            let (fields, path) = link.split_once('\t')?;
            Some(Submodule {
                commit: fields.split(' ').next()?.to_owned(),
                path: path.to_owned(),
                git_dir: top.join(path).join(".git"),
            })
        });
        Ok(submodules.collect())
    }

    /// Uses an index apart, so that the user's copy of the submodule stays as it is.
    async fn in_submodule(
        &self,
        submodule: &Submodule,
        arguments: &[&str],
    ) -> Result<String, GitError> {
        let folder = self.record.folder.join(&submodule.path);
        let index = self.record.git_dir.join(format!(
            "index-{:.16}",
            muster_tools::digest(&submodule.path)
        ));
        let variables = [
            ("GIT_DIR", submodule.git_dir.as_os_str()),
            ("GIT_WORK_TREE", folder.as_os_str()),
            ("GIT_INDEX_FILE", index.as_os_str()),
            ("GIT_ATTR_SOURCE", submodule.commit.as_ref()),
        ];
        self.git.run(&folder, &variables, arguments).await
    }

    /// The branch holds only a submodule's commit, so no change to its files can be delivered.
    pub async fn changed_submodules(&self) -> Result<Vec<String>, GitError> {
        let list = ["ls-files", "--modified", "--others", "--exclude-standard"];
        let mut changed = Vec::new();
        for submodule in self.submodules().await? {
            if self
                .in_submodule(&submodule, &list)
                .await
                .is_ok_and(|files| !files.is_empty())
            {
                changed.push(submodule.path);
            }
        }
        Ok(changed)
    }

    async fn git(&self, arguments: &[&str]) -> Result<String, GitError> {
        let variables = [
            ("GIT_DIR", self.record.git_dir.as_os_str()),
            ("GIT_WORK_TREE", self.record.folder.as_os_str()),
            // Attributes choose filters, which are commands, so they come from the user's own commit.
            ("GIT_ATTR_SOURCE", self.record.base.as_ref()),
        ];
        self.git
            .run(&self.record.folder, &variables, arguments)
            .await
    }

    fn reference(&self) -> String {
        format!("refs/heads/{}", self.record.branch)
    }

    /// The repositories that agents have made inside the worktree.
    pub async fn nested_repositories(&self) -> Result<Vec<String>, GitError> {
        let untracked = self
            .git(&["ls-files", "--others", "--exclude-standard", "-z"])
            .await?;
        let folders = untracked
            .split('\0')
            .filter_map(|path| path.strip_suffix('/'));
        Ok(folders.map(str::to_owned).collect())
    }

    /// Commits all that has changed outside `nested` and the submodules, and gives the branch's tip.
    pub async fn commit(&self, message: &str, nested: &[String]) -> Result<String, GitError> {
        // To add a repository, git would run inside it, under that repository's own settings.
        let submodules = self.submodules().await?;
        let repositories = submodules
            .iter()
            .map(|submodule| &submodule.path)
            .chain(nested);
        let skipped: Vec<String> = repositories
            .map(|path| format!(":(exclude,literal){path}"))
            .collect();
        let mut add = vec!["add", "--all", "--sparse", "--", "."];
        add.extend(skipped.iter().map(String::as_str));
        self.git(&add).await?;

        let reference = self.reference();
        let tree = self.git(&["write-tree"]).await?;
        if tree
            != self
                .git(&["rev-parse", &format!("{reference}^{{tree}}")])
                .await?
        {
            let commit = self
                .git(&["commit-tree", &tree, "-p", &reference, "-m", message])
                .await?;
            self.git(&["update-ref", &reference, &commit]).await?;
        }
        self.git(&["rev-parse", &reference]).await
    }

    /// Those of the workspace's `paths` that exist, and that the last commit left out.
    pub async fn left_out<'a>(
        &self,
        paths: &'a BTreeSet<String>,
    ) -> Result<Vec<&'a String>, GitError> {
        let prefix = &self.record.prefix;
        let index = self.git(&["ls-files", "-z"]).await?;
        let tracked: HashSet<&str> = index
            .split('\0')
            .filter_map(|path| path.strip_prefix(prefix))
            .collect();
        let workspace = self.record.folder.join(prefix);
        let is_left_out =
            |path: &&String| !tracked.contains(path.as_str()) && workspace.join(path).exists();
        Ok(paths.iter().filter(is_left_out).collect())
    }

    /// The tracked files that differ from the last commit, one to a line.
    pub async fn changed_since_commit(&self) -> Result<String, GitError> {
        self.git(&[
            "diff",
            "--name-only",
            "--no-ext-diff",
            "--no-textconv",
            "--ignore-submodules=all",
        ])
        .await
    }

    /// Drops what has changed since the last commit. Ignored files, such as build output, stay.
    pub async fn restore(&self) -> Result<(), GitError> {
        self.git(&["read-tree", "--reset", "-u", &self.reference()])
            .await?;
        self.git(&["clean", "-d", "--force"]).await?;
        // Git keeps no empty folder, and the workspace may be one.
        std::fs::create_dir_all(self.record.folder.join(&self.record.prefix))?;
        Ok(())
    }

    pub async fn statistics(&self, commit: &str) -> Result<String, GitError> {
        self.git(&[
            "diff-tree",
            "-r",
            "--stat=100,60,40",
            &self.record.base,
            commit,
        ])
        .await
    }

    /// For people to read. Git takes a file over its threshold for binary, and leaves it out.
    pub async fn diff(&self, commit: &str) -> Result<String, GitError> {
        self.git(&[
            "diff-tree",
            "-r",
            "-p",
            "--no-ext-diff",
            "--no-textconv",
            &self.record.base,
            commit,
        ])
        .await
    }

    /// The files of the base commit in which `commit` has removed or changed a line.
    pub async fn files_rewritten(&self, commit: &str) -> Result<Vec<String>, GitError> {
        // To add to a file with no final newline changes its last line, but only at the end.
        let count = [
            "diff-tree",
            "-r",
            "-z",
            "--numstat",
            "--ignore-space-at-eol",
            "--diff-filter=MT",
            &self.record.base,
            commit,
        ];
        let counts = self.git(&count).await?;
        let rewritten = counts.split_terminator('\0').filter_map(|entry| {
            let (_added, rest) = entry.split_once('\t')?;
            let (removed, path) = rest.split_once('\t')?;
            (removed != "0").then(|| path.to_owned())
        });
        Ok(rewritten.collect())
    }

    /// The files that `commit` has changed in one of the ways of `--diff-filter`.
    pub async fn files_changed(&self, commit: &str, ways: &str) -> Result<Vec<String>, GitError> {
        let filter = format!("--diff-filter={ways}");
        let names = self
            .git(&[
                "diff-tree",
                "-r",
                "-z",
                "--name-only",
                &filter,
                &self.record.base,
                commit,
            ])
            .await?;
        Ok(names.split_terminator('\0').map(str::to_owned).collect())
    }
}
