//! Making a tree of a folder's files.
//!
//! `git add` would run inside each nested repository, under that repository's own settings.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::command::paths_in;
use super::{Git, GitError, Version};
use crate::types::disk::{entries_of, file_at, is_a_plain_file, name_of};

pub(crate) struct Staged {
    pub tree: String,
    /// The repositories inside the folder, which are not in it.
    pub nested: Vec<String>,
    /// The files that are not in it, each with why.
    pub left_out: Vec<String>,
}

/// Python writes these beside whatever it runs, also where no `.gitignore` says so.
pub(crate) fn is_bytecode(path: &Path) -> bool {
    path.components()
        .any(|part| part.as_os_str() == "__pycache__")
}

/// The folder of installed packages or of a tool's cache that this file gives away.
fn environment_of(file: &Path) -> Option<&Path> {
    let outermost = |name: &str| file.ancestors().filter(|path| path.ends_with(name)).last();
    let stores = muster_tools::toolchains().flat_map(|tool| &tool.stores);
    let named = stores
        .map(String::as_str)
        .chain(["node_modules"])
        .find_map(outermost);
    let marker = ["pyvenv.cfg", "conda-meta"].into_iter().find_map(outermost);
    named.or(marker.and_then(Path::parent))
}

/// Git passes over what some file system would take for `.git`, and refuses a link as `.gitmodules`.
fn is_reserved(path: &Path, is_a_link: bool) -> bool {
    let name = path.to_string_lossy().to_lowercase();
    name.split(['/', '\\']).any(|part| {
        let part = part.split(':').next().unwrap_or(part);
        let part = part.trim_end_matches(['.', ' ']);
        part == ".git" || part == "git~1" || (is_a_link && part == ".gitmodules")
    })
}

pub(crate) fn nul_separated(paths: &[PathBuf]) -> Vec<u8> {
    let names = paths.iter().map(|path| path.as_os_str().as_encoded_bytes());
    names
        .flat_map(|name| name.iter().copied().chain([0]))
        .collect()
}

impl Git {
    /// The files that are neither in the index nor ignored, and each nested repository as one entry.
    pub async fn untracked(&self) -> Result<Vec<PathBuf>, GitError> {
        let list = "ls-files -z --others --exclude-standard";
        let mut paths = self.paths(list, &[]).await?;
        paths.retain(|path| !is_bytecode(path));
        Ok(paths)
    }

    /// The ignored files, and each ignored folder as one entry.
    pub async fn ignored(&self) -> Result<Vec<PathBuf>, GitError> {
        let list = "ls-files -z --others --ignored --exclude-standard --directory";
        let mut entries = self.paths(list, &[]).await?;
        // Git also lists a folder that has only ignored files, and then those files.
        let ignored = self.ignored_among(&entries).await?;
        entries.retain(|entry| ignored.contains(entry));
        Ok(entries)
    }

    /// The files that git is told not to look at, by `--skip-worktree` or `--assume-unchanged`.
    pub async fn skipped(&self) -> Result<Vec<PathBuf>, GitError> {
        let entries = self.bytes("ls-files -z -v", &[], &[]).await?;
        let flagged = entries
            .split(|byte| *byte == 0)
            .filter_map(|entry| match entry {
                [b'S' | b'a'..=b'z', b' ', path @ ..] => Some(path),
                _ => None,
            });
        Ok(flagged.flat_map(paths_in).collect())
    }

    /// Those of `paths` that git ignores.
    pub async fn ignored_among(&self, paths: &[PathBuf]) -> Result<HashSet<PathBuf>, GitError> {
        if paths.is_empty() {
            return Ok(HashSet::new());
        }
        let input = nul_separated(paths);
        let output = self.output("check-ignore -z --stdin", &[], &input).await?;
        Ok(paths_in(&output.stdout).collect())
    }

