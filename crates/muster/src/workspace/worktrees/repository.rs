//! The user's repository, seen through a git folder of muster's own.
//!
//! It has the user's objects and settings, which no command in a worktree can write. The attributes
//! that choose programs come from the commit that the run started from.

use std::path::{Path, PathBuf};

use super::WorktreeSource;
use crate::git::{Git, GitError, GitFolder, Identity, Layout, ignore_pattern, trusted_attributes};
use crate::types::disk::off_thread;
use crate::workspace::environment::IgnoredFiles;

pub(crate) struct Submodule {
    pub commit: String,
    pub path: String,
}

/// What a commit holds, as far as worktrees care.
#[derive(Default)]
struct Contents {
    /// Each before those inside it.
    submodules: Vec<Submodule>,
    /// Each `.gitattributes` with its folder, outermost first.
    attributes: Vec<(String, String)>,
}

pub(crate) struct MergeResult {
    /// It has markers where there are conflicts.
    pub tree: String,
    /// What git said of them.
    pub conflicts: Option<String>,
    pub conflicted_files: Vec<String>,
}

pub(crate) struct Repository {
    /// Knows the user's objects and none of their refs.
    pub git: Git,
    pub base: String,
    /// Where the workspace lies in it.
    pub prefix: String,
    /// At the top of the user's checkout.
    pub checkout: Git,
    pub layout: Layout,
    pub identity: Identity,
    signs_commits: bool,
    pub uses_lfs: bool,
    pub source: WorktreeSource,
    /// The repository's own settings for git, with no secret.
    pub git_settings: String,
    pub submodules: Vec<Submodule>,
    pub ignored: IgnoredFiles,
    /// What is ignored besides what `.gitignore` says.
    pub excludes: String,
    /// The user's branches and tags, as in `packed-refs`.
    pub refs: String,
}

impl Repository {
    /// Writes the git folder afresh, so it never holds what an earlier process left half done.
    pub async fn open(
        source: &WorktreeSource,
        git_dir: &Path,
        base: &str,
    ) -> Result<Self, GitError> {
        let workspace = &source.git;
        let layout = workspace.layout().await?;
        let checkout = workspace.at(&layout.top);
        let (identity, settings, signs_commits) = tokio::join!(
            checkout.identity(),
            checkout.settings(),
            checkout.signs_commits()
        );
        checkout.fetch_missing_files(&settings, base, &[]).await?;
        let format = "--format=%(objectname) %(refname)";
        let list_refs = [format, "refs/heads", "refs/remotes", "refs/tags"];
        let (contents, ignored, refs, prefix) = tokio::try_join!(
            contents_of(&checkout, base),
            IgnoredFiles::find(source, &layout.top),
            checkout.text("for-each-ref", &list_refs),
            workspace.prefix(),
        )?;
        let git_settings = settings.only(&["local"]).without_secrets();

        let mut excludes = users_excludes(&checkout, &layout).await;
        // So that no edit of `.gitignore` gets a copied `.env` committed.
        excludes.extend(
            ignored
                .entries()
                .chain(ignored.added_environments())
                .map(ignore_pattern),
        );
        let own_attributes =
            std::fs::read_to_string(layout.common_dir.join("info/attributes")).unwrap_or_default();
        let folder = GitFolder {
            attributes: trusted_attributes(&contents.attributes) + &own_attributes,
            lfs_storage: Some(layout.common_dir.join("lfs")),
            ..GitFolder::new(&layout, &identity, &excludes)
        };
        let uses_lfs = folder.attributes.contains("filter=lfs");
        let path = git_dir.to_owned();
        off_thread(move || folder.write(&path)).await?;

        let git = workspace
            .at(git_dir)
            .with("GIT_DIR", git_dir)
            .with("GIT_WORK_TREE", git_dir)
            .with("GIT_OBJECT_DIRECTORY", &layout.objects)
            .committing_as(&identity);
        Ok(Self {
            git,
            base: base.to_owned(),
            prefix,
            checkout,
            layout,
            identity,
            signs_commits,
            uses_lfs,
            source: source.clone(),
            git_settings,
            submodules: contents.submodules,
            ignored,
            excludes,
            refs,
        })
    }

    /// `None` where the tree is the parent's own.
    pub async fn commit(
        &self,
        tree: &str,
        parent: &str,
        message: &str,
    ) -> Result<Option<String>, GitError> {
        if tree == self.git.tree_of(parent).await? {
            return Ok(None);
        }
        let message = message.replace('\0', "");
        let (git, operands) = (&self.git, [tree, "-p", parent]);
        let commit = git
            .bytes("commit-tree", &operands, message.as_bytes())
            .await?;
        Ok(Some(String::from_utf8_lossy(&commit).trim().to_owned()))
    }

