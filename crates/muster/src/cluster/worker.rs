//! What a worker process does: conduct runs, and perform their assignments.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use muster_journal::{Durability, JournalError, RunRow};
use muster_tools::lock;
use tokio::sync::OnceCell;

use super::bench::FleetBench;
use super::conductor::{RemoteExecutor, WorkflowLease};
use super::declines::{Absences, nobody_can};
use super::performer::Performer;
use super::sites::{OpenSite, Sites};
use super::{Dispatcher, Order, Progress, error_of, require_shared_store};
use crate::engine::{Driver, Engine, LiveRun, Wiring};
use crate::store::records::Ending;
use crate::store::{ControlState, Transition, WriteBatch, status_of};
use crate::team::{agents_in_use, spare_agents};
use crate::types::{Deferral, Error, Halt, Pause, Reason, Risk, RunStatus};
use crate::workspace::without_login;

/// What a worker is started with.
pub struct WorkerSettings {
    /// No other worker has it.
    pub name: String,
    /// The only remotes that it serves. With none it serves any, and runs in a mounted folder too.
    pub remotes: Vec<String>,
    /// The bytes that its clones, worktrees and caches may keep between runs.
    pub disk_limit: u64,
}

/// Why work has to be tried again, here or elsewhere.
#[derive(Debug)]
pub enum Setback {
    /// It began here.
    Stopped(Error),
    /// This worker cannot take part in the run. It has the reason the first time.
    /// A run never fails on that first time, or no log would have the reason.
    Declined(Option<String>),
}

impl<E: Into<Error>> From<E> for Setback {
    fn from(error: E) -> Self {
        Self::Stopped(error.into())
    }
}

/// By run and term.
type Performers = Mutex<HashMap<(String, u64), Arc<OnceCell<Arc<Performer>>>>>;

/// An engine that works for a fleet.
///
/// It needs a one-thread runtime, so that no work runs on while it is being fenced.
pub struct Worker {
    engine: Engine,
    name: String,
    sites: Arc<Sites>,
    absences: Absences,
    performers: Arc<Performers>,
    is_draining: Arc<AtomicBool>,
}

impl Worker {
    /// Fails where the engine's store is not one that machines can share, or does not answer.
    pub async fn new(engine: Engine, settings: WorkerSettings) -> Result<Self, Error> {
        // Commands can read the arguments of any process.
        if settings
            .remotes
            .iter()
            .any(|url| without_login(url) != *url)
        {
            let advice = "a remote's address must have no login. Give that to git's credential helper, or use ssh";
            return Err(Error::Usage(advice.to_owned()));
        }
        require_shared_store(&engine)?;
        engine.0.journal.verify().await?;
        let sites = Arc::new(Sites::new(engine.clone(), &settings));
        sites.tidy().await;
        Ok(Self {
            engine,
            absences: Absences::new(settings.name.clone()),
            name: settings.name,
            sites,
            performers: Arc::default(),
            is_draining: Arc::default(),
        })
    }

    /// Has every conversation stop before its next model call.
    pub fn drain(&self) {
        self.is_draining.store(true, Relaxed);
    }

    /// Takes a running run to its end or its next pause. Dropping the future leaves it to another conductor.
    pub async fn conduct(
        &self,
        id: &str,
        dispatcher: Arc<dyn Dispatcher>,
    ) -> Result<RunStatus, Setback> {
        let shared = &self.engine.0;
        let row = match shared.find(id).await {
            Err(Error::UnknownRun(_)) => return Ok(RunStatus::Cancelled),
            found => found?,
        };
        let status = status_of(&row);
        // A run is paused with no gate where one was decided just as the last conductor left.
        if status.has_ended()
            || (status == RunStatus::Paused && !self.engine.gates(id).await?.is_empty())
        {
            return Ok(status);
        }
        let store = shared.store(id);
        let conducted = match self.absences.is_absent(&store).await? {
            true => Err(Setback::Declined(None)),
            false => self.conduct_here(&row, dispatcher.clone()).await,
        };
        match conducted {
            Err(Setback::Declined(None))
                if self
                    .absences
                    .have_all_declined(&store, &*dispatcher)
                    .await? =>
            {
                Ok(self.fail(id, nobody_can(&store).await.to_string()).await?)
            }
            conducted => conducted,
        }
    }

