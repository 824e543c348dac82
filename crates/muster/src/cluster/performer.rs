//! One run on a worker that does its assignments. All of them share its recorder and MCP servers.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use muster_journal::{JournalError, RunRow};
use tokio::sync::watch;

use super::Order;
use super::contention::{SharedBudget, SharedMessages};
use super::fence::{FencedCommitter, FencedLoop};
use super::ordered_worktree::OrderedWorktree;
use super::sites::OpenSite;
use crate::agent::{AgentLoop, Ask};
use crate::engine::{Engine, LiveRun, Wiring};
use crate::graph::{Assignment, Execute, FAILED_SETUP};
use crate::store::records::{AssignmentRecord, Outcome, WorktreeOrder, WorktreePurpose};
use crate::store::{Log, StepKey, status_of};
use crate::team::tool_names::SEND_MESSAGE;
use crate::types::{Error, EventKind, Halt, RunStatus};
use crate::workspace::{Sessions, Site, Workdir};

/// How long a running run's state and MCP servers are kept after its last assignment here.
const IDLE_SECONDS: u32 = 120;

pub(super) struct Performer {
    pub run: LiveRun,
    pub site: Option<Arc<OpenSite>>,
    fence: Arc<FencedCommitter>,
    is_draining: Arc<AtomicBool>,
    /// Set when the recorder has stopped. Each assignment under way holds a receiver.
    failure: watch::Sender<Option<JournalError>>,
}

/// The conversation may go on elsewhere, so its processes end however it stops here.
pub(super) struct SessionGuard<'a> {
    pub sessions: &'a Sessions,
    pub step: &'a StepKey,
}

impl Drop for SessionGuard<'_> {
    fn drop(&mut self) {
        self.sessions.take(self.step);
    }
}

impl Performer {
    pub async fn load(
        engine: &Engine,
        row: &RunRow,
        site: Option<Arc<OpenSite>>,
        is_draining: Arc<AtomicBool>,
    ) -> Result<Self, Error> {
        let fence = Arc::new(FencedCommitter::new(engine.0.store(&row.id)));
        // Every worker sees every event, so only the conductor reports them to hooks.
        let wiring = Wiring {
            site: site.as_ref().map(|open| open.site.clone()),
            ..Wiring::new(fence.clone())
        };
        let run = LiveRun::reopen(engine, row, wiring).await?;
        Ok(Self {
            run,
            site,
            fence,
            is_draining,
            failure: watch::Sender::new(None),
        })
    }

    /// Commits until the store fails, or no assignment has needed it for a while.
    pub async fn keep_writing(&self) {
        let has_stopped = AtomicBool::new(false);
        let absorb = |event: &EventKind| {
            if let EventKind::Run { status, .. } = event {
                has_stopped.store(*status != RunStatus::Running, Relaxed);
                if status.has_ended() {
                    self.run
                        .context
                        .gates
                        .absorb_cancellation(status.to_string());
                }
            }
            self.run.absorb(event);
        };
        let error = tokio::select! {
            error = self.run.context.recorder.keep_writing(&absorb) => error,
            // An assignment that comes just now is sent round again.
            () = self.idleness(&has_stopped) => JournalError::Conflict,
        };
        self.failure.send_replace(Some(error));
    }

    async fn idleness(&self, has_stopped: &AtomicBool) {
        let mut idle_seconds = 0;
        while idle_seconds < IDLE_SECONDS && (idle_seconds == 0 || !has_stopped.load(Relaxed)) {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let is_at_work = self.failure.receiver_count() > 0;
            idle_seconds = if is_at_work { 0 } else { idle_seconds + 1 };
        }
    }

    /// Returns once nothing more can be stored.
    pub async fn failure(&self) -> JournalError {
        let mut failure = self.failure.subscribe();
        let failed = failure.wait_for(Option::is_some).await;
        failed
            .ok()
            .and_then(|error| error.clone())
            .unwrap_or(JournalError::Conflict)
    }

    pub async fn close(&self) {
        let row = self.run.context.recorder.store().row().await;
        let has_ended = row.is_ok_and(|row| row.is_some_and(|row| status_of(&row).has_ended()));
        self.run.end_commands(has_ended).await;
        self.run.agent_loop.tooling.toolbox.end_servers().await;
    }

