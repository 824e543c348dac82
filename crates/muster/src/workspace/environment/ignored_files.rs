//! The checkout's ignored files, which a worktree needs as much as the checkout does: installed
//! packages, build output, `.env`. An environment that git does not ignore counts among them.

use std::collections::VecDeque;
use std::fs::Metadata;
use std::io;
use std::io::ErrorKind::{NotFound, PermissionDenied};
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use muster_tools::credential_places;

use super::outside::OutsideEnvironment;
use super::relocation::{names_the_checkout, relocate};
use crate::git::{Git, GitError, is_bytecode};
use crate::team::anchored;
use crate::types::disk::{copy_with_its_time, entries_of, name_of, normalised};
use crate::workspace::generated::is_generated;
use crate::workspace::{WorktreeSource, is_a_run_folder};

const LARGEST_SCRIPT: u64 = 1 << 20;
const MOST_OWN_FILES: usize = 10_000;
const SYSTEM_FOLDERS: [&str; 7] = ["/usr", "/etc", "/nix", "/gnu", "/dev", "/proc", "/sys"];

#[derive(Clone)]
pub(crate) struct IgnoredFiles {
    top: PathBuf,
    /// muster's state folder.
    home: PathBuf,
    /// No link brings these along.
    guarded: Vec<PathBuf>,
    /// Files and whole folders, relative to `top`.
    entries: Vec<PathBuf>,
    outside: Vec<OutsideEnvironment>,
    /// `None` takes all.
    wanted: Option<Gitignore>,
}

fn rules(
    folder: &Path,
    patterns: impl IntoIterator<Item = impl AsRef<str>>,
) -> Result<Gitignore, GitError> {
    let unusable = |error| GitError::Unusable(format!("the files to copy into worktrees: {error}"));
    let mut rules = GitignoreBuilder::new(folder);
    for pattern in patterns {
        let pattern = pattern.as_ref().trim_start_matches('\u{feff}');
        rules.add_line(None, anchored(pattern)).map_err(unusable)?;
    }
    rules.build().map_err(unusable)
}

impl IgnoredFiles {
    pub async fn find(source: &WorktreeSource, top: &Path) -> Result<Self, GitError> {
        let checkout = source.git.at(top);
        let list = "ls-files -z --others --ignored --exclude-standard --directory";
        let (mut entries, untracked) =
            tokio::try_join!(checkout.paths(list, &[]), checkout.untracked())?;
        // Git lists a folder that has only ignored files, and then the files too.
        entries.sort();
        entries.dedup_by(|inner, outer| inner.starts_with(outer));
        let listed = std::fs::read(top.join(".worktreeinclude"));
        let wanted = match (&source.settings.copy, listed) {
            (Some(patterns), _) => Some(rules(source.git.folder(), patterns)?),
            (None, Ok(file)) => Some(rules(top, String::from_utf8_lossy(&file).lines())?),
            (None, Err(_)) => None,
        };
        let users_home = checkout.environment().expand_home("~/");
        let users_home = users_home.canonicalize().unwrap_or(users_home);
        let mut found = Self {
            top: top.to_owned(),
            home: source.home.clone(),
            guarded: credential_places(&users_home)
                .chain([source.home.clone()])
                .collect(),
            entries: Vec::new(),
            outside: OutsideEnvironment::find_all(&checkout).await?,
            wanted,
        };
        let mut entries = found.only_ignored(&checkout, entries).await?;
        for environment in checkout.environments_among(&untracked).await? {
            entries.retain(|entry| !entry.starts_with(&environment));
            entries.push(environment);
        }
        entries.retain(|entry| !is_bytecode(entry));
        found.entries = entries;
        Ok(found)
    }

