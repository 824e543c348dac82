use serde::{Deserialize, Serialize};

/// What an agent is doing in one conversation.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AgentState {
    /// Not started, or finished.
    #[default]
    Idle,
    /// A model is writing its next turn.
    Thinking,
    /// Its tools are running.
    Acting,
    /// Its turn needs a person or another agent.
    Waiting,
    /// The conversation failed.
    Error,
}

impl AgentState {
    /// The states on the way to `to`. Where there is no direct move, the way leads through thinking.
    pub(super) fn way_to(self, to: Self) -> impl Iterator<Item = Self> {
        use AgentState::{Acting, Error, Idle, Thinking, Waiting};
        let is_direct = matches!(
            (self, to),
            (Thinking, _) | (_, Thinking | Idle) | (Acting | Waiting, Error)
        );
        [(!is_direct).then_some(Thinking), Some(to)]
            .into_iter()
            .flatten()
            .filter(move |_| self != to)
    }
}
