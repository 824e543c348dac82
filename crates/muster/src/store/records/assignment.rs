//! A conversation and its checks as data, so that another process can carry them out.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::store::StepKey;
use crate::types::{Prompt, TaskStatus};

#[derive(Serialize, Deserialize)]
pub(crate) struct AssignmentRecord {
    pub key: StepKey,
    pub task: String,
    /// `None` for the coordinator.
    pub agent: Option<String>,
    pub prompt: Prompt,
    pub form: Option<AnswerForm>,
    pub folder: PathBuf,
    pub writable: PathBuf,
    /// Set where `writable` is a worktree.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slot: Option<u32>,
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
pub(crate) enum AnswerForm {
    #[serde(rename = "plan")]
    Plan,
    /// Its last line is one of these words, each given with when it applies.
    #[serde(rename = "verdict", deserialize_with = "verdicts")]
    Verdict(Vec<(String, String)>),
    /// JSON that fits this schema.
    #[serde(rename = "schema")]
    Schema(Value),
    /// The agent's usual answer, or else a call that adds tasks to this graph.
    #[serde(rename = "answer_or_tasks")]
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

/// Format 1 stored only the first word of one of these lists.
const FORMAT_1_VERDICTS: [&[(&str, &str)]; 5] = [
    &[("PLAN_READY", "the plan is written")],
    &[
        ("APPROVED", "the plan will work"),
        ("NEEDS_REVISION", "it will not"),
    ],
    &[
        ("EXECUTION_DONE", "the work is done"),
        ("BLOCKED", "only a person can unblock you"),
    ],
    &[("PASS", "every criterion is met"), ("FAIL", "one is not")],
    &[
        ("FINAL_ACCEPT", "the task is done"),
        ("FINAL_REJECT", "it is not"),
    ],
];

fn verdicts<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<(String, String)>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Stored {
        Whole(Vec<(String, String)>),
        FirstWord(String),
    }
    match Stored::deserialize(from)? {
        Stored::Whole(verdicts) => Ok(verdicts),
        Stored::FirstWord(first) => {
            let has_it = |list: &&[(&str, &str)]| list.iter().any(|(word, _)| *word == first);
            let list = FORMAT_1_VERDICTS
                .into_iter()
                .find(has_it)
                .unwrap_or_default();
            Ok(list
                .iter()
                .map(|&(word, when)| (word.to_owned(), when.to_owned()))
                .collect())
        }
    }
}
