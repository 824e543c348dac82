//! Where a run is set going.

use std::sync::Arc;

use muster_journal::{JournalError, Ownership, RunRow};

use super::{Driver, Engine, Lease, LiveRun, Run, Wiring};
use crate::runtime::Decider;
use crate::store::records::{Amendment, Definition};
use crate::store::{RunStore, Transition, WriteBatch};
use crate::types::Error;

#[async_trait::async_trait]
pub(crate) trait Launcher: Send + Sync {
    /// Stores a new run with what it inherits, and sets it going. `row.fleet` is that of the run it comes from.
    async fn start(
        &self,
        engine: &Engine,
        row: RunRow,
        definition: Definition,
        inherited: WriteBatch,
    ) -> Result<Run, Error>;

    /// Stores the amendment, and goes on with a run that the caller has claimed.
    async fn resume(
        &self,
        engine: &Engine,
        row: RunRow,
        amendment: Amendment,
        claim: Ownership,
    ) -> Result<Run, Error>;

    /// For a run that has just been cancelled in the store.
    async fn cancelled(&self, _row: &RunRow) {}
}

/// Runs in this process, which owns the run through the journal's lock.
pub(crate) struct InProcess;

#[async_trait::async_trait]
impl Launcher for InProcess {
    async fn start(
        &self,
        engine: &Engine,
        mut row: RunRow,
        mut definition: Definition,
        inherited: WriteBatch,
    ) -> Result<Run, Error> {
        let core = &engine.0;
        row.fleet.clear();
        definition.remote = None;
        let resources = core
            .equip(
                &definition,
                row.workspace.as_ref(),
                definition.team.budget(),
            )
            .await?;
        // The file's text was kept only to give errors their line.
        definition.team.source = None;
        let claim = core.claim(&row.id).await?;
        core.create(&row, &definition, inherited).await?;
        let live = LiveRun::load(engine, &row, definition, resources, wiring(engine, &row)).await?;
        Ok(spawn(live, claim))
    }

    async fn resume(
        &self,
        engine: &Engine,
        row: RunRow,
        amendment: Amendment,
        claim: Ownership,
    ) -> Result<Run, Error> {
        let core = &engine.0;
        if !row.fleet.is_empty() {
            return Err(Error::Usage(format!(
                "run {} belongs to workers, which this program cannot reach",
                row.id
            )));
        }
        let (mut definition, budget) = core.stored(&row.id).await?;
        if let Some(checks) = amendment.checks.clone() {
            definition.replace_checks(checks);
        }
        let mut budget = budget.changed_by(amendment.budget());
        // A new total in place of the default limit is for priced calls too.
        budget
            .cost
            .take_if(|_| definition.team.limits.has_no_budget() && row.totals.cost > 0.0);
        let resources = core
            .equip(&definition, row.workspace.as_ref(), budget)
            .await?;
        core.amend(&row.id, amendment).await?;
        let row = core.find(&row.id).await?;
        let live = LiveRun::load(engine, &row, definition, resources, wiring(engine, &row)).await?;
        Ok(spawn(live, claim))
    }
}

fn wiring(engine: &Engine, row: &RunRow) -> Wiring {
    Wiring {
        hooks: engine.0.hooks.clone(),
        decider: engine.0.on_gate.clone().map(Decider::new),
        notifies: true,
        ..Wiring::new(Arc::new(engine.0.store(&row.id)))
    }
}

fn spawn(live: LiveRun, claim: Ownership) -> Run {
    let executor = Arc::new(live.executor(Arc::new(live.agent_loop.clone())));
    let lease = JournalLock {
        store: live.context.recorder.store().clone(),
        claim: Some(claim),
    };
    Run::spawn(Driver::new(live, executor), lease, Transition::Start)
}

struct JournalLock {
    store: RunStore,
    claim: Option<Ownership>,
}

impl Lease for JournalLock {
    fn release(&mut self) {
        self.claim = None;
    }

    async fn renew(&mut self) -> Result<bool, JournalError> {
        self.claim = self.store.journal().claim(self.store.run()).await?;
        Ok(self.claim.is_some())
    }
}
