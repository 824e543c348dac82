//! How two trees or commits differ. No program that a setting names is run for it.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use muster_tools::lock;

use super::{Git, GitError};

/// GitHub refuses a push with a larger one, and git needs gigabytes for its patch.
pub(crate) const LARGEST_FILE: u64 = 100 << 20;
const MARKER: &str = "^((<{7,}|>{7,}) [0-9a-f]{40}|[|]{7,} [0-9a-f]{7})";
const MARKER_STARTS: [&str; 3] = ["<<<<<<<", "|||||||", ">>>>>>>"];

/// How a difference is shown.
#[derive(Clone, Copy)]
pub(crate) enum DiffForm {
    /// For people and models. Git takes a file over its threshold for binary, and leaves it out.
    ToRead,
    /// A patch that `git apply` takes.
    ToApply,
    Statistics,
}

/// A file as a tree has it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Version {
    pub mode: String,
    pub object: String,
}

/// How one file differs. `None` is no file.
#[derive(Clone)]
pub(crate) struct Edit {
    pub before: Option<Version>,
    pub after: Option<Version>,
}

impl Edit {
    /// A submodule is only a hash, and no file.
    pub fn is_of_a_submodule(&self) -> bool {
        let mut versions = self.before.iter().chain(&self.after);
        versions.any(|version| version.mode == "160000")
    }
}

/// By path, from the repository's top.
pub(crate) type Edits = BTreeMap<PathBuf, Edit>;

fn edit_in(header: &str) -> Option<Edit> {
    let fields: Vec<&str> = header.strip_prefix(':')?.split(' ').collect();
    let version = |side: usize| {
        let mode = fields.get(side).filter(|mode| **mode != "000000")?;
        let (mode, object) = ((*mode).to_owned(), (*fields.get(side + 2)?).to_owned());
        Some(Version { mode, object })
    };
    let (before, after) = (version(0), version(1));
    Some(Edit { before, after })
}

fn is_a_hash(text: &str) -> bool {
    text.len() >= 40 && text.chars().all(|c| c.is_ascii_hexdigit())
}

impl Git {
    pub async fn diff(&self, from: &str, to: &str, form: DiffForm) -> Result<Vec<u8>, GitError> {
        if matches!(form, DiffForm::ToApply) {
            self.refuse_huge_files(from, to).await?;
        }
        let form = match form {
            DiffForm::ToRead => "--patch",
            DiffForm::ToApply => "--binary",
            DiffForm::Statistics => "--stat=100,60,40",
        };
        let diff = "diff-tree -r --no-ext-diff --no-textconv --find-renames";
        self.bytes(diff, &[form, from, to], &[]).await
    }

    pub async fn diff_text(
        &self,
        from: &str,
        to: &str,
        form: DiffForm,
    ) -> Result<String, GitError> {
        let diff = self.diff(from, to, form).await?;
        Ok(String::from_utf8_lossy(&diff).trim_end().to_owned())
    }

    pub async fn edits(&self, from: &str, to: &str) -> Result<Edits, GitError> {
        self.raw_diff("diff-tree -r -z --raw", &[from, to]).await
    }

    /// From a tree to the index.
    pub async fn staged_edits(&self, from: &str) -> Result<Edits, GitError> {
        let diff = "diff-index --cached -z --raw";
        self.raw_diff(diff, &[from, "--"]).await
    }

    async fn raw_diff(&self, command: &str, operands: &[&str]) -> Result<Edits, GitError> {
        let fields = self.paths(command, operands).await?;
        let edit = |[header, path]: &[PathBuf; 2]| Some((path.clone(), edit_in(header.to_str()?)?));
        Ok(fields.as_chunks().0.iter().filter_map(edit).collect())
    }

    pub async fn empty_tree(&self) -> Result<String, GitError> {
        self.text("hash-object -t tree --stdin", &[]).await
    }

    async fn refuse_huge_files(&self, from: &str, to: &str) -> Result<(), GitError> {
        let (mut paths, mut objects) = (Vec::new(), String::new());
        for (path, edit) in self.edits(from, to).await? {
            for version in [edit.before, edit.after].into_iter().flatten() {
                objects.extend([&version.object, "\n"]);
                paths.push(path.display().to_string());
            }
        }
        let measure = "cat-file --batch-check=%(objectsize)";
        let sizes = self.bytes(measure, &[], objects.as_bytes()).await?;
        for (path, size) in paths.iter().zip(String::from_utf8_lossy(&sizes).lines()) {
            if size.parse().is_ok_and(|size: u64| size > LARGEST_FILE) {
                let why = format!("{path} is over 100 MB, which is too large for a patch");
                return Err(GitError::Unusable(why));
            }
        }
        Ok(())
    }

