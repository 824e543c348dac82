//! The budget. A call's worst case is reserved before it is sent, and exchanged for its real cost on the reply.
//!
//! A reservation is stored, and only a reply or a sure refusal takes it back. So a call that is lost to a crash,
//! a timeout or a broken stream stays charged without any code for those cases.

use muster_journal::{Durability, JournalError, Totals, Write};
use muster_model::{Price, Usage};
use tokio::sync::watch;

use super::{Change, Context};
use crate::cluster::Progress;
use crate::flows::Reason;
use crate::{GateKind, Halt};

const LOWEST_CAP: u64 = 1024;
/// The store adds dollars up in another order than the engine does.
const ROUNDING: f64 = 1e-9;

#[derive(Debug, Clone, Copy)]
struct Ledger {
    totals: Totals,
    in_flight: usize,
}

pub(crate) struct Budget(watch::Sender<Ledger>);

impl Budget {
    pub fn new(totals: Totals) -> Self {
        Self(watch::Sender::new(Ledger {
            totals,
            in_flight: 0,
        }))
    }
}

/// The most that a call can take.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Demand {
    pub input: u64,
    pub cap: u64,
    pub price: Option<Price>,
}

impl Demand {
    fn held(&self) -> Totals {
        let held_cost = self
            .price
            .map_or(0.0, |price| price.worst_case(self.input, self.cap));
        Totals {
            held_tokens: signed(self.input + self.cap),
            held_cost,
            ..Totals::default()
        }
    }

    /// The largest cap, up to its own, with which it stays inside both limits.
    fn affordable_cap(
        &self,
        totals: &Totals,
        (max_tokens, max_cost): (Option<u64>, Option<f64>),
    ) -> u64 {
        let by_tokens = max_tokens.map(|most| {
            most.saturating_sub(charged_tokens(totals))
                .saturating_sub(self.input)
        });
        let by_cost = max_cost.map(|most| {
            let Some(price) = self.price else { return 0 };
            let for_input = price.worst_case(self.input, 0);
            let (left, each) = (
                most - totals.cost - totals.held_cost - for_input,
                price.worst_case(self.input, 1) - for_input,
            );
            match (left >= 0.0, each > 0.0) {
                (true, true) => (left / each) as u64,
                (true, false) => u64::MAX,
                (false, _) => 0,
            }
        });
        [by_tokens, by_cost]
            .into_iter()
            .flatten()
            .fold(self.cap, u64::min)
    }
}

fn signed(count: u64) -> i64 {
    count.min(u64::from(u32::MAX) << 8).cast_signed()
}

fn charged_tokens(totals: &Totals) -> u64 {
    (totals.input_tokens + totals.output_tokens + totals.held_tokens).unsigned_abs()
}

/// Room in the budget for one call. Dropped without being settled, it stays charged.
pub(crate) struct Reservation<'a> {
    budget: &'a Budget,
    held: Totals,
    price: Option<Price>,
    /// The output cap that the call must be sent with.
    pub cap: u64,
}

impl Reservation<'_> {
    /// Gives the change to the run's totals, to be stored with the reply. `None` is a call that cost nothing.
    pub fn settle(self, usage: Option<&Usage>) -> Totals {
        let mut change = Totals {
            held_tokens: -self.held.held_tokens,
            held_cost: -self.held.held_cost,
            ..Totals::default()
        };
        if let Some(usage) = usage {
            (change.input_tokens, change.output_tokens) =
                (signed(usage.input), signed(usage.output));
            change.cost = self.price.map_or(0.0, |price| price.cost(usage));
            change.unpriced_calls = self.price.is_none().into();
        }
        self.budget.0.send_modify(|ledger| ledger.totals += change);
        change
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.budget.0.send_modify(|ledger| ledger.in_flight -= 1);
    }
}

impl Context {
    pub fn limits(&self) -> (Option<u64>, Option<f64>) {
        self.gates.borrow().standing.limits(&self.team)
    }

    pub fn has_budget(&self) -> bool {
        self.limits() != (None, None)
    }

