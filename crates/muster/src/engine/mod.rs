//! The way in: starting and resuming runs.

mod builder;
mod diagnosis;
mod handle;
mod inspection;
mod prepare;
mod records;
mod servers;
mod watching;

use std::path::Path;
use std::sync::Arc;

use muster_journal::{Durability, JournalError, RunRow};

pub use self::builder::EngineBuilder;
pub(crate) use self::builder::{Hook, Shared};
pub use self::diagnosis::{Finding, FindingStatus};
pub use self::handle::{Control, Run};
pub use self::inspection::Inspection;
pub use self::watching::Until;
use crate::cluster::Seat;
use crate::run::{
    self, Amendment, Change, Context, DEFINITION_KEY, Definition, Resources, Standing, Trust,
    decode, store_decision,
};
use crate::team::DEFAULT_FILE;
use crate::types::text::brief;
use crate::types::time::now_millis;
use crate::{Decision, Error, Job, Report, RunStatus, Team};

/// What people name the team file by mistake.
const NEAR_NAMES: [&str; 2] = ["muster.yml", "muster.json"];
/// Letters and digits that cannot be misread for one another.
const ID_ALPHABET: &[u8] = b"23456789abcdefghjkmnpqrstvwxyz";

/// Runs teams in one workspace, on a store that any number of processes share. Clones are cheap.
///
/// Its methods need a Tokio runtime with I/O and time enabled.
///
/// ```
/// use muster::{Engine, Job, RunStatus, Task, Team};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let state = tempfile::tempdir()?;
/// let builder = Engine::builder().model("test/model", muster_testkit::Script::turns(["All done!"]));
/// # let builder = builder.home(state.path()).environment(muster::Environment::default());
/// let team = Team::new().model("test/model").task(Task::new("build", "Build it").check("exit 1"));
///
/// // What the model says does not count against a check.
/// assert_eq!(builder.build()?.run(team, Job::tasks()).await?.status, RunStatus::Failed);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Shared>);

/// What to change as a run is resumed. The default changes nothing.
#[derive(Debug, Clone, Copy, Default)]
#[must_use]
pub struct Resume(Amendment);

impl Resume {
    /// Gives failed tasks, and those that they blocked, a fresh start. Finished work stays.
    pub fn retry_failed(self) -> Self {
        Self(Amendment {
            retry_failed: true,
            ..self.0
        })
    }

    /// Sets a new total for the budget in tokens.
    pub fn max_tokens(self, tokens: u64) -> Self {
        Self(Amendment {
            tokens: Some(tokens),
            ..self.0
        })
    }

    /// Sets a new total for the budget in US dollars.
    pub fn max_cost(self, dollars: f64) -> Self {
        Self(Amendment {
            cost: Some(dollars),
            ..self.0
        })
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
        let trust = Trust::of(&self.0.workspace, &self.0.home);
        match file {
            Some(file) => {
                let path = self.0.workspace.join(file);
                if path
                    .canonicalize()
                    .is_ok_and(|named| trust.file.canonicalize().is_ok_and(|usual| usual == named))
                {
                    trust.restore();
                }
                Ok(Team::load_named(&path, file)?)
            }
            None if !trust.file.exists() => {
                // Running without it would drop its budget and gates.
                if let Some(near) = NEAR_NAMES
                    .iter()
                    .find(|name| self.0.workspace.join(name).exists())
                {
                    return Err(Error::Usage(format!(
                        "{near} is not read: name it {DEFAULT_FILE}, or pass `-t {near}`"
                    )));
                }
                trust.restore();
                Ok(Team::new())
            }
            None if !trust.holds() => Err(Error::ChangedTeamFile(DEFAULT_FILE.into())),
            None => Ok(Team::load_named(&trust.file, DEFAULT_FILE.as_ref())?),
        }
    }

    /// Runs a job until it ends or pauses at a gate.
    pub async fn run(&self, team: Team, job: Job) -> Result<Report, Error> {
        self.start(team, job).await?.finish().await
    }

