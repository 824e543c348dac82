//! Loading a team, and starting and resuming runs.

use std::path::Path;

use muster_journal::{Durability, JournalError, RunRow};

use super::stored_run::StoredRun;
use super::{Engine, EngineBuilder, EngineCore, Run};
use crate::store::records::{Amendment, ControlRecord, Definition};
use crate::store::{ControlState, Log, WriteBatch, read_gate_terms, status_of};
use crate::team::{DEFAULT_FILE, Flow, Job, Team};
use crate::types::text::quoted;
use crate::types::time::now_millis;
use crate::types::{Budget, Decision, Error, GateKind, Report, Risk, RunStatus};
use crate::workspace::Trust;

/// What people name the team file by mistake.
const NEAR_NAMES: [&str; 2] = ["muster.yml", "muster.json"];
/// Letters and digits that cannot be misread for one another.
const ID_ALPHABET: &[u8] = b"23456789abcdefghjkmnpqrstvwxyz";
const ID_LENGTH: usize = 10;

/// What to change as a run is resumed. The default changes nothing.
#[derive(Debug, Clone, Copy, Default)]
#[must_use]
pub struct Resume {
    budget: Budget,
    retry_failed: bool,
}

impl Resume {
    /// Gives failed tasks, and those that they blocked, a fresh start. Finished work stays.
    pub fn retry_failed(mut self) -> Self {
        self.retry_failed = true;
        self
    }

    /// Sets a new total for the budget in tokens.
    pub fn max_tokens(mut self, tokens: u64) -> Self {
        self.budget.tokens = Some(tokens);
        self
    }

    /// Sets a new total for the budget in US dollars.
    pub fn max_cost(mut self, dollars: f64) -> Self {
        self.budget.cost = Some(dollars);
        self
    }

    fn amendment(self, checks: Option<Vec<String>>) -> Amendment {
        Amendment {
            tokens: self.budget.tokens,
            cost: self.budget.cost,
            retry_failed: self.retry_failed,
            checks,
            models: Vec::new(),
        }
    }
}

impl Engine {
    /// An engine for the current folder, with this process's environment and the default store.
    pub fn new() -> Result<Self, Error> {
        Self::builder().build()
    }

    /// For tools, models, flows, callbacks and other folders.
    pub fn builder() -> EngineBuilder {
        EngineBuilder::default()
    }

    /// The team in `file`, or else in the workspace's `muster.yaml`, or else an empty one.
    ///
    /// A `muster.yaml` that changed during a run is refused until it has been named once.
    pub fn load_team(&self, file: Option<&Path>) -> Result<Team, Error> {
        let workspace = &self.0.workspace;
        let trust = Trust::of(workspace, &self.0.home);
        if let Some(file) = file {
            let path = workspace.join(file);
            if let (Ok(named), Ok(usual)) = (path.canonicalize(), trust.file.canonicalize())
                && named == usual
            {
                trust.restore();
            }
            return Ok(Team::load_named(&path, file)?);
        }
        if !trust.file.exists() {
            // Running without it would drop its budget and gates.
            if let Some(near) = NEAR_NAMES.iter().find(|name| workspace.join(name).exists()) {
                return Err(Error::Usage(format!(
                    "{near} is not read unless it is named; rename it {DEFAULT_FILE}"
                )));
            }
            trust.restore();
            return Ok(Team::new());
        }
        if !trust.holds() {
            return Err(Error::ChangedTeamFile(DEFAULT_FILE.into()));
        }
        Ok(Team::load_named(&trust.file, DEFAULT_FILE.as_ref())?)
    }

    /// Runs a job until it ends or pauses at a gate.
    pub async fn run(&self, team: Team, job: Job) -> Result<Report, Error> {
        self.start(team, job).await?.finish().await
    }

    /// Starts a job. An error means that nothing was stored and no model was called.
    pub async fn start(&self, team: Team, job: Job) -> Result<Run, Error> {
        self.start_with_id(&Self::new_run_id(), team, job).await
    }

    /// An id for [`Self::start_with_id`].
    pub fn new_run_id() -> String {
        let letters = std::iter::repeat_with(|| fastrand::choice(ID_ALPHABET)).flatten();
        letters
            .take(ID_LENGTH)
            .map(|byte| char::from(*byte))
            .collect()
    }