    /// The commit as it goes onto a branch. Work is saved unsigned, so that no locked key can lose it.
    pub async fn for_a_branch(&self, commit: String) -> Result<String, GitError> {
        match self.signs_commits {
            true => self.checkout.signed_copy_of(&commit).await,
            false => Ok(commit),
        }
    }

    /// A commit with the files of a tree or a commit, on top of the base.
    pub async fn commit_of(&self, files: &str) -> Result<String, GitError> {
        let tree = self.git.tree_of(files).await?;
        let commit = self.commit(&tree, &self.base, "Files to be judged").await?;
        Ok(commit.unwrap_or_else(|| self.base.clone()))
    }

    /// Merges two commits, and touches no file.
    pub async fn merge(&self, ours: &str, theirs: &str) -> Result<MergeResult, GitError> {
        let merge = "merge-tree --write-tree --name-only -z";
        let output = self.git.output(merge, &[ours, theirs], &[]).await?;
        let text = String::from_utf8_lossy(&output.stdout);
        let (tree, rest) = text.split_once('\0').unwrap_or_default();
        let has_conflicts = output.refusal.is_some();
        if let Some(refusal) = output.refusal.filter(|_| tree.is_empty()) {
            return Err(refusal);
        }
        let mut fields = rest.split('\0');
        let files = fields.by_ref().take_while(|file| !file.is_empty());
        let conflicted_files = files.map(str::to_owned).collect();
        // Each message follows its paths and its kind, and alone ends with a newline.
        let is_of_a_conflict = |field: &&str| {
            field.ends_with('\n')
                && (field.starts_with("CONFLICT") || field.starts_with("warning:"))
        };
        let conflicts: String = fields.filter(is_of_a_conflict).collect();
        Ok(MergeResult {
            tree: tree.to_owned(),
            conflicts: has_conflicts.then_some(conflicts),
            conflicted_files,
        })
    }

    /// Those of `files` that lie in the workspace, relative to it.
    pub fn in_workspace<'a>(&'a self, files: &'a [String]) -> impl Iterator<Item = &'a str> {
        files
            .iter()
            .filter_map(|file| file.strip_prefix(&self.prefix))
    }
}

/// The disk space that one worktree takes, going by the checkout. To ask git would fetch what a partial clone lacks.
pub(crate) async fn worktree_bytes(source: &WorktreeSource) -> Result<u64, GitError> {
    let top = source.git.layout().await?.top;
    let ignored = IgnoredFiles::find(source, &top).await?;
    let tracked = source.git.at(&top).paths("ls-files -z", &[]).await?;
    let measuring = off_thread(move || {
        let files = tracked
            .iter()
            .flat_map(|file| top.join(file).symlink_metadata());
        Ok(files.map(|file| file.len()).sum::<u64>() + ignored.bytes())
    });
    Ok(measuring.await?)
}

async fn contents_of(git: &Git, commit: &str) -> Result<Contents, GitError> {
    let mut contents = Contents::default();
    for entry in git.fields("ls-tree -r -z", &[commit]).await? {
        let (fields, path) = entry.split_once('\t').unwrap_or_default();
        let [_mode, kind, object] = fields.split_whitespace().collect::<Vec<_>>()[..] else {
            continue;
        };
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        if kind == "commit" {
            let (commit, path) = (object.to_owned(), path.to_owned());
            let submodule = Submodule { commit, path };
            let nested = submodules_in(git, &submodule).await;
            contents.submodules.push(submodule);
            contents.submodules.extend(nested);
        } else if name == ".gitattributes" {
            let text = git.text("cat-file blob", &[object]).await?;
            contents.attributes.push((folder.to_owned(), text));
        }
    }
    contents.attributes.sort_by_key(|(folder, _)| folder.len());
    Ok(contents)
}

/// At any depth. There are none where the user's copy lacks its commit.
async fn submodules_in(git: &Git, outer: &Submodule) -> Vec<Submodule> {
    let folder = git.folder().join(&outer.path);
    let git = git.at(&folder).with("GIT_DIR", folder.join(".git"));
    let contents = Box::pin(contents_of(&git, &outer.commit)).await;
    let mut nested = contents.unwrap_or_default().submodules;
    for inner in &mut nested {
        inner.path = format!("{}/{}", outer.path, inner.path);
    }
    nested
}

async fn users_excludes(checkout: &Git, layout: &Layout) -> String {
    let environment = checkout.environment();
    let usual = match environment.get("XDG_CONFIG_HOME") {
        Some(folder) => Path::new(folder).join("git/ignore"),
        None => environment.expand_home("~/.config/git/ignore"),
    };
    let setting = "config --type=path core.excludesFile";
    let named = checkout.text(setting, &[]).await;
    let files = [
        named.map_or(usual, PathBuf::from),
        layout.common_dir.join("info/exclude"),
    ];
    let texts = files
        .iter()
        .filter_map(|file| std::fs::read_to_string(layout.top.join(file)).ok());
    texts.map(|text| text + "\n").collect()
}