    /// Starts a job. An error means that nothing was stored and no model was called.
    pub async fn start(&self, team: Team, job: Job) -> Result<Run, Error> {
        let shared = &self.0;
        job.check(&team)?;
        let mut definition = shared.define(team, job.0).await?;
        let fleet = shared.fleet_address().await?;
        // Workers have their own keys, tools and sandbox, so this process needs none.
        let resources = match fleet {
            Some(_) => shared.require_shared_store().map(|()| None)?,
            None => Some(
                shared
                    .equip(
                        &definition,
                        &shared.workspace,
                        definition.team.limits.cost.is_some(),
                    )
                    .await?,
            ),
        };
        definition.team.source = None;
        let first_task = definition
            .team
            .tasks
            .first()
            .map(|task| task.description.as_str());
        let row = RunRow {
            id: std::iter::repeat_with(|| fastrand::choice(ID_ALPHABET))
                .flatten()
                .take(10)
                .map(|byte| char::from(*byte))
                .collect(),
            workspace: shared.workspace.to_string_lossy().into_owned(),
            flow: definition.flow.name().to_owned(),
            title: brief(
                definition.flow.subject().or(first_task).unwrap_or_default(),
                100,
            ),
            status: RunStatus::Running.stored_name().to_owned(),
            created: now_millis(),
            fleet: fleet.unwrap_or_default(),
            ..RunRow::default()
        };
        let first = Change::default()
            .entry(DEFINITION_KEY, 0, &definition)
            .into_write();
        let Some(resources) = resources else {
            shared.journal.create(row.clone(), first).await?;
            shared.wake(&row).await?;
            return Ok(Run::elsewhere(self.clone(), row));
        };
        let ownership = shared
            .journal
            .claim(&row.id)
            .await?
            .ok_or_else(|| Error::RunIsLive(row.id.clone()))?;
        shared.journal.create(row.clone(), first).await?;
        Ok(Run::spawn(
            Context::load(shared.clone(), row, definition, resources, Seat::Alone).await?,
            ownership,
        ))
    }

    /// Goes on with a stored run, in the workspace that it started in. An ended run gives its stored result.
    pub async fn resume(&self, run: &str, Resume(amendment): Resume) -> Result<Run, Error> {
        let (shared, journal) = (&self.0, &*self.0.journal);
        if amendment
            .cost
            .is_some_and(|dollars| !(0.0..f64::MAX).contains(&dollars))
        {
            return Err(Error::Usage(
                "the limit on cost must be 0 or more".to_owned(),
            ));
        }
        let id = shared.find(run).await?.id;
        let ownership = journal
            .claim(&id)
            .await?
            .ok_or_else(|| Error::RunIsLive(id.clone()))?;
        let row = shared.find(&id).await?;
        let status = RunStatus::stored_in(&row);
        if status.has_ended() && !(status == RunStatus::Failed && amendment.retry_failed) {
            return Ok(Run::ended(shared.report(&id).await?));
        }
        if amendment.cost.is_some() && row.totals.unpriced_calls > 0 {
            let advice = "so its cost is unknown and cannot be limited; limit its tokens instead";
            return Err(Error::Usage(format!(
                "run {id} has called a model with no price, {advice}"
            )));
        }
        if !row.fleet.is_empty() {
            if status == RunStatus::Running && amendment != Amendment::default() {
                return Err(Error::RunIsLive(id));
            }
            shared.amend(&id, amendment).await?;
            shared.send_on(&row).await?;
            return Ok(Run::elsewhere(self.clone(), row));
        }
        let (definition, resources) = shared.reopen(&row, amendment).await?;
        shared.amend(&id, amendment).await?;
        let context = Context::load(
            shared.clone(),
            shared.find(&id).await?,
            definition,
            resources,
            Seat::Alone,
        )
        .await?;
        Ok(Run::spawn(context, ownership))
    }
}

impl Shared {
    async fn stored(&self, run: &str) -> Result<(Definition, Standing), Error> {
        let stored = self
            .journal
            .log(run, DEFINITION_KEY)
            .await?
            .pop()
            .map(|entry| entry.body)
            .unwrap_or_default();
        Ok((decode(&stored)?, Standing::read(&*self.journal, run).await?))
    }

    /// A stored run's definition, and all that it needs in this process.
    async fn reopen(
        &self,
        row: &RunRow,
        amendment: Amendment,
    ) -> Result<(Definition, Resources), Error> {
        let (definition, standing) = self.stored(&row.id).await?;
        let has_cost_limit = amendment
            .cost
            .or(standing.limits(&definition.team).1)
            .is_some();
        let resources = self
            .equip(&definition, row.workspace.as_ref(), has_cost_limit)
            .await?;
        Ok((definition, resources))
    }

    pub async fn load(self: &Arc<Self>, row: RunRow, seat: Seat) -> Result<Context, Error> {
        let (definition, resources) = self.reopen(&row, Amendment::default()).await?;
        Context::load(self.clone(), row, definition, resources, seat).await
    }

    /// Stores what a resume changes, and has the budget and the providers tried again.
    async fn amend(&self, id: &str, amendment: Amendment) -> Result<(), Error> {
        let (journal, standing) = (&*self.journal, Standing::read(&*self.journal, id).await?);
        if amendment != Amendment::default() {
            let change = Change::default().entry(
                "control/amendment",
                standing.amendments,
                &run::Control::Amended(amendment),
            );
            journal
                .commit(id, vec![change.into_write()], Durability::Disk)
                .await?;
        }
        for gate in standing
            .open
            .iter()
            .filter(|gate| gate.kind.is_a_condition())
        {
            match store_decision(journal, id, gate, Decision::approve()).await {
                Ok(()) | Err(JournalError::Conflict) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}