    /// Waits for room. Only with no call in flight is the cap lowered, or the run paused.
    pub async fn reserve(&self, demand: Demand, is_alone: bool) -> Result<Reservation<'_>, Halt> {
        let demand = if self.seat.is_worker() && self.has_budget() {
            self.hold_in_the_store(demand, is_alone).await?
        } else {
            self.hold_here(demand).await?
        };
        let held = self.held_for(&demand);
        self.budget.0.send_modify(|ledger| {
            ledger.totals += held;
            ledger.in_flight += 1;
        });
        Ok(Reservation {
            budget: &self.budget,
            held,
            price: demand.price,
            cap: demand.cap,
        })
    }

    fn held_for(&self, demand: &Demand) -> Totals {
        if self.has_budget() {
            demand.held()
        } else {
            Totals::default()
        }
    }

    fn fitted(&self, demand: Demand, totals: &Totals) -> Result<Demand, Halt> {
        match demand.affordable_cap(totals, self.limits()) {
            cap if cap < demand.cap.min(LOWEST_CAP) => {
                Err(self.stall(GateKind::Budget, self.shortfall(totals, demand)))
            }
            cap => Ok(Demand { cap, ..demand }),
        }
    }

    async fn hold_here(&self, demand: Demand) -> Result<Demand, Halt> {
        let has_room = |ledger: &Ledger| {
            ledger.in_flight == 0
                || demand.affordable_cap(&ledger.totals, self.limits()) == demand.cap
        };
        // The sender is part of `self`, so the channel cannot close.
        let _ = self.budget.0.subscribe().wait_for(has_room).await;
        let totals = self.budget.0.borrow().totals;
        let demand = self.fitted(demand, &totals)?;
        self.recorder
            .record(Change::default().totals(self.held_for(&demand)));
        Ok(demand)
    }

    /// The store refuses a reservation that would pass the limit. Only the conductor knows what is in flight.
    async fn hold_in_the_store(&self, demand: Demand, is_alone: bool) -> Result<Demand, Halt> {
        let (journal, (max_tokens, max_cost)) = (&self.engine.journal, self.limits());
        self.recorder.flush().await;
        loop {
            let totals = journal
                .runs(&self.id, None, 1)
                .await?
                .pop()
                .unwrap_or_default()
                .totals;
            if !is_alone && demand.affordable_cap(&totals, self.limits()) < demand.cap {
                return Err(Halt(Reason::HandedBack(Progress::Crowded)));
            }
            let fitted = self.fitted(demand, &totals)?;
            let ceiling = (
                max_tokens.and_then(|most| most.try_into().ok()),
                max_cost.map(|most| most + ROUNDING),
            );
            match journal
                .commit(
                    &self.id,
                    vec![Write {
                        totals: fitted.held(),
                        ceiling,
                        ..Write::default()
                    }],
                    Durability::Process,
                )
                .await
            {
                Err(JournalError::Conflict) => {}
                committed => return Ok(committed.map(|_| fitted)?),
            }
        }
    }

    fn shortfall(&self, totals: &Totals, demand: Demand) -> String {
        let needed = Demand {
            cap: demand.cap.min(LOWEST_CAP),
            ..demand
        }
        .held();
        let (max_tokens, max_cost) = self.limits();
        let tokens = max_tokens.map(|most| {
            format!(
                "{} of {most} tokens are spent, and the next call may take {}.",
                charged_tokens(totals),
                needed.held_tokens
            )
        });
        let cost = max_cost.map(|most| match demand.price {
            Some(_) => format!(
                "${:.4} of ${most} is spent, and the next call may take ${:.4}.",
                totals.cost + totals.held_cost,
                needed.held_cost
            ),
            None => "There is a cost limit, and the model has no price.".to_owned(),
        });
        let lost = (totals.held_tokens > 0).then(|| {
            format!(
                "That counts {} tokens for calls whose answers were lost.",
                totals.held_tokens
            )
        });
        [
            Some("No further call fits the budget.".to_owned()),
            tokens,
            cost,
            lost,
        ]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" ")
    }
}
