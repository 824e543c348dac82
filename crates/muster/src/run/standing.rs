//! The entries under `control/`: gates, decisions, risks, changed limits and how the run ended.

use std::collections::{HashMap, HashSet};

use muster_journal::{Journal, JournalError};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::decode;
use crate::{Choice, Decision, Gate, GateKind, Team};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Control {
    Opened(Gate),
    Decided { id: String, decision: Decision },
    Risk(String),
    Amended(Amendment),
    Ended(Ending),
}

/// What a resume changes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Amendment {
    pub tokens: Option<u64>,
    pub cost: Option<f64>,
    pub retry_failed: bool,
}

impl Amendment {
    /// From the answer to a budget gate.
    pub fn from_answer(text: &str) -> Option<Self> {
        let text = text.trim();
        Some(match text.strip_prefix('$') {
            Some(dollars) => Self {
                cost: Some(
                    dollars
                        .parse()
                        .ok()
                        .filter(|d| (0.0..f64::MAX).contains(d))?,
                ),
                ..Self::default()
            },
            None => Self {
                tokens: Some(text.parse().ok()?),
                ..Self::default()
            },
        })
    }

    /// Refuses an answer to a budget gate that is in a unit which the run has no limit in.
    pub fn check_unit(
        gate: &Gate,
        decision: &Decision,
        (tokens, cost): (Option<u64>, Option<f64>),
    ) -> Result<(), String> {
        let is_top_up = gate.kind == GateKind::Budget && decision.choice == Choice::Answered;
        match decision
            .message
            .as_deref()
            .filter(|_| is_top_up)
            .and_then(Self::from_answer)
        {
            Some(Self { cost: Some(_), .. }) if cost.is_none() => {
                Err("this run is limited in tokens, so answer with a number of tokens".to_owned())
            }
            Some(Self {
                tokens: Some(_), ..
            }) if tokens.is_none() => Err(
                "this run is limited in dollars, so answer with an amount such as '$5'".to_owned(),
            ),
            _ => Ok(()),
        }
    }
}

/// What a flow gave. With an error, the run has not succeeded, whatever the output.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Ending {
    pub output: Option<String>,
    pub structured: Option<Value>,
    pub error: Option<String>,
}

impl From<String> for Ending {
    fn from(output: String) -> Self {
        Self {
            output: Some(output),
            ..Self::default()
        }
    }
}

/// Those entries, summed up.
#[derive(Debug, Default)]
pub(crate) struct Standing {
    pub open: Vec<Gate>,
    pub decided: HashMap<String, Decision>,
    /// Budget and provider gates that have been decided, which numbers the next.
    pub conditions_decided: usize,
    /// Why the run may not go on.
    pub cancelled: Option<String>,
    pub risks: Vec<String>,
    known_risks: HashSet<String>,
    pub max_tokens: Option<u64>,
    pub max_cost: Option<f64>,
    pub amendments: u32,
    pub epoch: u32,
    pub ending: Option<Ending>,
}

impl Standing {
    pub async fn read(journal: &dyn Journal, run: &str) -> Result<Self, JournalError> {
        let mut standing = Self::default();
        for entry in journal.logs_under(run, "control/").await? {
            match decode(&entry.body)? {
                Control::Opened(gate) => standing.open.push(gate),
                Control::Decided { id, decision } => drop(standing.decide(&id, decision)),
                Control::Risk(text) => drop(standing.add_risk(&text)),
                Control::Amended(amendment) => {
                    standing.amendments += 1;
                    standing.amend(amendment);
                }
                Control::Ended(ending) => standing.ending = Some(ending),
            }
        }
        Ok(standing)
    }

    /// Closes a gate, and gives its kind if it was open.
    pub fn decide(&mut self, id: &str, decision: Decision) -> Option<GateKind> {
        let kind = self
            .open
            .remove(self.open.iter().position(|gate| gate.id == id)?)
            .kind;
        if kind.is_a_condition() {
            self.conditions_decided += 1;
            match decision.choice {
                Choice::Rejected => self.cancelled = Some(format!("the {kind} gate was rejected")),
                Choice::Answered => self.amend(
                    decision
                        .message
                        .as_deref()
                        .and_then(Amendment::from_answer)
                        .unwrap_or_default(),
                ),
                Choice::Approved => {}
            }
        }
        self.decided.insert(id.to_owned(), decision);
        Some(kind)
    }

    pub fn has_open(&self, kind: GateKind) -> bool {
        self.open.iter().any(|gate| gate.kind == kind)
    }

    /// The limits on tokens and cost, as they stand after top-ups.
    pub fn limits(&self, team: &Team) -> (Option<u64>, Option<f64>) {
        (
            self.max_tokens.or(team.limits.tokens),
            self.max_cost.or(team.limits.cost),
        )
    }

    pub fn add_risk(&mut self, text: &str) -> bool {
        let is_new = self.known_risks.insert(text.to_owned());
        self.risks.extend(is_new.then(|| text.to_owned()));
        is_new
    }

    fn amend(&mut self, amendment: Amendment) {
        self.max_tokens = amendment.tokens.or(self.max_tokens);
        self.max_cost = amendment.cost.or(self.max_cost);
        self.epoch += u32::from(amendment.retry_failed);
    }
}
