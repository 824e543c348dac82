//! A run that workers drive, as the process that starts or resumes it sees it.

use std::sync::Arc;
use std::time::Duration;

use muster_journal::{Durability, Ownership, RunRow};
use tokio::sync::mpsc;

use super::{Fleet, require_shared_store};
use crate::engine::{Engine, EngineBuilder, InProcess, Launcher, Run};
use crate::runtime::Decider;
use crate::store::records::{Amendment, Definition};
use crate::store::{Transition, WriteBatch, status_of};
use crate::types::{Error, Event, Gate, RunStatus};

const POLL: Duration = Duration::from_millis(100);

impl EngineBuilder {
    /// For `muster-temporal`. With a `remote`, by its name or address, workers need no folder of this machine.
    #[doc(hidden)]
    pub fn fleet(self, fleet: impl Fleet, remote: Option<String>) -> Self {
        let fleet = Arc::new(fleet);
        self.launcher(FleetLauncher { fleet, remote })
    }
}

#[derive(Clone)]
struct FleetLauncher {
    fleet: Arc<dyn Fleet>,
    remote: Option<String>,
}

#[async_trait::async_trait]
impl Launcher for FleetLauncher {
    /// Workers have their own keys, tools and sandbox, so this process needs none.
    async fn start(
        &self,
        engine: &Engine,
        mut row: RunRow,
        mut definition: Definition,
        inherited: WriteBatch,
    ) -> Result<Run, Error> {
        if let Some(address) = self.fleet.address().await.map_err(Error::Fleet)? {
            row.fleet = address;
        }
        if row.fleet.is_empty() {
            return InProcess.start(engine, row, definition, inherited).await;
        }
        require_shared_store(engine)?;
        let of_the_parent = definition.remote.take().map(|remote| remote.url);
        if let Some(remote) = self.remote.clone().or(of_the_parent) {
            engine
                .0
                .create_for_remote(&remote, &row, definition, inherited)
                .await?;
        } else {
            if let Some(worktrees) = &mut definition.team.worktrees {
                // The workspace is the one folder that every worker has.
                worktrees.dir.get_or_insert_with(|| "runs".to_owned());
            }
            engine.0.create(&row, &definition, inherited).await?;
        }
        self.wake(&row).await?;
        Ok(self.watch(engine, row))
    }

    async fn resume(
        &self,
        engine: &Engine,
        row: RunRow,
        amendment: Amendment,
        claim: Ownership,
    ) -> Result<Run, Error> {
        if row.fleet.is_empty() {
            return InProcess.resume(engine, row, amendment, claim).await;
        }
        if status_of(&row) == RunStatus::Running && amendment.changes_anything() {
            return Err(Error::RunIsLive(row.id));
        }
        engine.0.amend(&row.id, amendment).await?;
        self.send_on(engine, &row).await?;
        Ok(self.watch(engine, row))
    }

    async fn cancelled(&self, row: &RunRow) {
        if !row.fleet.is_empty() {
            // Workers see the journal. This only lets a paused workflow end.
            let _ = self.wake(row).await;
        }
    }
}

impl FleetLauncher {
    async fn wake(&self, row: &RunRow) -> Result<(), Error> {
        let woken = self.fleet.wake(&row.fleet, &row.id).await;
        woken.map_err(|why| {
            Error::Fleet(format!(
                "{why}. Run {} is stored, and a resume sends it on",
                row.id
            ))
        })
    }

    /// A conductor takes only a run that is marked as running.
    async fn send_on(&self, engine: &Engine, row: &RunRow) -> Result<(), Error> {
        let transition = match status_of(row) {
            RunStatus::Failed => Transition::Retry,
            _ => Transition::Unpause,
        };
        let writes = WriteBatch::default().status(transition);
        engine
            .0
            .store(&row.id)
            .try_commit(writes, Durability::Disk)
            .await?;
        self.wake(row).await
    }

    fn watch(&self, engine: &Engine, row: RunRow) -> Run {
        let launcher = self.clone();
        let id = row.id.clone();
        let follower = engine.clone();
        Run::watching(engine.clone(), id, move |events| async move {
            launcher.follow(&follower, &row, events).await
        })
    }

    /// Passes the run's events on until it ends, or waits at gates that the callback does not decide.
    async fn follow(
        &self,
        engine: &Engine,
        row: &RunRow,
        events: mpsc::UnboundedSender<Event>,
    ) -> Result<(), Error> {
        let decider = engine.0.on_gate.clone().map(Decider::new);
        let mut after = row.last_event;
        loop {
            // Asked first, so that the events of a run that stops in between are not missed.
            let now = engine.0.find(&row.id).await?;
            while after < now.last_event {
                for event in engine.events(&row.id, after).await? {
                    after = event.seq;
                    if let Some(decider) = &decider {
                        decider.observe(&event.kind);
                    }
                    // The run is followed to its end whether or not anyone reads its events.
                    let _ = events.send(event);
                }
            }
            match status_of(&now) {
                RunStatus::Running => tokio::time::sleep(POLL).await,
                RunStatus::Paused if can_go_on(engine, &now, decider.as_ref()).await? => {
                    self.send_on(engine, &now).await?;
                }
                _ => return Ok(()),
            }
        }
    }
}

/// Whether a paused run has no gate left, or has had one decided, by the callback or by anyone else.
async fn can_go_on(
    engine: &Engine,
    paused: &RunRow,
    decider: Option<&Decider>,
) -> Result<bool, Error> {
    let gates: Vec<Gate> = engine.gates(&paused.id).await?;
    if let Some(decider) = decider {
        for gate in &gates {
            if let Some(decision) = decider.decide(gate).await {
                // A refusal means that someone else was first, or that the decision does not fit.
                let _ = engine.decide(&paused.id, Some(&gate.id), decision).await;
            }
        }
    }
    Ok(gates.is_empty() || engine.0.find(&paused.id).await?.last_event != paused.last_event)
}
