//! Refusing decisions that would not do what the person means.

use super::{Budget, Choice, Decision, Gate, GateKind, Held, Spend};

/// The subjects of a budget gate.
pub(crate) const TOKENS: &str = "tokens";
pub(crate) const DOLLARS: &str = "dollars";

/// How a run stands, as far as decisions depend on it.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct GateTerms {
    pub budget: Budget,
    pub usage: Spend,
    pub held: Held,
    /// The plan at the gate was given to the run, so no agent can rewrite it.
    pub is_plan_fixed: bool,
}

impl GateTerms {
    pub fn check(&self, gate: &Gate, decision: &Decision) -> Result<(), String> {
        decision.check(gate.kind)?;
        if decision.is_always(gate.kind) && gate.subject.is_none() {
            return Err("this gate is approved or rejected".to_owned());
        }
        let asks_for_changes = decision.choice == Choice::Rejected && decision.message.is_some();
        if gate.kind == GateKind::Plan && self.is_plan_fixed && asks_for_changes {
            return Err("these tasks were given to the run, so no agent can rewrite them. Approve with your \
                message, which each agent then reads, or reject without one to cancel the run"
                .to_owned());
        }
        match decision.top_up(gate.kind) {
            Some(totals) => {
                self.check_unit(gate, totals)?;
                self.check_totals(totals)
            }
            None => Ok(()),
        }
    }

    /// Refuses new totals that leave the limit which the budget gate is about as it is.
    pub fn check_unit(&self, gate: &Gate, totals: Budget) -> Result<(), String> {
        match self.short_unit(gate) {
            Some(TOKENS) if totals.tokens.is_none() && totals.cost.is_some() => {
                Err("this run is limited in tokens, so give a number of tokens".to_owned())
            }
            Some(DOLLARS) if totals.cost.is_none() && totals.tokens.is_some() => {
                Err("this run is limited in dollars, so give an amount such as '$5'".to_owned())
            }
            _ => Ok(()),
        }
    }

    /// People take a top-up for an addition, and a total below what is spent would only pause again.
    pub fn check_totals(&self, totals: Budget) -> Result<(), String> {
        let usage = self.usage;
        let tokens = usage
            .input_tokens
            .saturating_add(usage.output_tokens)
            .saturating_add(self.held.tokens);
        let dollars = usage.cost_usd.unwrap_or_default() + self.held.cost_usd;
        let spent = if totals.tokens.is_some_and(|total| total < tokens) {
            format!("{tokens} tokens are")
        } else if totals.cost.is_some_and(|total| total < dollars) {
            format!("${dollars:.4} is")
        } else {
            return Ok(());
        };
        Err(format!(
            "{spent} spent already; give the new total for the whole run, and not what to add"
        ))
    }

    /// `None` where either unit may be the short one.
    pub fn short_unit<'a>(&self, gate: &'a Gate) -> Option<&'a str> {
        match (self.budget.tokens, self.budget.cost) {
            (Some(_), None) => Some(TOKENS),
            (None, Some(_)) => Some(DOLLARS),
            _ => gate.subject.as_deref(),
        }
    }
}