    /// As [`Self::start`], for a caller that notes the id first, so that no crash leaves it a run that it does not know.
    pub async fn start_with_id(&self, id: &str, team: Team, job: Job) -> Result<Run, Error> {
        if id.len() != ID_LENGTH || !id.bytes().all(|byte| ID_ALPHABET.contains(&byte)) {
            return Err(Error::Usage(format!(
                "{} is not from `Engine::new_run_id`",
                quoted(id)
            )));
        }
        job.check(&team)?;
        let mut definition = self.0.define(team, job.0).await?;
        let core = &self.0;
        core.settle_worktrees(&mut definition, &core.workspace)
            .await?;
        let row = new_row(id.to_owned(), &core.workspace, &definition);
        let nothing = WriteBatch::default();
        core.launcher.start(self, row, definition, nothing).await
    }

    /// Starts a follow-up or a rerun, in the folder and on the workers of the run that it comes from.
    pub(super) async fn start_after(
        &self,
        parent: &RunRow,
        mut definition: Definition,
        inherited: WriteBatch,
    ) -> Result<Run, Error> {
        definition.remote = self.0.stored(&parent.id).await?.0.remote;
        let mut row = new_row(Self::new_run_id(), parent.workspace.as_ref(), &definition);
        row.fleet.clone_from(&parent.fleet);
        let record = ControlRecord::Parent(parent.id.clone());
        let inherited = inherited.record(&Log::parent(), 0, &record);
        let launcher = &self.0.launcher;
        launcher.start(self, row, definition, inherited).await
    }

    /// Goes on with a stored run, in the workspace that it started in. An ended run gives its stored result.
    pub async fn resume(&self, run: &str, changes: Resume) -> Result<Run, Error> {
        self.resume_amended(run, changes.amendment(None)).await
    }

    /// As [`Self::resume`], with `checks` in place of the run's own. That is recorded as a risk.
    ///
    /// A failed run is tried again, as with [`Resume::retry_failed`].
    pub async fn resume_with_checks(
        &self,
        run: &str,
        changes: Resume,
        checks: Vec<String>,
    ) -> Result<Run, Error> {
        if checks.is_empty() || checks.iter().any(|check| check.trim().is_empty()) {
            return Err(Error::Usage(
                "a check is empty, so it could never fail".to_owned(),
            ));
        }
        let run = StoredRun::read(self, run).await?;
        let (status, flow) = (run.status, &run.definition.flow);
        if matches!(status, RunStatus::Done | RunStatus::Cancelled) {
            return Err(run.refusal(&format!("is {status}, so its checks cannot be replaced")));
        }
        if let Flow::Plan { .. } | Flow::Debate { .. } | Flow::Roleplay { .. } = flow {
            let what = format!("is a `{}`, which has no work to check", flow.name());
            return Err(run.refusal(&what));
        }
        let mut amendment = changes.amendment(Some(checks));
        amendment.retry_failed |= status == RunStatus::Failed;
        self.resume_amended(&run.row.id, amendment).await
    }

    /// Has all agents of a stopped run go on with these models: the first, and then its fallbacks.
    pub async fn replace_models(&self, run: &str, models: Vec<String>) -> Result<(), Error> {
        if models.is_empty() {
            return Ok(());
        }
        let mut run = StoredRun::read(self, run).await?;
        let (core, status) = (&self.0, run.status);
        if matches!(status, RunStatus::Done | RunStatus::Cancelled) {
            return Err(run.refusal(&format!("is {status}, so it calls no more models")));
        }
        let _ownership = core.claim(&run.row.id).await?;
        if status == RunStatus::Running {
            return Err(Error::RunIsLive(run.row.id));
        }
        run.definition.replace_models(models.clone());
        // On a cluster, it is the workers that have the keys.
        if run.row.fleet.is_empty() {
            let (definition, workspace) = (&run.definition, run.row.workspace.as_ref());
            let catalog = core.catalog(&definition.team, workspace);
            core.resolve_from(&catalog, definition, workspace, definition.team.budget())?;
        }
        core.amend(
            &run.row.id,
            Amendment {
                models,
                ..Amendment::default()
            },
        )
        .await
    }

