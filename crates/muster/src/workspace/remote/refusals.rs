//! Taking back the part of a call's changes that cannot travel in the journal.

use std::collections::HashSet;
use std::path::PathBuf;

use crate::git::{Git, GitError, nul_separated};
use crate::types::disk::{file_at, list_of, remove_entry};
use crate::workspace::Worktree;

/// Of the files that one call changes, together.
pub(super) const LARGEST_CHANGE: u64 = 32 << 20;

#[derive(Default)]
struct Unfit {
    /// The largest, without which the rest fits.
    large: Vec<PathBuf>,
    in_lfs: Vec<PathBuf>,
}

impl Unfit {
    async fn among(worktree: &Worktree, git: &Git, changed: &[PathBuf]) -> Result<Self, GitError> {
        let with_its_size =
            |path: &PathBuf| Some((file_at(&worktree.folder, path)?.len(), path.clone()));
        let mut files: Vec<(u64, PathBuf)> = changed.iter().filter_map(with_its_size).collect();
        let mut unfit = Self::default();
        if worktree.repository.uses_lfs {
            let paths = Vec::from_iter(files.iter().map(|(_, path)| path.clone()));
            unfit.in_lfs = git.in_lfs_among(&paths).await?;
        }
        let in_lfs: HashSet<&PathBuf> = unfit.in_lfs.iter().collect();
        files.retain(|(_, path)| !in_lfs.contains(path));
        files.sort();
        let mut total: u64 = 0;
        for (size, path) in files {
            total = total.saturating_add(size);
            if total > LARGEST_CHANGE {
                unfit.large.push(path);
            }
        }
        Ok(unfit)
    }

    fn reasons(&self) -> Vec<String> {
        let mut reasons = Vec::new();
        if !self.large.is_empty() {
            reasons.push(format!(
                "one call may change {} MB of files, so its changes to {} were taken back. Keep large files in $TMPDIR, or where git ignores them",
                LARGEST_CHANGE >> 20,
                list_of(&self.large)
            ));
        }
        if !self.in_lfs.is_empty() {
            reasons.push(format!(
                "files in Git LFS cannot travel between workers, so the changes to {} were taken back",
                list_of(&self.in_lfs)
            ));
        }
        reasons
    }
}

/// Puts those files back as the index of `git` has them, drops them from `changed`, and says so.
pub(super) async fn take_back_what_cannot_travel(
    worktree: &Worktree,
    git: &Git,
    changed: &mut Vec<PathBuf>,
) -> Result<Option<String>, GitError> {
    if Unfit::among(worktree, git, changed)
        .await?
        .reasons()
        .is_empty()
    {
        return Ok(None);
    }
    // So far only stamps were compared, and some files may only have been touched.
    git.holds("update-index -q --ignore-submodules --refresh", &[])
        .await?;
    *changed = [git.touched().await?, worktree.new_files(git).await?].concat();
    let unfit = Unfit::among(worktree, git, changed).await?;
    let mut reasons = unfit.reasons();
    if reasons.is_empty() {
        return Ok(None);
    }
    // What was refused may be one of these under a new name.
    let is_gone = |path: &&PathBuf| worktree.folder.join(path).symlink_metadata().is_err();
    let gone: Vec<PathBuf> = changed.iter().filter(is_gone).cloned().collect();
    if !gone.is_empty() {
        reasons.push(format!("{} came back too", list_of(&gone)));
    }
    let refused = [unfit.large, unfit.in_lfs].concat();
    for path in &refused {
        remove_entry(&worktree.folder.join(path))?;
    }
    let restored = [refused, gone].concat();
    // Git fails on those that the index lacks, and goes on with the others.
    let restore = "checkout-index --force --quiet --index -z --stdin";
    git.output(restore, &[], &nul_separated(&restored)).await?;
    let restored: HashSet<PathBuf> = restored.into_iter().collect();
    changed.retain(|path| !restored.contains(path));
    Ok(Some(reasons.join("; ")))
}