    async fn conduct_here(
        &self,
        row: &RunRow,
        dispatcher: Arc<dyn Dispatcher>,
    ) -> Result<RunStatus, Setback> {
        let (shared, id) = (&self.engine.0, &row.id);
        let open = self.site_for(id).await?;
        let mut wiring = Wiring {
            hooks: shared.hooks.clone(),
            notifies: true,
            ..Wiring::new(Arc::new(shared.store(id)))
        };
        if let Some(open) = &open {
            open.site.packs.take_over().await.map_err(error_of)?;
            let bench = FleetBench::new(dispatcher.clone(), shared.store(id), row.last_event);
            wiring.site = Some(open.site.clone());
            wiring.remote_bench = Some(Arc::new(bench));
        }
        let run = match LiveRun::reopen(&self.engine, row, wiring).await {
            Ok(run) => run,
            // If another worker has managed before, the fault may be this one's alone.
            Err(error)
                if open.is_some() || row.last_event > 0 || matches!(error, Error::Store(_)) =>
            {
                return Err(self.setback(id, open.is_some(), error).await);
            }
            Err(error) => {
                return Ok(self
                    .fail(id, format!("a worker cannot run it: {error}"))
                    .await?);
            }
        };
        // Stored before any worker needs them, so that all workers read the same ones.
        let team = &run.context.team;
        let mut spare = spare_agents(&run.flow, team);
        spare.retain(|agent| run.roster.contains(&agent.name));
        for agent in agents_in_use(&run.flow, team)
            .into_iter()
            .chain(spare)
            .chain(&run.reviewer)
        {
            run.agent_loop.setups.of(agent);
        }
        let executor = RemoteExecutor::new(&run, dispatcher, row.last_event);
        let driver = Driver::new(run, Arc::new(executor));
        let status = driver.drive(WorkflowLease, Transition::Continue).await?;
        if let Some(site) = open {
            drop(site);
            let sites = self.sites.clone();
            tokio::spawn(async move { sites.tidy().await });
        }
        Ok(status)
    }

    async fn fail(&self, run: &str, why: String) -> Result<RunStatus, Error> {
        let store = self.engine.0.store(run);
        let epoch = ControlState::read(&store).await?.epoch;
        let ending = Ending::with_error(why);
        let writes = WriteBatch::default()
            .ending(epoch, ending)
            .status(Transition::Stop(RunStatus::Failed));
        if !store.try_commit(writes, Durability::Disk).await? {
            return Err(JournalError::Conflict.into());
        }
        Ok(RunStatus::Failed)
    }

    /// Works on one assignment.
    pub async fn perform(
        &self,
        order: &Order,
        dispatcher: &dyn Dispatcher,
    ) -> Result<Progress, Setback> {
        let store = self.engine.0.store(&order.run);
        let performed = match self.absences.is_absent(&store).await? {
            true => Err(Setback::Declined(None)),
            false => self.perform_here(order).await,
        };
        match performed {
            Err(Setback::Stopped(Error::UnknownRun(_))) => Ok(Progress::Stopped),
            Err(Setback::Declined(None))
                if self.absences.have_all_declined(&store, dispatcher).await? =>
            {
                Ok(Progress::Declined)
            }
            performed => performed,
        }
    }

    async fn perform_here(&self, order: &Order) -> Result<Progress, Setback> {
        let performer = self.performer_for(order).await?;
        let work = async {
            if let Some(open) = &performer.site {
                open.bench.try_once(&performer.run.judge).await?;
            }
            let store = performer.run.context.recorder.store();
            self.absences.take_part_again(store).await?;
            performer.perform(order, &self.name).await
        };
        let work = async {
            let performed = work.await;
            performer.run.context.recorder.flush().await;
            match progress_after(performed) {
                Ok(progress) => Ok(progress),
                Err(error) => Err(self
                    .setback(&order.run, performer.site.is_some(), error)
                    .await),
            }
        };
        tokio::select! {
            biased;
            error = performer.failure() => Err(error.into()),
            _ = performer.run.context.gates.cancellation() => Ok(Progress::Stopped),
            progress = work => progress,
        }
    }

