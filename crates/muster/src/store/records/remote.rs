//! The records of a run whose workers share no folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::store::StepKey;

/// Where workers get the repository, and what they need to know of the person's checkout.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Remote {
    /// With no password.
    pub url: String,
    /// The commits of the remote that the run's packs build on.
    pub needs: Vec<String>,
    /// Where the workspace lies in the repository.
    pub prefix: String,
    /// The name and the address that commits are by.
    pub author: (String, String),
    /// What a worktree runs in place of getting the checkout's ignored files, unless `setup` is given.
    pub install: Vec<String>,
    /// The folders of the checkout that are on the person's `PATH`, relative to its top.
    pub path: Vec<PathBuf>,
    /// They become risks as the run starts.
    pub warnings: Vec<String>,
}

/// Git's objects for one commit, less those that earlier packs have.
#[derive(Serialize, Deserialize)]
pub(crate) struct Pack {
    pub commit: String,
    /// In base64.
    pub objects: String,
}

/// A change to one of the refs under `refs/muster/RUN/`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RefRecord {
    Set {
        name: String,
        commit: Option<String>,
    },
    /// Takes the log's next position, which shuts out an earlier conductor.
    TakenOver,
}

/// A conversation's files, as a tool call left them.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Checkpoint {
    /// Its commit follows the one before it in this log.
    Files(Pack),
    LeftOut(LeftOut),
    /// Takes the log's next position, which shuts out an earlier worker.
    TakenOver,
}

/// The changes that no commit can hold, each with why.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct LeftOut {
    pub present: Vec<String>,
    /// They stayed behind as the conversation moved.
    pub lost: Vec<String>,
}

/// A worktree that is filled by whichever worker has the conversation.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct WorktreeOrder {
    pub purpose: WorktreePurpose,
    /// A commit with the files to start from.
    pub files: String,
    /// The branch that its own git is on, and that branch's commit.
    pub branch: String,
    pub head: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum WorktreePurpose {
    /// It is set up, and what is done in it is saved for this owner.
    Work(String),
    /// It is set up, and no agent has had it before.
    Review,
    Reading,
}

/// Checks that a worker is to run on a commit.
#[derive(Serialize, Deserialize)]
pub(crate) struct TrialOrder {
    pub commit: String,
    pub branch: String,
    pub purpose: StepKey,
    pub label: String,
    pub agent: String,
    pub commands: Vec<String>,
    /// By command, as are the tasks.
    pub time_left: BTreeMap<String, Duration>,
    pub tasks_behind: BTreeMap<String, Vec<String>>,
    pub is_incremental: bool,
    pub is_aside: bool,
    pub focus: Option<BTreeSet<String>>,
    /// Trials with the same number may use what each other has built.
    pub generation: u32,
}

/// That a worker cannot take part in a run, or can again.
#[derive(Serialize, Deserialize)]
pub(crate) struct Decline {
    pub worker: String,
    pub why: Option<String>,
}