    /// `worker` is this one's name.
    pub async fn perform(&self, order: &Order, worker: &str) -> Result<(), Halt> {
        let (recorder, judge) = (&self.run.context.recorder, &self.run.judge);
        recorder.sync().await;
        if let Some(open) = &self.site {
            open.site.packs.fetch().await?;
            if order.is_a_trial {
                return open.bench.perform(judge, &order.assignment).await;
            }
        }
        let stored = recorder
            .store()
            .last(&Log::assignment(&order.assignment))
            .await?;
        let record = stored.ok_or_else(|| Halt::failed("the journal has no such order"))?;
        let key = record.key.clone();
        let work = async {
            match &self.site {
                Some(open) => {
                    self.converse_on_the_site(&open.site, order, record, worker)
                        .await
                }
                None => {
                    let workdir = self.workdir_of(&record).await?;
                    self.converse(order, record, &workdir).await.map(drop)
                }
            }
        };
        self.fence.forget_losses(&key);
        tokio::select! {
            biased;
            () = self.fence.loss_of(&key) => Err(JournalError::Conflict.into()),
            performed = work => performed,
        }
    }

    async fn converse_on_the_site(
        &self,
        site: &Site,
        order: &Order,
        mut record: AssignmentRecord,
        worker: &str,
    ) -> Result<(), Halt> {
        let (judge, key) = (&self.run.judge, record.key.clone());
        if judge
            .run
            .recorder
            .store()
            .last(&Log::handed_in(&key))
            .await?
            .is_some()
        {
            return Ok(());
        }
        // No agent gets the site's own checkout.
        let wanted = record.worktree.take().unwrap_or_else(|| WorktreeOrder {
            purpose: WorktreePurpose::Reading,
            files: judge.source.base().to_owned(),
            branch: "muster".to_owned(),
            head: judge.source.base().to_owned(),
        });
        let mut worktree = OrderedWorktree::open(judge, site, &key, &record.task, &wanted).await?;
        if let (Some(failure), WorktreePurpose::Work(_)) =
            (worktree.failed_setup.take(), &wanted.purpose)
        {
            record.prompt = record.prompt.section(FAILED_SETUP, failure);
        }
        let outcome = self.converse(order, record, &worktree.workdir).await?;
        worktree.close(&outcome, worker).await
    }

    async fn converse(
        &self,
        order: &Order,
        record: AssignmentRecord,
        workdir: &Workdir,
    ) -> Result<Outcome, Halt> {
        let team = &self.run.context.team;
        let AssignmentRecord {
            key,
            task,
            agent,
            is_a_review,
            prompt,
            form,
            timeout,
            checks,
            may_block,
            is_retry,
            known_posts,
            ..
        } = record;
        let agent = match agent {
            _ if is_a_review => self
                .run
                .reviewer
                .as_ref()
                .ok_or_else(|| Halt::failed("this worker has no model for the reviewer"))?,
            name => name
                .and_then(|name| team.find_agent(&name))
                .unwrap_or(&team.coordinator),
        };
        let ask = Ask {
            form,
            may_block,
            is_retry,
            known_posts,
            ..Ask::new(key.clone(), &task, agent, prompt, workdir)
        };

        let executor = self
            .run
            .executor(Arc::new(FencedLoop(self.agent_loop_for(order))));
        let _guard = SessionGuard {
            sessions: &self.run.agent_loop.tooling.sessions,
            step: &key,
        };
        let assignment = Assignment {
            ask,
            checks: &checks,
            timeout,
        };
        Ok(executor.execute(assignment).await?.outcome)
    }

    async fn workdir_of(&self, record: &AssignmentRecord) -> Result<Workdir, Halt> {
        let workdirs = &self.run.judge.workdirs;
        if record.folder == workdirs.main.root() {
            return Ok(workdirs.main.clone());
        }
        if let Some(slot) = record.slot {
            return workdirs
                .in_worktree(&record.folder, &record.writable, slot)
                .await;
        }
        let opened = workdirs.narrowed(&record.folder, &record.writable);
        opened.map_err(|error| Halt::caused_by(record.folder.display().to_string(), error))
    }

    fn agent_loop_for(&self, order: &Order) -> AgentLoop {
        let run = &self.run;
        let budget = SharedBudget {
            account: run.account.clone(),
            gates: run.context.gates.clone(),
            recorder: run.context.recorder.clone(),
            is_alone: order.is_alone,
            is_draining: self.is_draining.clone(),
        };
        let messages = SharedMessages {
            blackboard: run.blackboard.clone(),
            recorder: run.context.recorder.clone(),
            any_agent_sends: run
                .context
                .team
                .agents
                .iter()
                .any(|agent| agent.has_tool(SEND_MESSAGE)),
        };
        let mut agent_loop = run.agent_loop.clone();
        agent_loop.providers.budget = Arc::new(budget);
        agent_loop.teamwork.messages = Arc::new(messages);
        agent_loop
    }
}
