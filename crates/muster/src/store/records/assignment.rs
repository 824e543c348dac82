//! A conversation and its checks as data, so that another process can carry them out.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::WorktreeOrder;
use crate::store::StepKey;
use crate::types::{Prompt, TaskStatus};

#[derive(Serialize, Deserialize)]
pub(crate) struct AssignmentRecord {
    pub key: StepKey,
    pub task: String,
    /// `None` for the coordinator.
    pub agent: Option<String>,
    /// Whether it is for the built-in reviewer, and not for the team's agent of that name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_a_review: bool,
    pub prompt: Prompt,
    pub form: Option<AnswerForm>,
    pub folder: PathBuf,
    pub writable: PathBuf,
    /// Set where `writable` is a worktree.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slot: Option<u32>,
    /// In place of those three, where workers share no folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worktree: Option<WorktreeOrder>,
    pub timeout: Option<Duration>,
    pub checks: Vec<String>,
    #[serde(default)]
    pub may_block: bool,
    #[serde(default)]
    pub is_retry: bool,
    #[serde(default)]
    pub known_posts: Vec<String>,
}

/// The form that an answer must have.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum AnswerForm {
    Plan,
    /// Its last line is one of these words, each given with when it applies.
    Verdict(Vec<(String, String)>),
    /// JSON that fits this schema.
    Schema(Value),
    /// The agent's usual answer, or else a call that adds tasks to this graph.
    AnswerOrTasks(GraphOutline),
}

/// What added tasks are checked against.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct GraphOutline {
    pub tasks: Vec<TaskOutline>,
    /// Those that can be given a task.
    pub agents: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct TaskOutline {
    pub id: String,
    pub depends_on: Vec<String>,
    pub status: TaskStatus,
    pub is_replaced: bool,
}
