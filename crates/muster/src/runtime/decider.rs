//! A program's callback for gates, kept from answering the same dead end for ever.

use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use muster_tools::lock;

use crate::types::{Decision, EventKind, Gate, GateKind};

/// How often the same decision at a budget or provider gate may fail to get one reply.
const MOST_FRUITLESS: usize = 3;

pub(crate) type GateCallback =
    Arc<dyn Fn(Gate) -> BoxFuture<'static, Option<Decision>> + Send + Sync>;

pub(crate) struct Decider {
    callback: GateCallback,
    /// Its decisions at budget and provider gates since a model last replied.
    fruitless: Mutex<Vec<(GateKind, Decision)>>,
}

impl Decider {
    pub fn new(callback: GateCallback) -> Self {
        Self {
            callback,
            fruitless: Mutex::default(),
        }
    }

    pub fn observe(&self, event: &EventKind) {
        if matches!(event, EventKind::LlmCall { error: None, .. }) {
            lock(&self.fruitless).clear();
        }
    }

    /// `None` leaves the gate open.
    pub async fn decide(&self, gate: &Gate) -> Option<Decision> {
        if self.is_stuck_at(gate.kind) {
            return None;
        }
        let decision = (self.callback)(gate.clone()).await?;
        if gate.kind.is_a_condition() {
            lock(&self.fruitless).push((gate.kind, decision.clone()));
        }
        Some(decision)
    }

    fn is_stuck_at(&self, kind: GateKind) -> bool {
        let fruitless = lock(&self.fruitless);
        let Some((_, last)) = fruitless.iter().rfind(|(decided, _)| *decided == kind) else {
            return false;
        };
        let is_the_same = |(decided, decision): &&(GateKind, Decision)| {
            *decided == kind && decision.top_up(kind) == last.top_up(kind)
        };
        fruitless.iter().filter(is_the_same).count() >= MOST_FRUITLESS
    }
}