    /// `None` for a run in a mounted folder.
    async fn site_for(&self, run: &str) -> Result<Option<Arc<OpenSite>>, Setback> {
        let (definition, _) = self.engine.0.stored(run).await?;
        let Some(remote) = &definition.remote else {
            if self.sites.serves_all() {
                return Ok(None);
            }
            let why = "a worker that is started with remotes takes no run in a mounted folder";
            return Err(self.decline(run, why.to_owned()).await);
        };
        let Some(address) = self.sites.address_for(&remote.url) else {
            let url = &remote.url;
            let why = format!("{url} is not among the remotes that a worker was started with");
            return Err(self.decline(run, why).await);
        };
        match self.sites.open(run, address, &definition).await {
            Ok(open) => Ok(Some(open)),
            Err(error) => Err(self.setback(run, true, error).await),
        }
    }

    /// Whoever watches the run has to know why a worker fails. One with a mounted folder keeps trying, since a mount
    /// may come back.
    async fn setback(&self, run: &str, has_a_remote: bool, error: Error) -> Setback {
        if matches!(error, Error::Store(_) | Error::UnknownRun(_)) {
            return error.into();
        }
        let text = match has_a_remote {
            true => format!("the worker {} cannot take part: {error}", self.name),
            false => format!("a worker cannot take part, and keeps trying: {error}"),
        };
        let (store, risk) = (self.engine.0.store(run), WriteBatch::risk(Risk::new(&text)));
        let _ = store.try_commit(risk, Durability::Process).await;
        match has_a_remote {
            true => self.decline(run, error.to_string()).await,
            false => error.into(),
        }
    }

    async fn decline(&self, run: &str, why: String) -> Setback {
        let store = self.engine.0.store(run);
        match self.absences.decline(&store, &why).await {
            Ok(is_news) => Setback::Declined(is_news.then_some(why)),
            Err(error) => error.into(),
        }
    }

    async fn performer_for(&self, order: &Order) -> Result<Arc<Performer>, Setback> {
        let name = (order.run.clone(), order.term);
        let cell = lock(&self.performers)
            .entry(name.clone())
            .or_default()
            .clone();
        let started = cell
            .get_or_try_init(|| self.start_performer(name.clone()))
            .await;
        if started.is_err() {
            lock(&self.performers).remove(&name);
        }
        started.cloned()
    }

    async fn start_performer(&self, name: (String, u64)) -> Result<Arc<Performer>, Setback> {
        let row = self.engine.0.find(&name.0).await?;
        if status_of(&row).has_ended() {
            return Err(Error::UnknownRun("it has ended".to_owned()).into());
        }
        let site = self.site_for(&row.id).await?;
        let has_a_remote = site.is_some();
        let performer =
            match Performer::load(&self.engine, &row, site, self.is_draining.clone()).await {
                Ok(performer) => Arc::new(performer),
                Err(error) => return Err(self.setback(&row.id, has_a_remote, error).await),
            };
        let (performers, sites) = (self.performers.clone(), self.sites.clone());
        let serving = performer.clone();
        tokio::spawn(async move {
            serving.keep_writing().await;
            lock(&performers).remove(&name);
            serving.close().await;
            drop(serving);
            if has_a_remote {
                sites.tidy().await;
            }
        });
        Ok(performer)
    }
}

fn progress_after(performed: Result<(), Halt>) -> Result<Progress, Error> {
    match performed {
        Ok(()) => Ok(Progress::Finished),
        Err(Halt(Reason::Paused(Pause {
            gates,
            stalls_agent,
        }))) => Ok(Progress::Waiting {
            gates,
            stalls_agent,
        }),
        Err(Halt(Reason::Deferred(Deferral::NoRoom))) => Ok(Progress::Crowded),
        Err(Halt(Reason::Deferred(_))) => Ok(Progress::Unfinished),
        Err(other) => Err(error_of(other)),
    }
}
