//! What agents send and post to each other.

use serde::{Deserialize, Serialize};

/// A message to an agent, to all agents, or to a topic.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "describe", derive(ts_rs::TS, utoipa::ToSchema))]
#[non_exhaustive]
pub struct Mail {
    /// The agent that sent it, or `user`.
    pub from: String,
    /// An agent, or `*` for all but the sender.
    pub to: Option<String>,
    /// Reaches the agents that subscribe to it.
    pub topic: Option<String>,
    /// At most 16,000 bytes.
    pub content: String,
}

impl Mail {
    /// For one agent, or for all with `*`.
    pub fn to(agent: impl Into<String>, content: impl Into<String>) -> Self {
        Self {
            from: "user".to_owned(),
            to: Some(agent.into()),
            topic: None,
            content: content.into(),
        }
    }

    /// For a topic's subscribers.
    pub fn on(topic: impl Into<String>, content: impl Into<String>) -> Self {
        Self {
            from: "user".to_owned(),
            to: None,
            topic: Some(topic.into()),
            content: content.into(),
        }
    }
}

/// One note on a run's blackboard.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "describe", derive(ts_rs::TS, utoipa::ToSchema))]
#[non_exhaustive]
pub struct Post {
    /// Who wrote it.
    pub agent: String,
    /// `task:ID` for a task's result.
    pub key: String,
    /// At most 16,000 bytes.
    pub value: String,
}
