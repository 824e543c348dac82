//! Handing assignments to workers.

use std::sync::Arc;
use std::time::Duration;

use muster_journal::JournalError;
use tokio::sync::RwLock;

use super::declines::nobody_can;
use super::{Dispatcher, Order, Progress};
use crate::agent::Ask;
use crate::engine::{Lease, LiveRun};
use crate::graph::{Assignment, Execute, Executed, LocalExecutor};
use crate::runtime::{Models, RunContext};
use crate::store::records::{AssignmentRecord, ConversationRecord, WorktreePurpose};
use crate::store::{Log, WriteBatch};
use crate::types::{Halt, Pause};
use crate::workspace::Workdir;

/// More than any window holds for each of its tokens.
const MOST_BYTES_PER_TOKEN: usize = 4;
const FOLDER_POLL: Duration = Duration::from_secs(5);

/// Temporal's workflow keeps a second conductor out, so there is nothing to hold here.
pub(super) struct WorkflowLease;

impl Lease for WorkflowLease {
    fn release(&mut self) {}

    async fn renew(&mut self) -> Result<bool, JournalError> {
        Ok(true)
    }
}

pub(super) struct RemoteExecutor {
    dispatcher: Arc<dyn Dispatcher>,
    term: u64,
    /// Shared by the conversations at work, and held alone by one that needs all that is left.
    budget_lock: RwLock<()>,
    /// Reads what a worker has stored.
    replayer: LocalExecutor,
    run: Arc<RunContext>,
    models: Arc<Models>,
}

#[async_trait::async_trait]
impl Execute for RemoteExecutor {
    async fn execute(&self, assignment: Assignment<'_>) -> Result<Executed, Halt> {
        if !self.is_stored(&assignment).await? {
            let id = self.store(&assignment).await;
            tokio::select! {
                biased;
                finished = self.dispatch_until_finished(id) => finished?,
                halt = deletion_of(assignment.ask.workdir) => return Err(halt),
            }
        }
        if let Some(packs) = &self.replayer.judge.source.packs {
            packs.fetch().await?;
        }
        self.replayer.execute(assignment).await
    }
}

/// A worker that lacks the folder keeps trying, since the fault may be its own mount's.
async fn deletion_of(workdir: &Workdir) -> Halt {
    loop {
        tokio::time::sleep(FOLDER_POLL).await;
        if let Err(halt) = workdir.require_intact() {
            return halt;
        }
    }
}

impl RemoteExecutor {
    pub fn new(run: &LiveRun, dispatcher: Arc<dyn Dispatcher>, term: u64) -> Self {
        Self {
            dispatcher,
            term,
            budget_lock: RwLock::default(),
            replayer: run.executor(Arc::new(run.agent_loop.clone())),
            run: run.context.clone(),
            models: run.agent_loop.providers.models.clone(),
        }
    }

    async fn is_stored(&self, assignment: &Assignment<'_>) -> Result<bool, Halt> {
        if !assignment.checks.is_empty() {
            return Ok(false);
        }
        let (store, Ask { key, workdir, .. }) = (self.run.recorder.store(), &assignment.ask);
        if let Some(WorktreePurpose::Work(_)) = workdir.order.as_ref().map(|order| &order.purpose) {
            return Ok(store.last(&Log::handed_in(key)).await?.is_some());
        }
        let last = store.last(&Log::conversation(key)).await?;
        Ok(matches!(last, Some(ConversationRecord::Ended(_))))
    }

    /// Gives the id under which a worker finds it.
    async fn store(&self, assignment: &Assignment<'_>) -> String {
        let ask = &assignment.ask;
        let id = format!("{:.24}", muster_tools::digest(ask.key.as_str()));
        let record = AssignmentRecord {
            key: ask.key.clone(),
            task: ask.task.to_owned(),
            agent: (!self.run.team.is_coordinator(ask.agent)).then(|| ask.agent.name.clone()),
            is_a_review: ask.agent.is_the_judges,
            // One large output can feed many tasks, and no model reads more than its window of it.
            prompt: ask.prompt.clone().clipped(self.window_bytes(ask)),
            form: ask.form.clone(),
            folder: ask.workdir.root().to_owned(),
            writable: ask.workdir.writable.clone(),
            slot: ask
                .workdir
                .isolation
                .as_ref()
                .map(|isolation| isolation.slot),
            worktree: ask.workdir.order.as_deref().cloned(),
            timeout: assignment.timeout,
            checks: assignment.checks.to_vec(),
            may_block: ask.may_block,
            is_retry: ask.is_retry,
            known_posts: ask.known_posts.clone(),
        };
        self.run.recorder.record(
            WriteBatch::default()
                .record(&Log::assignment(&id), 0, &record)
                .if_absent(),
        );
        self.run.recorder.flush().await;
        id
    }

    fn window_bytes(&self, ask: &Ask<'_>) -> usize {
        (self.models.smallest_window(ask.agent, ask.is_retry) as usize)
            .saturating_mul(MOST_BYTES_PER_TOKEN)
    }

    async fn dispatch_until_finished(&self, id: String) -> Result<(), Halt> {
        let run = self.run.recorder.store().run().to_owned();
        let mut order = Order {
            run,
            assignment: id,
            term: self.term,
            is_alone: false,
            is_a_trial: false,
        };
        let mut was_crowded = false;
        loop {
            let progress = self.dispatch(&order).await?;
            self.run.recorder.sync().await;
            let pause = match progress {
                Progress::Finished => return Ok(()),
                Progress::Unfinished => continue,
                Progress::Declined => return Err(nobody_can(self.run.recorder.store()).await),
                Progress::Crowded => {
                    // Those at work may well spend less than they hold, so it first only waits for them.
                    order.is_alone = std::mem::replace(&mut was_crowded, true);
                    drop(self.budget_lock.write().await);
                    continue;
                }
                Progress::Waiting {
                    gates,
                    stalls_agent,
                } => Pause {
                    gates,
                    stalls_agent,
                },
                Progress::Stopped => Pause {
                    gates: self.run.gates.open_ids(),
                    stalls_agent: false,
                },
            };
            // One of its gates may have been decided since.
            if !pause.gates.is_empty()
                && pause.gates.iter().all(|gate| self.run.gates.is_open(gate))
            {
                return Err(Halt::paused(pause));
            }
        }
    }

    async fn dispatch(&self, order: &Order) -> Result<Progress, JournalError> {
        let progress = if order.is_alone {
            let _alone = self.budget_lock.write().await;
            self.dispatcher.dispatch(order).await
        } else {
            let _shared = self.budget_lock.read().await;
            self.dispatcher.dispatch(order).await
        };
        progress.map_err(JournalError::Unavailable)
    }
}
