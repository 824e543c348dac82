//! The records of a run with worktrees: its branch, its tasks' work, and the merge queue.

use serde::{Deserialize, Serialize};

use crate::store::StepKey;
use crate::types::Assessment;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum QueueRecord {
    /// A later one stands for an earlier one, whose name another run took first.
    Branch { name: String, base: String },
    /// Stored before the branch moves to `tip`.
    Landed { tip: String, tasks: Vec<LandedTask> },
    Refused {
        key: StepKey,
        refusal: LandingRefusal,
        /// For a conflict: its files, and the tasks that changed them first.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        detail: Option<String>,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct LandedTask {
    /// Of the conversation whose work it is.
    pub key: StepKey,
    pub task: String,
    /// `None` where it changed nothing.
    pub commit: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub assessment: Option<Assessment>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LandingRefusal {
    Conflict,
    /// These files still have the markers of a conflict.
    Markers(String),
    /// The work passed alone.
    BrokenByMerge(String),
    Failed(String),
    /// It passed its checks, and lands only once it is approved.
    Unapproved(Box<Assessment>),
}

/// A worktree as a conversation found it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct OpenedWorktree {
    /// The branch's tip at the time.
    pub start: String,
    /// The task's earlier work, which is in the files.
    pub own_diff: String,
    /// What has landed since that work began.
    pub landed: String,
    pub conflict: Option<Conflict>,
    pub failed_setup: Option<String>,
    /// Where a worker fills the worktree: a commit with its files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<String>,
}

/// A task's earlier work did not merge with the tip.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Conflict {
    /// The commit of that work.
    pub work: String,
    /// As far as git could merge them.
    pub tree: String,
    pub files: Vec<String>,
    /// What git said.
    pub messages: String,
}

/// A worktree as a conversation left it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct SavedWork {
    /// On top of the start. `None` where nothing changed.
    pub commit: Option<String>,
    /// What no commit can hold, each with why.
    pub left_out: Vec<String>,
}