    /// The folders of installed packages that have some of the `untracked` files, and no tracked one.
    pub async fn environments_among(
        &self,
        untracked: &[PathBuf],
    ) -> Result<Vec<PathBuf>, GitError> {
        let found = untracked.iter().filter_map(|file| environment_of(file));
        let mut environments: Vec<PathBuf> = Vec::new();
        for folder in BTreeSet::from_iter(found) {
            let inside = format!(":(literal)./{}", folder.display());
            let is_known = environments.iter().any(|outer| folder.starts_with(outer));
            if !is_known && self.paths("ls-files -z --", &[&inside]).await?.is_empty() {
                environments.push(folder.to_owned());
            }
        }
        Ok(environments)
    }

    /// Brings the index up to date, and adds the `new` files. One over `largest` bytes has to be in LFS.
    pub async fn stage(&self, new: Vec<PathBuf>, largest: u64) -> Result<Staged, GitError> {
        let changed = [self.paths("ls-files -z --modified", &[]).await?, new].concat();
        self.stage_changes(changed, largest).await
    }

    /// The tracked files whose contents or modes differ from the index's, or that are gone.
    pub async fn modified(&self) -> Result<Vec<PathBuf>, GitError> {
        match self.touched().await?.is_empty() {
            true => Ok(Vec::new()),
            false => self.paths("ls-files -z --modified", &[]).await,
        }
    }

    /// The files whose stamps differ from the index's. Git looks at them on several threads.
    pub async fn touched(&self) -> Result<Vec<PathBuf>, GitError> {
        self.paths("diff-files -z --name-only --ignore-submodules=all", &[])
            .await
    }

    /// Those of `paths` that are kept in LFS.
    pub async fn in_lfs_among(&self, paths: &[PathBuf]) -> Result<Vec<PathBuf>, GitError> {
        let input = nul_separated(paths);
        let output = self
            .bytes("check-attr -z --stdin filter", &[], &input)
            .await?;
        let fields = Vec::from_iter(paths_in(&output));
        let in_lfs = fields
            .as_chunks()
            .0
            .iter()
            .filter(|[_, _, filter]| filter == Path::new("lfs"));
        Ok(in_lfs.map(|[path, ..]| path.clone()).collect())
    }

    /// As [`Self::stage`], where it is known which files have changed.
    pub async fn stage_changes(
        &self,
        changed: Vec<PathBuf>,
        largest: u64,
    ) -> Result<Staged, GitError> {
        let (mut nested, mut left_out) = (Vec::new(), Vec::new());
        let (mut present, mut gone) = (Vec::new(), Vec::new());
        for path in changed {
            let absolute = self.folder().join(&path);
            if !absolute.is_symlink() && absolute.join(".git").exists() {
                nested.push(path.to_string_lossy().trim_end_matches('/').to_owned());
            } else if !self.has_file(&path) {
                // A file that is now under a link, or is now a folder, can only be removed by force.
                gone.push(path);
            } else if let Some(why) = self.objection_to(&path, largest).await? {
                left_out.push(format!("{} ({why})", path.display()));
            } else {
                present.push(path);
            }
        }
        self.update_index(present, gone).await?;
        Ok(Staged {
            tree: self.text("write-tree --missing-ok", &[]).await?,
            nested,
            left_out,
        })
    }

    /// Why a file cannot be committed, or could never be pushed.
    async fn objection_to(&self, path: &Path, largest: u64) -> Result<Option<String>, GitError> {
        let absolute = self.folder().join(path);
        let metadata = absolute.symlink_metadata()?;
        if is_reserved(path, metadata.is_symlink()) {
            return Ok(Some("a name that git keeps for itself".to_owned()));
        }
        if metadata.is_symlink() {
            return Ok(None);
        }
        if !metadata.is_file() || std::fs::File::open(absolute).is_err() {
            return Ok(Some("it cannot be read".to_owned()));
        }
        if metadata.len() <= largest {
            return Ok(None);
        }
        let in_lfs = self.in_lfs_among(&[path.to_owned()]).await?;
        let why = format!("over {} MB, and not in LFS", largest >> 20);
        Ok(in_lfs.is_empty().then_some(why))
    }

