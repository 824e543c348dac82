//! The records of a conversation, and of the agent that has it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use muster_model::{Image, Reply, ToolSpec};
use muster_tools::{FileChange, FileVersion};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::team::AddedTask;
use crate::types::AgentState;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ConversationRecord {
    /// The conversation of an earlier run, which this one goes on with. It comes before the opening.
    Inherited(Vec<InheritedMessage>),
    Opening {
        agent: String,
        prompt: String,
        #[serde(default, skip_serializing_if = "Extras::is_empty")]
        extras: Extras,
    },
    /// What the engine told the agent later on.
    #[serde(rename = "said")]
    Told {
        text: String,
        why: Why,
    },
    /// What a person said, with the id of each piece of guidance in it.
    Guided {
        text: String,
        ids: Vec<String>,
    },
    Outside(super::OutsideRecord),
    /// One try at a model call. It is only for people to read.
    CallFailed {
        model: String,
        error: String,
    },
    Reply {
        model: String,
        reply: Reply,
        estimated: bool,
        /// It closed thinking that had begun before it, so cut replies that led up to it may be no answer.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        ends_thinking: bool,
    },
    /// Stored before a call with side effects starts. `call` is its index in the last reply.
    Intent {
        call: usize,
        change: Option<FileChange>,
    },
    Result {
        call: usize,
        text: String,
        is_error: bool,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        seen: Vec<FileVersion>,
        /// Whether the conversation had processes in the background when the call ended.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        background: bool,
        /// The project's notes that came with it.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        notes: Vec<PathBuf>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        images: Vec<Image>,
        /// The tasks that the call added.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        added: Vec<AddedTask>,
    },
    /// The process that held the conversation's background processes is gone, and so are they.
    BackgroundLost,
    /// It goes on in another worktree, which has only the files that were stored.
    Relocated,
    /// A fresh start from `prompt`, followed by the last `kept` messages.
    Compacted {
        prompt: String,
        kept: usize,
        window: u64,
    },
    /// The server refused the request's size, so its window is smaller than was assumed.
    Narrowed {
        window: u64,
    },
    /// The replies so far go back without their reasoning, which no longer fits the history before it.
    ReasoningDropped,
    Moved(AgentState),
    /// Takes the log's next position, which shuts out any process that had the conversation before.
    #[serde(rename = "taken_up")]
    TakenOver,
    Ended(Outcome),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum InheritedMessage {
    User(String),
    Assistant(Reply),
    Results(Vec<InheritedResult>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct InheritedResult {
    pub call_id: String,
    pub text: String,
    pub is_error: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

/// Why the engine spoke.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Why {
    GoOn,
    Repair,
    Warning,
    Mail,
    BackgroundLost,
    Relocated,
    /// An outside agent was refused something, or was stopped and started again.
    Notice,
    CallInText,
}

/// How a conversation ended.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Outcome {
    /// The last answer, good or not.
    pub text: String,
    /// The first answer, where that was sent back for its form.
    pub draft: Option<String>,
    pub structured: Option<Value>,
    pub failure: Option<Failure>,
    /// Whether it ran a tool with side effects.
    pub acted: bool,
    /// The paths that it gave to the file tools to change.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub written: BTreeSet<String>,
    pub epoch: u32,
    /// The tasks that it ended by adding, in place of an answer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub added: Vec<AddedTask>,
}

impl Outcome {
    pub fn is_blocked(&self) -> bool {
        self.failure
            .as_ref()
            .is_some_and(|failure| failure.is_blocked)
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub message: String,
    /// The provider turned the request down, so better instructions would not help.
    pub by_provider: bool,
    /// The agent said that it cannot be done, and the message is its answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_blocked: bool,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            ..Self::default()
        }
    }
}

/// What one conversation has beside its agent's [`AgentSetup`].
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Extras {
    pub surroundings: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<ToolSpec>,
}

impl Extras {
    fn is_empty(&self) -> bool {
        self.surroundings.is_empty() && self.tools.is_empty()
    }
}

/// An agent's system prompt and tool definitions.
#[derive(Serialize, Deserialize)]
pub(crate) struct AgentSetup {
    pub system: String,
    pub tools: Vec<ToolSpec>,
    /// The bytes that a model reads for both.
    pub size: u64,
}
