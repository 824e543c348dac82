//! A stored conversation as people read it.

use serde::Serialize;

/// One part of a transcript.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[cfg_attr(feature = "describe", derive(ts_rs::TS, utoipa::ToSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant says what its fields hold")]
pub enum Passage {
    /// What the engine told the agent: its task, messages, a summary, or a request to mend an answer.
    #[non_exhaustive]
    Prompt { text: String },
    /// What a person told the agent, as the agent read it.
    #[non_exhaustive]
    Guidance { text: String },
    /// One try at a model call that failed.
    #[non_exhaustive]
    FailedCall { model: String, error: String },
    /// What the model wrote.
    #[non_exhaustive]
    Reply { text: String },
    /// A tool call with its arguments as written. It has no result while it runs or waits at a gate.
    #[non_exhaustive]
    Call {
        tool: String,
        arguments: String,
        result: Option<String>,
        is_error: bool,
    },
    /// A check that the engine ran afterwards.
    #[non_exhaustive]
    Check {
        command: String,
        passed: bool,
        output: String,
    },
    /// Why the conversation failed.
    #[non_exhaustive]
    Failure { text: String },
}
