//! Where work happens: folders with their sandboxes, command sessions, and worktrees.

mod denials;
mod environment;
mod files;
mod generated;
mod git_guard;
mod policy;
mod project;
mod remote;
mod sessions;
mod shared_folder;
mod slots;
mod test_command;
mod tripwire;
mod trust;
mod workdir;
mod worktrees;

pub(crate) use self::environment::{Isolation, is_a_manifest};
pub(crate) use self::git_guard::GitGuard;
pub(crate) use self::policy::absolute_paths;
pub(crate) use self::remote::{
    Checkpoints, Packs, Site, SlotLease, Taken, catch_branch_up, is_the_same_remote, keep_within,
    pack_for_workers, survey_for_workers, unpack_checkpoints, without_login,
};
pub(crate) use self::sessions::{IdleAgent, Sessions};
pub(crate) use self::shared_folder::{Backup, Mark, SharedFolder, was_undone};
pub use self::test_command::test_command;
pub(crate) use self::tripwire::{Armed, Tripwire};
pub(crate) use self::trust::Trust;
pub(crate) use self::workdir::{
    Workdir, Workdirs, agent_homes, check_scratch, git_copies, remove_temporary_files, temp_folder,
    temp_folders,
};
pub(crate) use self::worktrees::{
    LinkedWorktree, Pool, PrivateGit, Rebase, Rebased, Repository, Worktree, WorktreeSource,
    claim_run_folder, folders_with_work, is_a_run_folder,
};
