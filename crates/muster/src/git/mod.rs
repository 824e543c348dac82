//! Git's plumbing: commits, trees, refs and indexes. Nothing here runs what an agent wrote.

mod attributes;
mod checkout;
mod checkout_update;
mod closing_words;
mod command;
mod commit_message;
mod compare;
mod git_folder;
mod hooks;
mod merge;
mod objects;
mod packs;
mod partial_clone;
mod refs;
mod reftable;
mod reset;
mod settings;
mod signing;
mod snapshots;
mod staging;

pub(crate) use self::attributes::trusted_attributes;
pub(crate) use self::checkout::{Head, Identity, Layout};
pub(crate) use self::checkout_update::{CheckoutUpdate, STAGING_FOLDER, Source};
pub(crate) use self::command::{Git, GitError, REPOSITORY_VARIABLES, halt_for};
pub(crate) use self::commit_message::{SUBJECT_REQUEST, commit_message};
pub(crate) use self::compare::{DiffForm, Edit, Edits, LARGEST_FILE, Version};
pub(crate) use self::git_folder::{GitFolder, ignore_pattern, link_filter_keys};
pub(crate) use self::packs::{LARGEST_PACK, range_of};
pub(crate) use self::refs::RunRefs;
pub(crate) use self::settings::Settings;
pub(crate) use self::snapshots::{Snapshots, snapshot_folder};
pub(crate) use self::staging::{
    Staged, copy_index, is_bytecode, link_shared_indexes, nul_separated,
};
