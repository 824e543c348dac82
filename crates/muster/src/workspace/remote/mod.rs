//! Working on a repository that each machine gets from a remote. What the remote lacks travels in the journal.

mod address;
mod checkpoints;
mod clone;
mod disk_limit;
mod packs;
mod refusals;
mod site;
mod survey;

pub(crate) use self::address::{is_the_same_remote, without_login};
pub(crate) use self::checkpoints::{Checkpoints, Taken, unpack_checkpoints};
pub(crate) use self::disk_limit::keep_within;
pub(crate) use self::packs::{Packs, catch_branch_up};
pub(crate) use self::site::{Site, SlotLease};
pub(crate) use self::survey::{pack_for_workers, survey_for_workers};
