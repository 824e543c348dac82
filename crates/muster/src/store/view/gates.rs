//! The open gates in a run's view.

use serde::Serialize;

use super::RunView;
use crate::types::{Decision, Gate, GateChoice, GateKind, GateTerms};

/// An open gate, with the ways to decide it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct GateView {
    /// As in the report.
    #[serde(flatten)]
    pub gate: Gate,
    /// The usual one comes first. At most one needs a message.
    pub choices: Vec<GateChoice>,
}

/// How many of the open gates hold up tasks that are under way.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct GateCounts {
    pub on_calls: usize,
    pub on_budget: usize,
}

impl GateCounts {
    fn of(&mut self, kind: GateKind) -> Option<&mut usize> {
        match kind {
            GateKind::Tool | GateKind::UnknownOutcome | GateKind::Question => {
                Some(&mut self.on_calls)
            }
            GateKind::Budget => Some(&mut self.on_budget),
            _ => None,
        }
    }
}

impl RunView {
    /// Says why [`Engine::decide`](crate::Engine::decide) would refuse this decision at that gate.
    pub fn check_decision(&self, gate: &Gate, decision: &Decision) -> Result<(), String> {
        self.gate_terms().check(gate, decision)
    }

    fn gate_terms(&self) -> GateTerms {
        GateTerms {
            budget: self.budget,
            usage: self.usage,
            held: self.held,
            is_plan_fixed: !self.has_planner,
        }
    }

    pub(super) fn open_gate(&mut self, gate: Gate) {
        if self.status.has_ended() {
            return;
        }
        let kind = gate.kind;
        let choices = GateChoice::at(&gate, &self.gate_terms());
        self.gates.push_back(GateView { gate, choices });
        if let Some(count) = self.gate_counts.of(kind) {
            *count += 1;
            if *count == 1 {
                self.update_tasks_under_way();
            }
        }
    }

    /// With no decision, the gate was withdrawn.
    pub(super) fn close_gate(&mut self, id: &str, kind: GateKind, decision: Option<&Decision>) {
        if let Some(top_up) = decision.and_then(|decision| decision.top_up(kind)) {
            self.budget = self.budget.changed_by(top_up);
        }
        let gates = if self.status.has_ended() {
            &mut self.gates_at_the_end
        } else {
            &mut self.gates
        };
        let position = gates.iter().position(|open| open.gate.id == id);
        let Some(closed) = position.and_then(|position| gates.remove(position)) else {
            return;
        };
        let mut was_the_last = self.gates.is_empty();
        if let Some(count) = self.gate_counts.of(closed.gate.kind) {
            *count -= 1;
            was_the_last |= *count == 0;
        }
        if was_the_last {
            self.update_tasks_under_way();
        }
    }
}
