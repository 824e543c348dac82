//! What a worker process does: conduct runs, and perform their conversations.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use muster_journal::{Durability, JournalError};
use muster_tools::lock;
use tokio::sync::{OnceCell, watch};

use super::conductor::{Baton, Commission, commission_key};
use super::{Dispatcher, Order, Progress, Seat};
use crate::agent::Ask;
use crate::flows::Reason;
use crate::run::{self, Change, Context, Control, Ending, Standing};
use crate::{Engine, Error, EventKind, Halt, RunStatus};

/// How long a run's state and MCP servers are kept after its last conversation here.
const IDLE_SECONDS: u32 = 120;

/// One run as all of its conversations in this process share it.
#[derive(Clone)]
struct Crew {
    run: Arc<Context>,
    /// Set when the store can no longer be written.
    failure: watch::Receiver<Option<JournalError>>,
}

type Crews = Mutex<HashMap<(String, u64), Arc<OnceCell<Crew>>>>;

/// An engine that works for a fleet. It needs a one-thread runtime, so that no work runs on while it is being fenced.
pub struct Worker {
    engine: Engine,
    crews: Arc<Crews>,
    is_draining: Arc<AtomicBool>,
}

impl Worker {
    /// Fails where the engine's store is not one that machines can share, or does not answer.
    pub async fn new(engine: Engine) -> Result<Self, Error> {
        engine.0.require_shared_store()?;
        engine.0.journal.verify().await?;
        Ok(Self {
            engine,
            crews: Arc::default(),
            is_draining: Arc::default(),
        })
    }

    /// Has every conversation stop before its next model call.
    pub fn drain(&self) {
        self.is_draining.store(true, Relaxed);
    }

    /// Takes a running run to its end or its next pause. Dropping the future leaves the run to another conductor.
    pub async fn conduct(
        &self,
        id: &str,
        dispatcher: Arc<dyn Dispatcher>,
    ) -> Result<RunStatus, Error> {
        let shared = &self.engine.0;
        let row = match shared.find(id).await {
            Err(Error::UnknownRun(_)) => return Ok(RunStatus::Cancelled),
            found => found?,
        };
        let (status, is_new) = (RunStatus::stored_in(&row), row.last_event == 0);
        // A run is paused with no gate where one was decided just as the last conductor left.
        if status.has_ended()
            || (status == RunStatus::Paused && !self.engine.gates(id).await?.is_empty())
        {
            return Ok(status);
        }
        let seat = Seat::Conductor(Baton::new(dispatcher, row.last_event));
        match shared.load(row, seat).await {
            Ok(run) => {
                run.setups.store_all(&run);
                let opening = run.opening(&["running", "paused"]);
                Ok(run::drive(Arc::new(run), Box::new(()), opening)
                    .await?
                    .status)
            }
            // Another worker has managed, so the fault may be this one's alone.
            Err(error) if !is_new || matches!(error, Error::Store(_)) => {
                Err(self.reported(id, error).await)
            }
            Err(error) => {
                let (journal, error) = (
                    &*shared.journal,
                    Some(format!("a worker cannot run it: {error}")),
                );
                let ending = Control::Ended(Ending {
                    error,
                    ..Ending::default()
                });
                let change = Change::default().entry(
                    "control/ending",
                    Standing::read(journal, id).await?.epoch,
                    &ending,
                );
                journal
                    .commit(
                        id,
                        vec![change.status(&["running"], RunStatus::Failed).into_write()],
                        Durability::Disk,
                    )
                    .await?;
                Ok(RunStatus::Failed)
            }
        }
    }

    /// Works on one conversation. After an error it should be tried again, here or elsewhere.
    pub async fn perform(&self, order: &Order) -> Result<Progress, Error> {
        let name = (order.run.clone(), order.term);
        let cell = lock(&self.crews).entry(name.clone()).or_default().clone();
        let Crew { run, mut failure } = match cell.get_or_try_init(|| self.gather(order)).await {
            Ok(crew) => crew.clone(),
            Err(error) => {
                lock(&self.crews).remove(&name);
                return if let Error::UnknownRun(_) = error {
                    Ok(Progress::Stalled)
                } else {
                    Err(self.reported(&order.run, error).await)
                };
            }
        };
        let work = async {
            let halted = work_on(&run, order).await.err().map(|halt| halt.0);
            run.recorder.flush().await;
            match halted {
                None => Ok(Progress::Finished),
                Some(Reason::Paused) => Ok(Progress::Paused),
                Some(Reason::Stalled) => Ok(Progress::Stalled),
                Some(Reason::HandedBack(progress)) => Ok(progress),
                Some(Reason::Store(error)) => Err(error.into()),
                Some(other) => Err(self
                    .reported(&order.run, Error::Usage(other.to_string()))
                    .await),
            }
        };
        tokio::select! {
            biased;
            failed = failure.wait_for(Option::is_some) => Err(failed.ok().and_then(|error| error.clone()).unwrap_or(JournalError::Conflict).into()),
            () = run.until(|gates| gates.standing.cancelled.is_some()) => Ok(Progress::Stalled),
            progress = work => progress,
        }
    }