    /// A folder that is not itself ignored can take a task's new files, so it stands for its entries.
    async fn only_ignored(
        &self,
        checkout: &Git,
        mut entries: Vec<PathBuf>,
    ) -> Result<Vec<PathBuf>, GitError> {
        let mut settled = Vec::new();
        while !entries.is_empty() {
            let ignored = checkout.ignored_among(&entries).await?;
            let mut inner = Vec::new();
            for entry in entries {
                let path = self.top.join(&entry);
                if ignored.contains(&entry) {
                    settled.push(entry);
                } else if !self.is_set_apart(&path) && !path.is_symlink() {
                    let held = entries_of(&path);
                    inner.extend(held.filter_map(|found| Some(entry.join(found.file_name()?))));
                }
            }
            entries = inner;
        }
        Ok(settled)
    }

    /// Another worktree, or a folder of muster's, which may well hold the one that is being filled.
    fn is_set_apart(&self, folder: &Path) -> bool {
        let link = std::fs::read_to_string(folder.join(".git"));
        link.is_ok_and(|link| link.contains("/worktrees/"))
            || is_a_run_folder(folder)
            || folder == self.home
    }

    pub fn entries(&self) -> impl Iterator<Item = &Path> {
        self.entries.iter().map(PathBuf::as_path)
    }

    /// Whether the checkout has this file, and ignores it.
    pub fn has(&self, file: &Path) -> bool {
        self.entries().any(|entry| file.starts_with(entry))
            && self
                .top
                .join(file)
                .symlink_metadata()
                .is_ok_and(|found| !found.is_dir())
    }

    /// Those that no tool makes again, shallowest first, each with its size.
    pub(super) fn own_files(&self) -> Vec<(PathBuf, u64)> {
        let mut waiting: VecDeque<PathBuf> = self
            .entries()
            .map(|entry| entry.components().collect())
            .collect();
        let mut files = Vec::new();
        while let Some(entry) = waiting.pop_front().filter(|_| files.len() < MOST_OWN_FILES) {
            let path = self.top.join(&entry);
            // With a `/` at its end, a link counts as its folder.
            match self
                .metadata_of(&path)
                .filter(|_| !is_generated(&path.join("")))
            {
                Some(found) if found.is_file() => files.push((entry, found.len())),
                Some(found) if found.is_dir() && !self.is_set_apart(&path) => {
                    waiting.extend(
                        entries_of(&path).filter_map(|inner| Some(entry.join(inner.file_name()?))),
                    );
                }
                _ => {}
            }
        }
        files
    }

    /// Of a link's target, where that comes along in the link's place.
    fn metadata_of(&self, path: &Path) -> Option<Metadata> {
        let own = path.symlink_metadata().ok()?;
        match own.is_symlink() && self.is_copied_through(path) {
            true => path.metadata().ok(),
            false => Some(own),
        }
    }

    /// Commands could not read where the person's own link leads out of the checkout. A tool's link stays one.
    fn is_copied_through(&self, link: &Path) -> bool {
        let mut folders = link
            .ancestors()
            .skip(1)
            .take_while(|folder| *folder != self.top);
        if name_of(link).starts_with("bazel-")
            || folders.any(|folder| folder.is_symlink() || is_generated(folder))
        {
            return false;
        }
        link.canonicalize().is_ok_and(|target| {
            let is_open = SYSTEM_FOLDERS
                .iter()
                .any(|folder| target.starts_with(folder))
                || target.join("pyvenv.cfg").exists();
            // An agent in the shared folder may have made the link.
            let mut guarded = self.guarded.iter().chain([&self.top]);
            !is_open
                && !guarded.any(|place| target.starts_with(place) || place.starts_with(&target))
        })
    }

    fn is_wanted(&self, path: &Path, is_folder: bool) -> bool {
        self.wanted.as_ref().is_none_or(|rules| {
            let matched = || rules.matched_path_or_any_parents(path, is_folder);
            path.starts_with(rules.path()) && matched().is_ignore()
        })
    }