    pub async fn files_added(&self, from: &str, to: &str) -> Result<Vec<String>, GitError> {
        let list = "diff-tree -r -z --name-only --diff-filter=A";
        self.fields(list, &[from, to]).await
    }

    /// The old path of each file that was moved, by its new one.
    pub async fn renames(
        &self,
        from: &str,
        to: &str,
    ) -> Result<BTreeMap<PathBuf, PathBuf>, GitError> {
        let list = "diff-tree -r -z --name-status --find-renames --diff-filter=R";
        let fields = self.paths(list, &[from, to]).await?;
        let rename = |[_, old, new]: &[PathBuf; 3]| (new.clone(), old.clone());
        Ok(fields.as_chunks().0.iter().map(rename).collect())
    }

    pub async fn files_touched(&self, from: &str, to: &str) -> Result<Vec<String>, GitError> {
        self.fields("diff-tree -r -z --name-only", &[from, to])
            .await
    }

    /// Each file that differs, with how: `added`, `changed` or `deleted`.
    pub async fn changes(&self, from: &str, to: &str) -> Result<Vec<(String, &str)>, GitError> {
        let list = "diff-tree -r -z --name-status";
        let fields = self.fields(list, &[from, to]).await?;
        let change = |[status, file]: &[String; 2]| match status.as_str() {
            "A" => (file.clone(), "added"),
            "D" => (file.clone(), "deleted"),
            _ => (file.clone(), "changed"),
        };
        Ok(fields.as_chunks().0.iter().map(change).collect())
    }

    /// The files in which a line was removed or changed.
    pub async fn files_rewritten(&self, from: &str, to: &str) -> Result<Vec<String>, GitError> {
        // To add to a file with no final newline changes its last line, but only at the end.
        let count = "diff-tree -r -z --numstat --ignore-space-at-eol --diff-filter=MT";
        let counts = self.fields(count, &[from, to]).await?;
        let rewritten = counts.iter().filter_map(|entry| {
            let (_added, rest) = entry.split_once('\t')?;
            let (removed, path) = rest.split_once('\t')?;
            (removed != "0").then(|| path.to_owned())
        });
        Ok(rewritten.collect())
    }

    /// The files that have gained a line which marks a conflict between two commits, and those
    /// that git has moved out of a folder's way.
    pub async fn files_with_markers(&self, from: &str, to: &str) -> Result<Vec<String>, GitError> {
        let mut files = self.files_added(from, to).await?;
        files.retain(|file| file.rsplit_once('~').is_some_and(|(_, end)| is_a_hash(end)));
        let search = "diff-tree -r -z --name-only --no-textconv --text --diff-filter=AMT -G";
        // The search also finds a file that has lost one.
        for file in self.fields(search, &[MARKER, from, to]).await? {
            let text = self
                .text("cat-file blob", &[&format!("{to}:{file}")])
                .await?;
            let is_a_marker =
                |line: &str| MARKER_STARTS.iter().any(|start| line.starts_with(start));
            if text.lines().any(is_a_marker) {
                files.push(file);
            }
        }
        Ok(files)
    }

    pub async fn message_of(&self, commit: &str) -> Result<String, GitError> {
        let text = self.text("cat-file commit", &[commit]).await?;
        let (_headers, message) = text.split_once("\n\n").unwrap_or_default();
        Ok(format!("{message}\n"))
    }

    /// The subject and the files of each commit after `from`, oldest first.
    pub async fn commits_between(&self, from: &str, to: &str) -> Result<String, GitError> {
        let log = "log --reverse --no-color --no-show-signature --name-only";
        let range = format!("{from}..{to}");
        self.text(log, &["--format=%h %s", &range, "--"]).await
    }

    /// The hash of each of a tree's files, by path.
    pub async fn hashes_in(&self, tree: &str) -> Result<HashMap<String, String>, GitError> {
        let listing = self.fields("ls-tree -r -z --full-tree", &[tree]).await?;
        let entries = listing.iter().filter_map(|entry| {
            let (facts, path) = entry.split_once('\t')?;
            Some((path.to_owned(), facts.rsplit(' ').next()?.to_owned()))
        });
        Ok(entries.collect())
    }

    pub async fn tree_of(&self, commit: &str) -> Result<String, GitError> {
        if let Some(known) = lock(&self.trees).get(commit) {
            return Ok(known.clone());
        }
        let tree = self
            .text("rev-parse", &[&format!("{commit}^{{tree}}")])
            .await?;
        let is_a_hash =
            commit.len() == tree.len() && commit.bytes().all(|digit| digit.is_ascii_hexdigit());
        if is_a_hash {
            lock(&self.trees).insert(commit.to_owned(), tree.clone());
        }
        Ok(tree)
    }
}
