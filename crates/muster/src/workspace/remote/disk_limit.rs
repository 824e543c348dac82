//! Keeping a worker's clones, worktrees and caches within a limit. Nothing that a run is using is removed.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::clone::{remotes_folder, try_lock};
use super::site::{LAST_RUN, sites_of};
use crate::types::disk::{entries_of, remove_entry};

fn bytes_in(folder: &Path) -> u64 {
    let mut walk = ignore::WalkBuilder::new(folder);
    let entries = walk.standard_filters(false).build().flatten();
    let blocks = entries
        .flat_map(|entry| entry.metadata())
        .map(|found| found.blocks());
    blocks.sum::<u64>() * 512
}

/// Removes idle sites, those first that were used longest ago, and then the clones that no site borrows from.
pub(crate) fn keep_within(home: &Path, limit: u64) -> io::Result<()> {
    let all = remotes_folder(home);
    let mut excess = bytes_in(&all).saturating_sub(limit);
    let remotes: Vec<PathBuf> = entries_of(&all).filter(|entry| entry.is_dir()).collect();
    let mut sites: Vec<PathBuf> = remotes.iter().flat_map(|remote| sites_of(remote)).collect();
    sites.sort_by_cached_key(|site| {
        site.join(LAST_RUN)
            .metadata()
            .and_then(|run| run.modified())
            .ok()
    });
    for folder in sites.iter().chain(&remotes) {
        if excess > 0
            && let Some(_lock) = try_lock(folder)?
            && sites_of(folder).next().is_none()
        {
            excess = excess.saturating_sub(bytes_in(folder));
            // Half of a repository must never pass for a whole one.
            let removed = all.join("removed.partly");
            remove_entry(&removed)?;
            std::fs::rename(folder, &removed)?;
            remove_entry(&removed)?;
        }
    }
    Ok(())
}