    /// What comes along, each folder before what it holds, and each with the place that it has or would have in the
    /// checkout. What cannot be read stays behind.
    fn walk(&self) -> impl Iterator<Item = (PathBuf, PathBuf, Metadata)> {
        let absolute = |entry: &Path| self.top.join(entry).components().collect();
        let mut pending: Vec<PathBuf> = self.entries().map(absolute).collect();
        pending.extend(self.outside.iter().map(|own| own.original.clone()));
        let all = std::iter::from_fn(move || {
            loop {
                let path = pending.pop()?;
                let Some(metadata) = self.metadata_of(&path) else {
                    continue;
                };
                if metadata.is_dir() {
                    if self.is_set_apart(&path) {
                        continue;
                    }
                    pending.extend(entries_of(&path));
                }
                return Some((self.place_in_checkout(&path), path, metadata));
            }
        });
        all.filter(|(place, path, metadata)| {
            place != path || self.is_wanted(place, metadata.is_dir())
        })
    }

    fn place_in_checkout(&self, path: &Path) -> PathBuf {
        let moved = self.outside.iter().find_map(|own| {
            let inside = path.strip_prefix(&own.original).ok()?;
            Some(self.top.iter().chain(&own.place).chain(inside).collect())
        });
        moved.unwrap_or_else(|| path.to_owned())
    }

    /// Where the environments from outside the checkout lie in a worktree.
    pub fn added_environments(&self) -> impl Iterator<Item = &Path> {
        self.outside
            .iter()
            .flat_map(|own| [&*own.place, &*own.link])
    }

    fn relocate(&self, text: &str, worktree: &Path) -> String {
        let mut moved = relocate(text, &self.top, worktree, |_| true);
        for own in &self.outside {
            moved = relocate(&moved, &own.original, &worktree.join(&own.place), |_| true);
        }
        moved
    }

    pub fn bytes(&self) -> u64 {
        self.walk().map(|(_, _, metadata)| metadata.len()).sum()
    }

    /// Into a new folder, with their times, so that build tools take their output as fresh.
    pub fn copy_to(&self, worktree: &Path) -> io::Result<()> {
        let mut last_folder = PathBuf::new();
        for (place, path, metadata) in self.walk() {
            let copy = worktree.join(place.strip_prefix(&self.top).map_err(io::Error::other)?);
            if let Some(folder) = copy.parent().filter(|folder| *folder != last_folder) {
                std::fs::create_dir_all(folder)?;
                last_folder = folder.to_owned();
            }
            match self.copy_one(&path, &metadata, &copy, worktree) {
                // The user may be building or tidying meanwhile.
                Err(error) if matches!(error.kind(), NotFound | PermissionDenied) => {}
                copied => copied?,
            }
        }
        self.outside
            .iter()
            .try_for_each(|own| own.make_link_in(worktree))
    }

    fn copy_one(
        &self,
        path: &Path,
        metadata: &Metadata,
        copy: &Path,
        worktree: &Path,
    ) -> io::Result<()> {
        if metadata.is_dir() {
            return std::fs::create_dir_all(copy);
        }
        if metadata.is_symlink() {
            return std::os::unix::fs::symlink(self.link_target(path, worktree)?, copy);
        }
        if !metadata.is_file() {
            return Ok(());
        }
        if names_the_checkout(path)
            && metadata.len() <= LARGEST_SCRIPT
            && let Ok(text) = std::fs::read_to_string(path)
            && let moved = self.relocate(&text, worktree)
            && moved != text
        {
            std::fs::write(copy, moved)?;
            return std::fs::set_permissions(copy, metadata.permissions());
        }
        copy_with_its_time(path, metadata, copy)
    }

    /// A link into the checkout leads into the worktree. One that leads out still reaches its target.
    fn link_target(&self, link: &Path, worktree: &Path) -> io::Result<PathBuf> {
        let target = link.read_link()?;
        let absolute = self.place_in_checkout(&normalised(&link.with_file_name("").join(&target)));
        Ok(match absolute.strip_prefix(&self.top) {
            Ok(_) if target.is_relative() => target,
            Ok(inside) => worktree.join(inside),
            Err(_) => absolute,
        })
    }
}
