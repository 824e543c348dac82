//! The one way into the journal for a run's owner.
//!
//! Changes are queued in order and committed in groups, so what is stored is always a prefix of what happened.
//! An event reaches listeners only once it is stored. When a commit fails, [`Recorder::keep_writing`] returns and
//! the driver drops the flow: nothing that waits for the journal ever goes on without it.

use std::collections::HashSet;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use muster_journal::{
    Durability, Entry, EventRow, Journal, JournalError, RunRow, StatusChange, Totals, Write,
};
use muster_tools::lock;
use serde::Serialize;
use tokio::sync::{Notify, oneshot, watch};

use crate::engine::Hook;
use crate::types::time::{now_millis, time_of};
use crate::{Event, EventKind, RunStatus};

/// How soon the owner sees a decision or a cancellation that another process stored.
const POLL: Duration = Duration::from_millis(100);

/// Entries and events that are stored together or not at all.
#[derive(Default)]
#[must_use]
pub(crate) struct Change {
    write: Write,
    events: Vec<(i64, EventKind)>,
}

/// Only a map with keys that are not text fails to be written, and no stored type has one.
fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

impl Change {
    pub fn entry(mut self, key: impl Into<String>, seq: u32, body: &impl Serialize) -> Self {
        self.write.entries.push(Entry {
            number: 0,
            key: key.into(),
            seq,
            body: json(body),
        });
        self
    }

    pub fn event(mut self, kind: EventKind) -> Self {
        let time = now_millis();
        self.write.events.push(EventRow {
            seq: 0,
            time,
            body: json(&kind),
        });
        self.events.push((time, kind));
        self
    }

    pub fn totals(mut self, totals: Totals) -> Self {
        self.write.totals += totals;
        self
    }

    pub fn status(mut self, from: &'static [&'static str], status: RunStatus) -> Self {
        self.write.status = Some(StatusChange {
            from,
            to: status.stored_name(),
        });
        self.event(EventKind::Run {
            status,
            models: Vec::new(),
            max_tokens: None,
            max_cost: None,
            held: Default::default(),
        })
    }

    /// Moves a run to `running`, and says what it runs on.
    pub fn start(
        mut self,
        from: &'static [&'static str],
        models: Vec<String>,
        (max_tokens, max_cost): (Option<u64>, Option<f64>),
    ) -> Self {
        let status = RunStatus::Running;
        self.write.status = Some(StatusChange {
            from,
            to: status.stored_name(),
        });
        self.event(EventKind::Run {
            status,
            models,
            max_tokens,
            max_cost,
            held: Default::default(),
        })
    }

    /// For one entry that several workers may come to at once.
    pub fn if_absent(mut self) -> Self {
        self.write.if_absent = true;
        self
    }

    pub fn into_write(self) -> Write {
        self.write
    }
}

#[derive(Default)]
struct Queue {
    writes: Vec<Write>,
    events: Vec<(i64, EventKind)>,
    durability: Durability,
    waiting: Vec<oneshot::Sender<()>>,
    /// Whether what others have stored must be read in any case.
    must_catch_up: bool,
}

/// Stays subscribed for as long as it returns true.
type Listener = Box<dyn FnMut(&Event) -> bool + Send>;

pub(crate) struct Recorder {
    run: String,
    journal: Arc<dyn Journal>,
    queue: Mutex<Queue>,
    queued: Notify,
    published: AtomicU64,
    hooks: Vec<Hook>,
    listeners: Mutex<Vec<Listener>>,
    /// On a worker: the logs that another worker has taken over. Losing one must not stop the rest.
    pub lost: Option<watch::Sender<HashSet<String>>>,
}

impl Recorder {
    pub fn new(journal: Arc<dyn Journal>, row: &RunRow, hooks: &[Hook], is_worker: bool) -> Self {
        let (run, published) = (row.id.clone(), row.last_event.into());
        Self {
            run,
            journal,
            queue: Mutex::default(),
            queued: Notify::new(),
            published,
            // Every worker sees every event, so only the conductor reports them.
            hooks: if is_worker {
                Vec::new()
            } else {
                hooks.to_vec()
            },
            listeners: Mutex::default(),
            lost: is_worker.then(watch::Sender::default),
        }
    }

    pub fn record(&self, change: Change) {
        self.enqueue(change, Durability::Process);
    }

    /// Records a change that must survive a power cut once [`Self::flush`] has returned.
    pub fn record_synced(&self, change: Change) {
        self.enqueue(change, Durability::Disk);
    }

