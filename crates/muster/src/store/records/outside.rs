//! What a conversation stores of an outside agent's work. Its prompts and answers are ordinary records.

use serde::{Deserialize, Serialize};

use crate::store::StepKey;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum OutsideRecord {
    /// The agent's own id for the conversation.
    #[serde(rename = "session")]
    Session(String),
    /// Synced before the agent is sent the conversation's first `messages`.
    #[serde(rename = "prompted")]
    Prompted { messages: usize },
    /// One of its model calls was answered.
    #[serde(rename = "called")]
    Called,
    /// What it said before a tool call.
    #[serde(rename = "text")]
    Text(String),
    /// A later one with the same id has more of its arguments.
    #[serde(rename = "tool")]
    Tool {
        id: String,
        tool: String,
        arguments: String,
    },
    #[serde(rename = "tool_ended")]
    ToolEnded {
        id: String,
        text: String,
        is_error: bool,
    },
    /// A request that has met a gate.
    #[serde(rename = "asked")]
    Asked(Asked),
    /// The agent has had the decision on the request with this digest, so the same again needs a new one.
    #[serde(rename = "settled")]
    Settled(String),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Asked {
    pub digest: String,
    pub key: StepKey,
    /// What muster's own tools would call it.
    pub tool: String,
    pub arguments: String,
}