    /// The work will be tried again and again, so whoever watches the run has to know why.
    async fn reported(&self, run: &str, error: Error) -> Error {
        if !matches!(error, Error::Store(_)) {
            let risk = run::risk(format!(
                "a worker cannot take part, and keeps trying: {error}"
            ))
            .into_write();
            let _ = self
                .engine
                .0
                .journal
                .commit(run, vec![risk], Durability::Process)
                .await;
        }
        error
    }

    async fn gather(&self, order: &Order) -> Result<Crew, Error> {
        let shared = &self.engine.0;
        let row = shared.find(&order.run).await?;
        if RunStatus::stored_in(&row).has_ended() {
            return Err(Error::UnknownRun("it has ended".to_owned()));
        }
        let run = Arc::new(
            shared
                .load(
                    row,
                    Seat::Worker {
                        is_draining: self.is_draining.clone(),
                    },
                )
                .await?,
        );
        let (failed, failure) = watch::channel(None);
        tokio::spawn(serve(run.clone(), failed, self.crews.clone(), order.term));
        Ok(Crew { run, failure })
    }
}

/// Writes for a crew until the store fails, or nobody has needed it for a while.
async fn serve(
    run: Arc<Context>,
    failed: watch::Sender<Option<JournalError>>,
    crews: Arc<Crews>,
    term: u64,
) {
    let (name, has_stopped) = ((run.id.clone(), term), AtomicBool::new(false));
    let absorb = |event: &EventKind| {
        if let EventKind::Run { status, .. } = event {
            has_stopped.store(*status != RunStatus::Running, Relaxed);
            if status.has_ended() {
                run.gates
                    .send_modify(|gates| gates.standing.cancelled = Some(status.to_string()));
            }
        }
        run.absorb(event);
    };
    let idleness = async {
        let mut idle = 0;
        while idle < IDLE_SECONDS && (idle == 0 || !has_stopped.load(Relaxed)) {
            tokio::time::sleep(Duration::from_secs(1)).await;
            // The crew itself has one receiver, and each conversation another.
            idle = if failed.receiver_count() > 1 {
                0
            } else {
                idle + 1
            };
        }
    };
    tokio::select! {
        error = run.recorder.keep_writing(&absorb) => drop(failed.send(Some(error))),
        () = idleness => {}
    }
    lock(&crews).remove(&name);
    drop(failed);
    run.places
        .close(
            run.engine
                .find(&run.id)
                .await
                .is_ok_and(|row| RunStatus::stored_in(&row).has_ended()),
        )
        .await;
    run.resources.end_servers().await;
}

/// The conversation may go on elsewhere, so its processes end however it stops here.
struct Leaving<'a>(&'a Context, &'a str);

impl Drop for Leaving<'_> {
    fn drop(&mut self) {
        self.0.places.take_sessions(self.1);
    }
}

async fn work_on(run: &Context, order: &Order) -> Result<(), Halt> {
    run.recorder.sync().await;
    run.refresh_blackboard().await?;
    let stored = run.log(&commission_key(&order.commission)).await?.pop();
    let Commission {
        key,
        task,
        agent,
        prompt,
        form,
        folder,
        writable,
        timeout,
        checks,
    } = stored.ok_or_else(|| Halt::failed("the journal has no such order"))?;
    let agent = agent
        .and_then(|name| run.team.find_agent(&name))
        .unwrap_or(&run.team.coordinator);
    let place = match folder == run.places.main.workspace.root() {
        true => run.places.main.clone(),
        false => run
            .places
            .narrowed(&folder, &writable)
            .map_err(|error| Halt::failed(format!("{}: {error}", folder.display())))?,
    };
    let _leaving = Leaving(run, &key);
    // Its own logs, its checks, and the conversations that it starts.
    let is_ours = |log: &String| {
        log.split_once('/')
            .and_then(|(_, rest)| rest.strip_prefix(&key))
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    let lost = run.recorder.lost.clone().unwrap_or_default();
    lost.send_modify(|logs| logs.retain(|log| !is_ours(log)));
    let mut lost = lost.subscribe();
    let ask = Ask {
        form,
        timeout,
        place: &place,
        has_the_budget_alone: order.is_alone,
        ..Ask::new(run, key.clone(), &task, agent, prompt)
    };
    tokio::select! {
    biased;
    _ = lost.wait_for(|logs| logs.iter().any(is_ours)) => Err(JournalError::Conflict.into()),
    done = crate::graph::converse_and_check(run, ask, &checks) => done.map(drop),
    }
}

impl Context {
    /// Commits past the recorder, for a place that another worker may take first without either being dead.
    pub async fn commit_unless_taken(&self, change: Change) -> Result<bool, Halt> {
        match self
            .engine
            .journal
            .commit(&self.id, vec![change.into_write()], Durability::Process)
            .await
        {
            Err(JournalError::Conflict) => Ok(false),
            committed => Ok(committed.map(|_| true)?),
        }
    }

    /// Takes in what agents on other workers have posted.
    pub async fn refresh_blackboard(&self) -> Result<(), Halt> {
        if self.seat.is_worker() {
            self.blackboard
                .refresh(&*self.engine.journal, &self.id)
                .await?;
        }
        Ok(())
    }
}
