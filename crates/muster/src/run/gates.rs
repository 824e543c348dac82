//! Opening gates and taking in decisions.
//!
//! Nothing waits at a gate. Work that meets an open one unwinds with a pause, and is replayed from the journal
//! once a decision arrives, so a gate holds no slot and outlives the process for free.

use std::collections::VecDeque;

use muster_journal::{Durability, Journal, JournalError};

use super::{Amendment, Change, Context, Control, Standing};
use crate::flows::Reason;
use crate::{Decision, EventKind, Gate, GateKind, Halt, RunStatus};

pub(crate) struct Gates {
    pub standing: Standing,
    /// Open gates that the engine's callback has yet to finish with.
    pub to_ask: VecDeque<Gate>,
    has_decider: bool,
}

impl Gates {
    pub fn new(standing: Standing, has_decider: bool) -> Self {
        let to_ask = standing
            .open
            .iter()
            .filter(|_| has_decider)
            .cloned()
            .collect();
        Self {
            standing,
            to_ask,
            has_decider,
        }
    }
}

/// Stores a decision. A second one for the same gate is a conflict.
pub(crate) async fn store_decision(
    journal: &dyn Journal,
    run: &str,
    gate: &Gate,
    decision: Decision,
) -> Result<(), JournalError> {
    let change = Change::default()
        .entry(
            format!("control/gate/{}", gate.id),
            1,
            &Control::Decided {
                id: gate.id.clone(),
                decision: decision.clone(),
            },
        )
        .event(EventKind::Gate {
            id: gate.id.clone(),
            kind: gate.kind,
            prompt: None,
            decision: Some(decision),
            withdrawn: false,
        });
    journal
        .commit(run, vec![change.into_write()], Durability::Disk)
        .await
        .map(drop)
}

impl Context {
    fn gate_id(key: &str, kind: GateKind) -> String {
        format!("{kind}-{:.10}", muster_tools::digest(key))
    }

    /// The decision at the gate named `key`, or a pause. The gate is opened the first time.
    pub fn gate(
        &self,
        key: &str,
        kind: GateKind,
        prompt: impl FnOnce() -> String,
    ) -> Result<Decision, Halt> {
        let id = Self::gate_id(key, kind);
        let is_open = {
            let standing = &self.gates.borrow().standing;
            if let Some(decision) = standing.decided.get(&id) {
                return Ok(decision.clone());
            }
            standing.open.iter().any(|gate| gate.id == id)
        };
        if !is_open {
            self.open(Gate {
                id,
                kind,
                prompt: prompt(),
            });
        }
        Err(Halt(Reason::Paused))
    }

    /// Pauses for the budget or a provider. All work that meets the same condition shares one gate.
    pub fn stall(&self, kind: GateKind, prompt: String) -> Halt {
        let (is_open, number) = {
            let standing = &self.gates.borrow().standing;
            (standing.has_open(kind), standing.conditions_decided)
        };
        if !is_open {
            self.open(Gate {
                id: Self::gate_id(&format!("{kind}/{number}"), kind),
                kind,
                prompt,
            });
        }
        Halt(Reason::Stalled)
    }

    fn open(&self, gate: Gate) {
        let event = EventKind::Gate {
            id: gate.id.clone(),
            kind: gate.kind,
            prompt: Some(gate.prompt.clone()),
            decision: None,
            withdrawn: false,
        };
        let change = Change::default().entry(
            format!("control/gate/{}", gate.id),
            0,
            &Control::Opened(gate.clone()),
        );
        if self.take_in(gate) {
            self.recorder.record(change.event(event).if_absent());
        }
    }

    /// Notes that a gate is open, and says whether that is news.
    fn take_in(&self, gate: Gate) -> bool {
        self.gates.send_if_modified(|gates| {
            let is_new = !gates.standing.decided.contains_key(&gate.id)
                && gates.standing.open.iter().all(|open| open.id != gate.id);
            if is_new {
                gates.to_ask.extend(gates.has_decider.then(|| gate.clone()));
                gates.standing.open.push(gate);
            }
            is_new
        })
    }

    pub fn has_open(&self, kind: GateKind) -> bool {
        self.gates.borrow().standing.has_open(kind)
    }

    pub fn has_approved(&self, kind: GateKind) -> bool {
        let (gates, prefix) = (self.gates.borrow(), format!("{kind}-"));
        gates
            .standing
            .decided
            .iter()
            .any(|(id, decision)| id.starts_with(&prefix) && decision.is_approval())
    }

    pub fn decisions(&self) -> usize {
        self.gates.borrow().standing.decided.len()
    }

    /// Returns once `holds` is true of the gates.
    pub async fn until(&self, holds: impl FnMut(&Gates) -> bool) {
        // The sender is part of `self`, so the channel cannot close.
        let _ = self.gates.subscribe().wait_for(holds).await;
    }

    /// Acts on an event that may have come from another process.
    pub fn absorb(&self, event: &EventKind) {
        match event {
            EventKind::Gate {
                id,
                decision: Some(decision),
                ..
            } => self.gates.send_modify(|gates| {
                if gates.standing.decide(id, decision.clone()) == Some(GateKind::Provider) {
                    self.health.reset();
                }
            }),
            EventKind::Gate {
                id,
                kind,
                prompt: Some(prompt),
                ..
            } => {
                self.take_in(Gate {
                    id: id.clone(),
                    kind: *kind,
                    prompt: prompt.clone(),
                });
            }
            EventKind::Risk { text } => {
                self.note_risk(text);
            }
            EventKind::Run {
                status: RunStatus::Cancelled,
                ..
            } => {
                self.gates
                    .send_modify(|gates| gates.standing.cancelled = Some("cancelled".to_owned()));
            }
            _ => {}
        }
    }

    /// Puts each gate to the engine's callback, one at a time, until the store fails.
    pub(super) async fn keep_asking(&self) -> JournalError {
        loop {
            self.until(|gates| !gates.to_ask.is_empty()).await;
            let next = self.gates.borrow().to_ask.front().cloned();
            if let Some(gate) = next
                && let Err(error) = self.ask(gate).await
            {
                return error;
            }
            self.gates
                .send_modify(|gates| drop(gates.to_ask.pop_front()));
        }
    }

    async fn ask(&self, gate: Gate) -> Result<(), JournalError> {
        let Some(decider) = &self.engine.decider else {
            return Ok(());
        };
        let decided = || self.until(|gates| gates.standing.decided.contains_key(&gate.id));
        self.recorder.flush().await;
        let decision = tokio::select! {
            biased;
            () = decided() => None,
            decision = async { decider(gate.clone()).await } => decision,
        };
        let is_sound = |decision: &Decision| {
            decision
                .check(gate.kind)
                .and_then(|()| Amendment::check_unit(&gate, decision, self.limits()))
                .is_ok()
        };
        let Some(decision) = decision.filter(is_sound) else {
            return Ok(());
        };
        match store_decision(&*self.engine.journal, &self.id, &gate, decision).await {
            // Whoever won, the decision comes back as an event.
            Ok(()) | Err(JournalError::Conflict) => decided().await,
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