    /// Takes over what an agent's own index says of ignored files.
    pub async fn follow_index(&self, agents_index: &Path, checkout: &Path) -> Result<(), GitError> {
        let [added, removed] = self.ignored_changes(agents_index, checkout).await?;
        self.update_index(added, removed).await
    }

    /// The ignored files that an agent has given to `git add -f`, and those given to `git rm --cached`.
    ///
    /// A file that came along from the `checkout`, as `.env` does, is never added.
    pub async fn ignored_changes(
        &self,
        agents_index: &Path,
        checkout: &Path,
    ) -> Result<[Vec<PathBuf>; 2], GitError> {
        if !is_a_plain_file(agents_index) {
            return Ok(Default::default());
        }
        let list = "ls-files -z --cached --ignored --exclude-standard";
        let agents = self.clone().with("GIT_INDEX_FILE", agents_index);
        let (ours, theirs) = tokio::join!(self.paths(list, &[]), agents.paths(list, &[]));
        // An agent can spoil its index, and then it says nothing.
        let Ok(theirs) = theirs.map(BTreeSet::from_iter) else {
            return Ok(Default::default());
        };
        let ours = BTreeSet::from_iter(ours?);
        let is_new = |path: &&PathBuf| self.has_file(path) && !checkout.join(path).exists();
        let added = theirs.difference(&ours).filter(is_new).cloned().collect();
        Ok([added, ours.difference(&theirs).cloned().collect()])
    }

    /// Gives the index's tree, once it has these versions. A removal needs some hash, for which `base` serves.
    pub async fn set_in_index<'a>(
        &self,
        base: &str,
        versions: impl Iterator<Item = (&'a PathBuf, &'a Option<Version>)>,
    ) -> Result<String, GitError> {
        let mut entries = Vec::new();
        for (path, version) in versions {
            let entry = match version {
                Some(Version { mode, object }) => format!("{mode} {object}\t"),
                None => format!("0 {base}\t"),
            };
            entries.extend(
                entry
                    .bytes()
                    .chain(nul_separated(std::slice::from_ref(path))),
            );
        }
        let update = "update-index --replace -z --index-info";
        self.bytes(update, &[], &entries).await?;
        self.text("write-tree --missing-ok", &[]).await
    }

    async fn update_index(
        &self,
        present: Vec<PathBuf>,
        gone: Vec<PathBuf>,
    ) -> Result<(), GitError> {
        for (how, paths) in [("--force-remove", gone), ("--remove", present)] {
            if !paths.is_empty() {
                let update = "update-index --add --replace -z";
                let input = nul_separated(&paths);
                self.bytes(update, &[how, "--stdin"], &input).await?;
            }
        }
        Ok(())
    }

    fn has_file(&self, path: &Path) -> bool {
        file_at(self.folder(), path).is_some()
    }
}

/// Git trusts a file's stamp only if it is older than the index, so the copy keeps its time.
pub(crate) fn copy_index(from: &Path, to: &Path) -> std::io::Result<()> {
    let modified = from.metadata()?.modified()?;
    std::fs::copy(from, to)?;
    link_shared_indexes(from, &to.with_file_name(""));
    std::fs::File::open(to)?.set_modified(modified)
}

/// With `core.splitIndex`, most of an index is in files beside it, which git looks for in the git folder in use.
pub(crate) fn link_shared_indexes(index: &Path, git_dir: &Path) {
    let is_shared =
        |file: &PathBuf| name_of(file).starts_with("sharedindex.") && is_a_plain_file(file);
    for shared in entries_of(&index.with_file_name("")).filter(is_shared) {
        // Fails where it is there already.
        let _ = std::os::unix::fs::symlink(&shared, git_dir.join(&*name_of(&shared)));
    }
}
