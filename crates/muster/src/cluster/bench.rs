//! The judge's runs on workers that share no folder: the conductor's orders, and a worker's bench.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use muster_journal::{Durability, JournalError};
use tokio::sync::{Mutex, OnceCell};

use super::declines::nobody_can;
use super::performer::SessionGuard;
use super::{Dispatcher, Order, Progress};
use crate::judge::{Judge, RemoteBench, Trial};
use crate::store::records::TrialOrder;
use crate::store::{Log, RunStore, WriteBatch};
use crate::types::{Evidence, Halt};

pub(super) struct FleetBench {
    dispatcher: Arc<dyn Dispatcher>,
    store: RunStore,
    term: u64,
    /// Changes wherever one machine would empty its bench. Each worker empties its own when it meets a new one.
    generation: AtomicU32,
}

impl FleetBench {
    pub fn new(dispatcher: Arc<dyn Dispatcher>, store: RunStore, term: u64) -> Self {
        Self {
            dispatcher,
            store,
            term,
            generation: fastrand::u32(..).into(),
        }
    }

    fn order_for(&self, (commit, branch): (&str, &str), trial: &Trial<'_>) -> TrialOrder {
        let commands = || trial.commands.iter();
        TrialOrder {
            commit: commit.to_owned(),
            branch: branch.to_owned(),
            purpose: trial.purpose.clone(),
            label: trial.label.to_owned(),
            agent: trial.agent.to_owned(),
            commands: trial.commands.to_vec(),
            time_left: commands()
                .filter_map(|own| Some((own.clone(), (trial.time_left)(own)?)))
                .collect(),
            tasks_behind: commands()
                .map(|own| (own.clone(), (trial.tasks_behind)(own)))
                .collect(),
            is_incremental: trial.is_incremental,
            is_aside: trial.is_aside,
            focus: trial.focus.cloned(),
            generation: self.generation.load(Relaxed),
        }
    }
}

#[async_trait::async_trait]
impl RemoteBench for FleetBench {
    async fn check(
        &self,
        commit: (&str, &str),
        files: &str,
        trial: &Trial<'_>,
        is_warm: bool,
    ) -> Result<Evidence, Halt> {
        if !is_warm {
            self.generation.fetch_add(1, Relaxed);
        }
        // The next conductor comes to the same id, and joins the trial or reads its result.
        let what = format!(
            "{files} {} {:?} {:?} {}",
            trial.purpose, trial.commands, trial.focus, trial.is_incremental
        );
        let id = format!("{:.24}", muster_tools::digest(what));
        let writes =
            WriteBatch::default().record(&Log::trial(&id), 0, &self.order_for(commit, trial));
        self.store
            .try_commit(writes.if_absent(), Durability::Disk)
            .await?;
        let order = Order {
            run: self.store.run().to_owned(),
            assignment: id,
            term: self.term,
            is_alone: false,
            is_a_trial: true,
        };
        loop {
            if let Some(evidence) = self
                .store
                .last(&Log::trial_result(&order.assignment))
                .await?
            {
                return Ok(evidence);
            }
            let progress = self.dispatcher.dispatch(&order).await;
            if progress.map_err(JournalError::Unavailable)? == Progress::Declined {
                return Err(nobody_can(&self.store).await);
            }
        }
    }
}

#[derive(Default)]
enum Contents {
    #[default]
    Unknown,
    /// The base, set up, and no check has run on it.
    Base,
    Generation(u32),
}

/// A site's bench, for one run.
#[derive(Default)]
pub(super) struct Bench {
    contents: Mutex<Contents>,
    has_been_tried: OnceCell<()>,
}

impl Bench {
    /// Fails where this worker cannot set the base up, or lacks a check's program.
    ///
    /// Once the base has passed, a `setup` that fails is the work's fault, as on one machine.
    pub async fn try_once(&self, judge: &Judge) -> Result<(), Halt> {
        let trying = async || {
            let mut contents = self.contents.lock().await;
            if judge.try_the_bench(judge.source.base(), "muster").await? {
                *contents = Contents::Base;
            }
            Ok(())
        };
        self.has_been_tried.get_or_try_init(trying).await.copied()
    }

    pub async fn perform(&self, judge: &Judge, id: &str) -> Result<(), Halt> {
        let mut contents = self.contents.lock().await;
        let (recorder, result) = (&judge.run.recorder, Log::trial_result(id));
        if recorder.store().last(&result).await?.is_some() {
            return Ok(());
        }
        let order = recorder.store().last(&Log::trial(id)).await?;
        let order = order.ok_or_else(|| Halt::failed("the journal has no such order"))?;
        let trial = Trial {
            agent: &order.agent,
            time_left: &|command| order.time_left.get(command).copied(),
            tasks_behind: &|command| order.tasks_behind.get(command).cloned().unwrap_or_default(),
            is_incremental: order.is_incremental,
            is_aside: order.is_aside,
            focus: order.focus.as_ref(),
            ..Trial::new(order.purpose.clone(), &order.label, &order.commands)
        };
        let _guard = SessionGuard {
            sessions: &judge.sessions,
            step: &order.purpose.inner("checks"),
        };
        // A trial that is cut leaves it unknown.
        let is_usable = match std::mem::take(&mut *contents) {
            Contents::Unknown => false,
            Contents::Base => true,
            Contents::Generation(generation) => generation == order.generation,
        };
        let is_warm = is_usable && trial.may_be_warm();
        let evidence = judge
            .check_commit(&order.commit, &order.branch, &trial, is_warm)
            .await?;
        if evidence.failed_setup.is_some() {
            // This fails too where the fault is the worker's, as when its registry is away.
            judge
                .try_the_bench(judge.source.base(), &order.branch)
                .await?;
            if order.commit == judge.source.base() {
                // It has mended, so the conductor asks again.
                return Ok(());
            }
        } else {
            *contents = Contents::Generation(order.generation);
        }
        // Of two workers that have both run it, the first counts.
        recorder.record(
            WriteBatch::default()
                .record(&result, 0, &evidence)
                .if_absent(),
        );
        Ok(())
    }
}
