//! Where work happens: folders with their sandboxes, command sessions, git and worktrees.

mod attributes;
mod changes;
mod checkout;
mod commit_message;
mod compare;
mod denials;
mod disk;
mod files;
mod git;
mod git_folder;
mod ignored_files;
mod isolation;
mod linked_worktree;
mod merge;
mod pool;
mod protected;
mod refs;
mod relocation;
mod repository;
mod run_folder;
mod sessions;
mod setup;
mod snapshots;
mod source;
mod staging;
mod transplant;
mod tripwire;
mod trust;
mod undo;
mod workdir;
mod worktree;

pub(crate) use self::changes::{Changed, Changes};
pub(crate) use self::checkout::Head;
pub(crate) use self::commit_message::{SUBJECT_REQUEST, commit_message};
pub(crate) use self::compare::DiffForm;
pub(crate) use self::denials::WRITE_SETTING;
use self::disk::{free_bytes, remove_entry};
pub(crate) use self::disk::{off_thread, remove_folder};
pub(crate) use self::git::{Git, GitError, halt_for};
pub(crate) use self::linked_worktree::{LinkedWorktree, PrivateGit};
pub(crate) use self::pool::{Pool, kept_folders};
pub(crate) use self::refs::RunRefs;
pub(crate) use self::repository::Repository;
pub(crate) use self::run_folder::{claim_run_folder, slug_of};
pub(crate) use self::sessions::{Parked, Sessions};
pub(crate) use self::snapshots::{Snapshots, snapshot_folder};
pub(crate) use self::source::WorktreeSource;
pub(crate) use self::transplant::{Transplant, Transplanted};
pub(crate) use self::tripwire::{Armed, Tripwire};
pub(crate) use self::trust::Trust;
pub(crate) use self::undo::{Undo, was_undone};
pub(crate) use self::workdir::{
    Workdir, Workdirs, agent_homes, extra_writable_folders, remove_temporary_files, temp_folder,
    temp_folders,
};
pub(crate) use self::worktree::Worktree;
