//! Gates: the places where a run waits for a person.

use serde::{Deserialize, Serialize};

use super::Budget;

/// What a gate is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum GateKind {
    /// A plan, before any work on it.
    Plan,
    /// The next round of a task graph.
    Round,
    /// One tool call.
    Tool,
    /// A delivery needs success criteria.
    Criteria,
    /// Agents cannot agree, or cannot go on.
    Escalation,
    /// Finished work, for acceptance.
    Delivery,
    /// No call fits the budget. An answer such as `200000` or `$5` raises it.
    Budget,
    /// A refused key, a spent quota, or no working model.
    Provider,
    /// A crash cut a call that must not run twice. Approval runs it again.
    UnknownOutcome,
}

impl GateKind {
    /// Whether [`Decision::answer`] means something at this gate.
    pub fn takes_an_answer(self) -> bool {
        matches!(self, Self::Criteria | Self::Escalation | Self::Budget)
    }

    /// Whether it stands for a condition that a resume simply tests again.
    pub(crate) fn is_a_condition(self) -> bool {
        matches!(self, Self::Budget | Self::Provider)
    }
}

/// A question for a person.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gate {
    /// Unique in its run.
    pub id: String,
    /// What it is about.
    pub kind: GateKind,
    /// All that the person needs in order to decide.
    pub prompt: String,
}

/// Which way a gate was decided.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Choice {
    /// Go on.
    Approved,
    /// Do not.
    Rejected,
    /// Here is what was asked for.
    Answered,
}

/// A person's word at a gate.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Decision {
    /// Which way.
    pub choice: Choice,
    /// Never blank.
    pub message: Option<String>,
}

impl Decision {
    /// Lets the work go on.
    pub fn approve() -> Self {
        Self {
            choice: Choice::Approved,
            message: None,
        }
    }

    /// Refuses. With a message, a plan or a delivery goes back to its author; without, the run is cancelled.
    pub fn reject() -> Self {
        Self {
            choice: Choice::Rejected,
            message: None,
        }
    }

    /// Supplies criteria, guidance or a higher budget.
    pub fn answer(text: impl Into<String>) -> Self {
        Self {
            choice: Choice::Answered,
            message: None,
        }
        .with_message(text)
    }

    /// Adds words for the agents.
    #[must_use]
    pub fn with_message(self, text: impl Into<String>) -> Self {
        Self {
            message: Some(text.into()).filter(|text| !text.trim().is_empty()),
            ..self
        }
    }

    /// Whether the choice is [`Choice::Approved`].
    pub fn is_approval(&self) -> bool {
        self.choice == Choice::Approved
    }

    /// The new limit, where this answers a budget gate.
    pub(crate) fn top_up(&self, kind: GateKind) -> Option<Budget> {
        if kind != GateKind::Budget || self.choice != Choice::Answered {
            return None;
        }
        Budget::from_answer(self.message.as_deref()?)
    }

    /// As [`Self::check`], and refuses a top-up in a unit that the run has no limit in.
    pub(crate) fn check_against(&self, kind: GateKind, budget: Budget) -> Result<(), String> {
        self.check(kind)?;
        let top_up = self.top_up(kind).unwrap_or_default();
        if top_up.cost.is_some() && budget.cost.is_none() {
            return Err(
                "this run is limited in tokens, so answer with a number of tokens".to_owned(),
            );
        }
        if top_up.tokens.is_some() && budget.tokens.is_none() {
            return Err(
                "this run is limited in dollars, so answer with an amount such as '$5'".to_owned(),
            );
        }
        Ok(())
    }

    /// Says why this decision means nothing at a gate of that kind.
    pub fn check(&self, kind: GateKind) -> Result<(), String> {
        let raises = |text: &str| Budget::from_answer(text).is_some();
        match (self.choice, kind, self.message.as_deref()) {
            (Choice::Answered, _, _) if !kind.takes_an_answer() => {
                Err(format!("a {kind} gate is approved or rejected"))
            }
            (Choice::Answered, _, None) => Err("an answer needs some text".to_owned()),
            (Choice::Answered, GateKind::Budget, Some(text)) if !raises(text) => Err(
                "a budget gate takes a new total: tokens such as 200000, or dollars such as $5"
                    .to_owned(),
            ),
            (Choice::Approved, GateKind::Criteria, None) => {
                Err("a criteria gate needs an answer".to_owned())
            }
            _ => Ok(()),
        }
    }
}
