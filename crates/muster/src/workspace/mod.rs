//! Where work happens: folders with their sandboxes, command sessions, git and worktrees.

mod changes;
mod files;
mod git;
mod protected;
mod run_folder;
mod sessions;
mod tripwire;
mod trust;
mod workdir;
mod worktree;

use std::path::PathBuf;

pub(crate) use self::changes::{Changed, Changes, snapshot_folder};
pub(crate) use self::git::{Git, GitError, Head};
pub(crate) use self::run_folder::{claim_run_folder, slug_of};
pub(crate) use self::sessions::Sessions;
pub(crate) use self::tripwire::{Armed, Tripwire};
pub(crate) use self::trust::Trust;
pub(crate) use self::workdir::{
    Workdir, Workdirs, extra_writable_folders, temp_folder, temp_folders,
};
pub(crate) use self::worktree::Worktree;

/// Hashes, syncs or deletes off the thread that serves the other agents.
pub(crate) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> std::io::Result<T> + Send + 'static,
) -> std::io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

/// Removes as much of a folder as can be removed. What is left only takes space.
pub(crate) async fn remove_folder(folder: PathBuf) {
    if folder.exists() {
        let _ = off_thread(|| std::fs::remove_dir_all(folder)).await;
    }
}