    fn enqueue(&self, Change { write, events }: Change, durability: Durability) {
        if write.entries.is_empty() && events.is_empty() && write.totals == Totals::default() {
            return;
        }
        let mut queue = lock(&self.queue);
        // It may be left out, and then the count of events proves nothing.
        queue.must_catch_up |= write.if_absent;
        queue.writes.push(write);
        queue.events.extend(events);
        queue.durability = queue.durability.max(durability);
        self.queued.notify_one();
    }

    /// Returns when all that was recorded before it is committed.
    pub async fn flush(&self) {
        let (done, committed) = oneshot::channel();
        lock(&self.queue).waiting.push(done);
        self.queued.notify_one();
        if committed.await.is_err() {
            std::future::pending::<()>().await;
        }
    }

    /// Also takes in all that other processes have stored so far.
    pub async fn sync(&self) {
        lock(&self.queue).must_catch_up = true;
        self.flush().await;
    }

    /// The number of the newest event that this process knows of.
    pub fn published(&self) -> u64 {
        self.published.load(Relaxed)
    }

    pub fn listen(&self, listener: impl FnMut(&Event) -> bool + Send + 'static) {
        lock(&self.listeners).push(Box::new(listener));
    }

    /// Shows listeners an event that is never stored.
    pub fn show(&self, kind: impl FnOnce() -> EventKind) {
        if !self.hooks.is_empty() || !lock(&self.listeners).is_empty() {
            let seq = self.published();
            self.publish(&Event {
                run: self.run.clone(),
                seq,
                time: SystemTime::now(),
                kind: kind(),
            });
        }
    }

    fn publish(&self, event: &Event) {
        self.published.store(event.seq, Relaxed);
        self.hooks.iter().for_each(|hook| hook(event));
        lock(&self.listeners).retain_mut(|listener| listener(event));
    }

    /// Commits until a commit fails. `absorb` is shown the events that other processes may have stored.
    pub async fn keep_writing(&self, absorb: &(dyn Fn(&EventKind) + Sync)) -> JournalError {
        loop {
            let step = match tokio::time::timeout(POLL, self.queued.notified()).await {
                Ok(()) => self.commit(absorb).await,
                Err(_) => self.catch_up(absorb).await,
            };
            if let Err(error) = step {
                return error;
            }
        }
    }

    pub async fn commit(&self, absorb: &(dyn Fn(&EventKind) + Sync)) -> Result<(), JournalError> {
        let Queue {
            writes,
            events,
            durability,
            waiting,
            must_catch_up,
        } = std::mem::take(&mut *lock(&self.queue));
        let published = self.published();
        let newest = match &self.lost {
            _ if writes.is_empty() => Some(published),
            Some(lost) => self.commit_what_is_ours(writes, lost).await?,
            None => Some(self.journal.commit(&self.run, writes, durability).await?),
        };
        if must_catch_up || newest != Some(published + events.len() as u64) {
            self.catch_up(absorb).await?;
        } else {
            for (seq, (time, kind)) in (published + 1..).zip(events) {
                self.publish(&Event {
                    run: self.run.clone(),
                    seq,
                    time: time_of(time),
                    kind,
                });
            }
        }
        waiting
            .into_iter()
            .for_each(|waiter| waiter.send(()).unwrap_or_default());
        Ok(())
    }

    /// Gives the newest event's number only where all was stored. A loss is known before any waiter goes on.
    async fn commit_what_is_ours(
        &self,
        writes: Vec<Write>,
        lost: &watch::Sender<HashSet<String>>,
    ) -> Result<Option<u64>, JournalError> {
        let is_lost = |write: &Write| {
            write
                .entries
                .iter()
                .any(|entry| lost.borrow().contains(&entry.key))
        };
        if !writes.iter().any(is_lost) {
            match self
                .journal
                .commit(&self.run, writes.clone(), Durability::Disk)
                .await
            {
                Err(JournalError::Conflict) => {}
                committed => return committed.map(Some),
            }
        }
        for write in writes.into_iter().filter(|write| !is_lost(write)) {
            let keys: Vec<String> = write
                .entries
                .iter()
                .map(|entry| entry.key.clone())
                .collect();
            match self
                .journal
                .commit(&self.run, vec![write], Durability::Disk)
                .await
            {
                Err(JournalError::Conflict) => lost.send_modify(|lost| lost.extend(keys)),
                committed => committed.map(drop)?,
            }
        }
        Ok(None)
    }

    pub async fn catch_up(&self, absorb: &(dyn Fn(&EventKind) + Sync)) -> Result<(), JournalError> {
        for row in self
            .journal
            .events(&self.run, self.published(), u32::MAX)
            .await?
        {
            let event = Event::from_row(&self.run, &row)?;
            absorb(&event.kind);
            self.publish(&event);
        }
        Ok(())
    }

    /// Ends every subscription.
    pub fn close(&self) {
        lock(&self.listeners).clear();
    }
}