    async fn resume_amended(&self, run: &str, amendment: Amendment) -> Result<Run, Error> {
        let core = &self.0;
        if !amendment.cost.iter().all(Budget::is_an_amount) {
            let message = "the limit on cost must be 0 or more";
            return Err(Error::Usage(message.to_owned()));
        }
        let id = core.find(run).await?.id;
        let ownership = core.claim(&id).await?;
        // Read again, now that no other owner can change it.
        let row = core.find(&id).await?;
        let status = status_of(&row);
        let is_retried = status == RunStatus::Failed && amendment.retry_failed;
        if status.has_ended() && !is_retried {
            return Ok(Run::ended(self.report(&id).await?));
        }
        if amendment.cost.is_some() && row.totals.unpriced_calls > 0 {
            return Err(Error::Usage(format!(
                "run {id} has called a model with no price, so its cost is unknown and cannot be limited; \
                 limit its tokens instead"
            )));
        }
        if amendment.budget().is_limited() {
            core.check_top_up(&id, amendment.budget()).await?;
        }
        core.launcher.resume(self, row, amendment, ownership).await
    }
}

fn new_row(id: String, workspace: &Path, definition: &Definition) -> RunRow {
    RunRow {
        id,
        workspace: workspace.to_string_lossy().into_owned(),
        flow: definition.flow.name().to_owned(),
        title: definition.title(),
        status: RunStatus::Running.to_string(),
        created: now_millis(),
        ..RunRow::default()
    }
}

impl EngineCore {
    pub async fn create(
        &self,
        row: &RunRow,
        definition: &Definition,
        inherited: WriteBatch,
    ) -> Result<(), Error> {
        let first = inherited.record(&Log::definition(), 0, definition);
        let created = self.journal.create(row.clone(), first.into_write()).await;
        created.map_err(|error| self.store_error(error))
    }

    /// A run's definition with its present checks, and its budget as it stands after top-ups.
    pub async fn stored(&self, run: &str) -> Result<(Definition, Budget), Error> {
        let store = self.store(run);
        let definition = store.last(&Log::definition()).await?;
        let mut definition = definition
            .ok_or_else(|| Error::Store(format!("the store has no definition of run {run}")))?;
        let control = ControlState::read(&store).await?;
        if let Some(checks) = control.checks {
            definition.replace_checks(checks);
        }
        if !control.models.is_empty() {
            definition.replace_models(control.models);
        }
        let budget = definition.team.budget().changed_by(control.top_ups);
        Ok((definition, budget))
    }

    async fn check_top_up(&self, run: &str, totals: Budget) -> Result<(), Error> {
        let store = self.store(run);
        let terms = read_gate_terms(&store).await?;
        let control = ControlState::read(&store).await?;
        if let Some(gate) = control.first_open(GateKind::Budget) {
            terms.check_unit(gate, totals).map_err(Error::Usage)?;
        }
        terms.check_totals(totals).map_err(Error::Usage)
    }

    /// Stores what a resume changes, and has the budget and the providers tried again.
    pub async fn amend(&self, run: &str, amendment: Amendment) -> Result<(), Error> {
        let store = self.store(run);
        let amending = async {
            let control = ControlState::read(&store).await?;
            // First, so that no crash leaves the checks replaced and the risk unrecorded.
            if let Some(checks) = &amendment.checks {
                let checks = checks.join("`, `");
                let text = format!("a person replaced the run's checks with `{checks}`");
                let writes = WriteBatch::risk(Risk::new(&text));
                store.try_commit(writes, Durability::Process).await?;
            }
            if amendment.changes_anything() {
                let record = ControlRecord::Amended(amendment);
                let writes =
                    WriteBatch::default().record(&Log::amendments(), control.amendments, &record);
                if !store.try_commit(writes, Durability::Disk).await? {
                    return Err(JournalError::Conflict);
                }
            }
            let open = control.open.values();
            for gate in open.filter(|gate| gate.kind.is_a_condition()) {
                let writes = WriteBatch::gate_decided(gate, Decision::approve());
                store.try_commit(writes, Durability::Disk).await?;
            }
            Ok(())
        };
        amending.await.map_err(|error| self.store_error(error))
    }
}
