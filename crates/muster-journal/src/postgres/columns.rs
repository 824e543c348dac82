//! A commit's writes, in the form that the function `muster.commit` takes.

use super::server::Parameter;
use crate::{JournalError, Result, Totals, Write};

/// Entries and events are arrays side by side, and each names its write by index.
#[derive(Default)]
pub(super) struct Columns<'a> {
    entry_writes: Vec<i32>,
    keys: Vec<&'a str>,
    seqs: Vec<i64>,
    bodies: Vec<&'a str>,
    event_writes: Vec<i32>,
    times: Vec<i64>,
    event_bodies: Vec<&'a str>,
    /// The writes that have `if_absent`.
    optional: Vec<i32>,
    counts: Vec<i64>,
    dollars: Vec<f64>,
    old_statuses: Option<&'a [&'a str]>,
    new_status: Option<&'a str>,
    most_tokens: Option<i64>,
    most_cost: Option<f64>,
}

impl<'a> Columns<'a> {
    pub fn of(writes: &'a [Write]) -> Result<Self> {
        let mut columns = Self::default();
        let mut sum = Totals::default();
        for (index, write) in (0..).zip(writes) {
            columns.add(index, write)?;
            sum += write.totals;
        }
        columns.counts = vec![
            sum.input_tokens,
            sum.output_tokens,
            sum.unpriced_calls,
            sum.held_tokens,
        ];
        columns.dollars = vec![sum.cost, sum.held_cost];
        let ceilings = writes.iter().map(|write| write.ceiling);
        columns.most_tokens = ceilings.clone().filter_map(|(tokens, _)| tokens).min();
        columns.most_cost = ceilings.filter_map(|(_, cost)| cost).reduce(f64::min);
        Ok(columns)
    }

    fn add(&mut self, index: i32, write: &'a Write) -> Result<()> {
        for entry in &write.entries {
            self.entry_writes.push(index);
            self.keys.push(&entry.key);
            self.seqs.push(entry.seq.into());
            self.bodies.push(&entry.body);
        }
        for event in &write.events {
            self.event_writes.push(index);
            self.times.push(event.time);
            self.event_bodies.push(&event.body);
        }
        if write.if_absent {
            self.optional.push(index);
        }
        // The server checks the first change of status, and each later one must follow from the one before.
        if let Some(change) = write.status {
            match self.new_status {
                None => self.old_statuses = Some(change.from),
                Some(status) if change.from.contains(&status) => {}
                Some(_) => return Err(JournalError::Conflict),
            }
            self.new_status = Some(change.to);
        }
        Ok(())
    }

    /// The function's arguments from the third on.
    pub fn parameters(&self) -> [Parameter<'_>; 14] {
        [
            &self.entry_writes,
            &self.keys,
            &self.seqs,
            &self.bodies,
            &self.event_writes,
            &self.times,
            &self.event_bodies,
            &self.optional,
            &self.counts,
            &self.dollars,
            &self.old_statuses,
            &self.new_status,
            &self.most_tokens,
            &self.most_cost,
        ]
    }
}
