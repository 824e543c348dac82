//! Takes a run from wherever it stands to its end, a pause or an interruption.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use muster_journal::JournalError;
use tokio::sync::Notify;

use super::LiveRun;
use crate::flows::{self, Steps};
use crate::graph::Execute;
use crate::store::records::Ending;
use crate::store::{ControlState, Transition, WriteBatch, status_of};
use crate::types::{Error, Event, EventKind, Halt, Reason, RunStatus};

/// What keeps a second driver away from a run.
pub(crate) trait Lease: Send + 'static {
    fn release(&mut self);
    /// Takes the run again after a release, unless another process has it.
    fn renew(&mut self) -> impl Future<Output = Result<bool, JournalError>> + Send;
}

/// Where a flow stopped.
struct Stop {
    status: RunStatus,
    ending: Option<Ending>,
    /// How many decisions it had to go on.
    decisions_seen: usize,
}

pub(crate) struct Driver {
    pub(super) run: Arc<LiveRun>,
    pub(super) interrupt: Arc<Notify>,
    steps: Steps,
}

impl Driver {
    pub fn new(run: LiveRun, executor: Arc<dyn Execute>) -> Self {
        Self {
            steps: run.steps(executor),
            run: Arc::new(run),
            interrupt: Arc::default(),
        }
    }

    /// `start` moves the run to `running`.
    pub async fn drive(self, lease: impl Lease, start: Transition) -> Result<RunStatus, Error> {
        let run = &self.run;
        let driven = self.own(lease, run.opening(start)).await;
        run.end_commands(false).await;
        run.agent_loop.tooling.toolbox.end_servers().await;
        run.context.recorder.close();
        if let Err(error) = driven {
            let error = run.engine.0.store_error(error);
            return Err(Error::Store(format!(
                "{error}. Run {} stopped, and all that it had stored is kept",
                run.id()
            )));
        }
        let status = status_of(&run.engine.0.find(run.id()).await?);
        if status == RunStatus::Cancelled {
            run.engine.warn_of_cut_calls(run.id()).await?;
        }
        Ok(status)
    }

    async fn own(
        &self,
        mut lease: impl Lease,
        mut opening: WriteBatch,
    ) -> Result<(), JournalError> {
        let run = &self.run;
        let absorb = |event: &EventKind| run.absorb(event);
        while self.commit_status(opening).await? {
            tracing::info!(run = run.id(), "running");
            let stop = tokio::select! {
                biased;
                stop = self.work() => stop?,
                error = run.context.gates.keep_asking() => return Err(error),
                error = run.context.recorder.keep_writing(&absorb) => return Err(error),
            };
            tracing::info!(run = run.id(), status = %stop.status, "stopped");
            let mut closing = WriteBatch::default();
            if let Some(ending) = stop.ending {
                closing = closing.ending(run.context.epoch, ending);
            }
            let is_stored = self
                .commit_status(closing.status(Transition::Stop(stop.status)))
                .await?;
            lease.release();
            let is_paused = is_stored && stop.status == RunStatus::Paused;
            if !is_paused || !self.must_take_over(&mut lease, stop.decisions_seen).await? {
                break;
            }
            opening = WriteBatch::default().status(Transition::Unpause);
        }
        Ok(())
    }

    /// Whoever decided a gate while this process was leaving saw a live owner, and left the run to it.
    async fn must_take_over(
        &self,
        lease: &mut impl Lease,
        decisions_seen: usize,
    ) -> Result<bool, JournalError> {
        let recorder = &self.run.context.recorder;
        let decisions = ControlState::read(recorder.store()).await?.decided.len();
        if decisions == decisions_seen || !lease.renew().await? {
            return Ok(false);
        }
        // Another owner may have come and gone, and then this process's picture of the run is stale.
        let news = recorder.store().events(recorder.published(), u32::MAX);
        let is_a_status = |event: &Event| matches!(event.kind, EventKind::Run { .. });
        Ok(!news.await?.iter().any(is_a_status))
    }

    /// Gives false where the run was cancelled from outside, which no status may replace.
    async fn commit_status(&self, writes: WriteBatch) -> Result<bool, JournalError> {
        let recorder = &self.run.context.recorder;
        let absorb = |event: &EventKind| self.run.absorb(event);
        recorder.record(writes);
        match recorder.commit(&absorb).await {
            Ok(()) => Ok(true),
            Err(JournalError::Conflict) => recorder.catch_up(&absorb).await.map(|()| false),
            Err(error) => Err(error),
        }
    }

    async fn work(&self) -> Result<Stop, JournalError> {
        let run = &self.run;
        let mut decisions_seen = 0;
        let (status, ending) = tokio::select! {
            biased;
            why = run.context.gates.cancellation() => (RunStatus::Cancelled, Some(Ending::with_error(why))),
            () = self.interrupt.notified() => (RunStatus::Interrupted, None),
            result = self.replay_until_settled(&mut decisions_seen) => status_after(result)?,
        };
        run.end_commands(false).await;
        run.changes.end_period().await?;
        if status.has_ended() {
            run.judge.remove_worktrees().await;
            run.end_commands(true).await;
        }
        run.context.recorder.flush().await;
        Ok(Stop {
            status,
            ending,
            decisions_seen,
        })
    }

    /// Runs the flow from its first line again for as long as its pauses meet decisions.
    async fn replay_until_settled(&self, decisions_seen: &mut usize) -> Result<Ending, Halt> {
        let run = &self.run;
        loop {
            *decisions_seen = run.context.gates.decisions();
            let flow = Box::pin(flows::run(&run.flow, &run.engine.0.flows, &self.steps));
            let result = AssertUnwindSafe(flow)
                .catch_unwind()
                .await
                .unwrap_or_else(|_| Err(Halt::failed("the flow panicked")));
            match result {
                Ok(ending) => return run.judge.workdirs.main.require_intact().map(|()| ending),
                Err(halt) if !halt.is_pause() => return Err(halt),
                Err(pause) => {
                    // The next pass reads the journal.
                    run.context.recorder.flush().await;
                    run.changes.end_period().await?;
                    if !run.context.gates.decider_gives_more(*decisions_seen).await {
                        return Err(pause);
                    }
                }
            }
        }
    }
}

fn status_after(result: Result<Ending, Halt>) -> Result<(RunStatus, Option<Ending>), JournalError> {
    Ok(match result.map_err(|halt| halt.0) {
        Ok(ending) if ending.error.is_none() => (RunStatus::Done, Some(ending)),
        Ok(ending) => (RunStatus::Failed, Some(ending)),
        Err(Reason::Paused(_) | Reason::Deferred(_)) => (RunStatus::Paused, None),
        Err(Reason::Failed { message, .. }) => {
            (RunStatus::Failed, Some(Ending::with_error(message)))
        }
        Err(Reason::CannotStart(why)) => {
            let ending = Ending {
                could_not_start: true,
                ..Ending::with_error(why)
            };
            (RunStatus::Failed, Some(ending))
        }
        Err(Reason::Cancelled(why)) => (RunStatus::Cancelled, Some(Ending::with_error(why))),
        Err(Reason::Store(error)) => return Err(error),
    })
}
