//! What the parts of one live run share.

mod budget;
mod driver;
mod gates;
mod place;
mod recorder;
mod resources;
mod standing;
mod tamper;

use std::path::PathBuf;
use std::sync::Arc;

use muster_journal::{JournalError, RunRow};
use muster_model::{Endpoint, Health};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};

pub(crate) use self::budget::{Budget, Demand};
pub(crate) use self::driver::drive;
pub(crate) use self::gates::{Gates, store_decision};
pub(crate) use self::place::{Place, Places};
pub(crate) use self::recorder::{Change, Recorder};
pub(crate) use self::resources::{Grant, Resources};
pub(crate) use self::standing::{Amendment, Control, Ending, Standing};
pub(crate) use self::tamper::{Tripwire, Trust};
use crate::agent::Setups;
use crate::cluster::Seat;
use crate::collaboration::{Blackboard, Bus};
use crate::engine::Shared;
use crate::flows::Reason;
use crate::job::Flow;
use crate::types::text::brief;
use crate::{Agent, Error, EventKind, Halt, Team};

pub(crate) const DEFINITION_KEY: &str = "definition";

/// All that a run is started with. It is stored, so that editing a file never changes a run under way.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Definition {
    pub flow: Flow,
    /// With its built-in agents and its default model filled in.
    pub team: Team,
    pub team_file: Option<PathBuf>,
    pub sandboxed: bool,
}

pub(crate) struct Context {
    pub id: String,
    pub engine: Arc<Shared>,
    pub flow: Flow,
    pub team: Team,
    pub resources: Resources,
    pub recorder: Recorder,
    pub gates: watch::Sender<Gates>,
    pub budget: Budget,
    pub health: Health,
    pub places: Places,
    pub setups: Setups,
    pub bus: Bus,
    pub blackboard: Blackboard,
    pub tripwire: Tripwire,
    pub interrupt: Arc<Notify>,
    pub seat: Seat,
    is_sandboxed: bool,
    /// How often failed work has been given a fresh start.
    pub epoch: u32,
}

impl Context {
    /// Reads a run's shared state from the journal.
    pub async fn load(
        engine: Arc<Shared>,
        row: RunRow,
        definition: Definition,
        resources: Resources,
        seat: Seat,
    ) -> Result<Self, Error> {
        let journal = &*engine.journal;
        let standing = Standing::read(journal, &row.id).await?;
        let places = Places::open(&engine, &row, &definition, &resources.keys)?;
        Ok(Self {
            recorder: Recorder::new(
                engine.journal.clone(),
                &row,
                &engine.hooks,
                seat.is_worker(),
            ),
            epoch: standing.epoch,
            gates: watch::Sender::new(Gates::new(
                standing,
                engine.decider.is_some() && matches!(seat, Seat::Alone),
            )),
            budget: Budget::new(row.totals),
            health: Health::default(),
            setups: Setups::read(journal, &row.id).await?,
            bus: Bus::read(journal, &row.id).await?,
            blackboard: Blackboard::read(journal, &row.id).await?,
            tripwire: Tripwire::set(
                &row.id,
                places.main.workspace.root(),
                &definition,
                &engine.home,
            ),
            interrupt: Arc::default(),
            id: row.id,
            is_sandboxed: definition.sandboxed,
            flow: definition.flow,
            team: definition.team,
            places,
            resources,
            engine,
            seat,
        })
    }

    /// The change that moves the run to `running`.
    pub fn opening(&self, from: &'static [&'static str]) -> Change {
        if !self.is_sandboxed {
            self.risk("the sandbox is off, so commands can do all that you can");
        }
        let models: std::collections::BTreeSet<String> = self
            .resources
            .endpoints
            .values()
            .map(|endpoint| endpoint.id.clone())
            .collect();
        Change::default().start(from, Vec::from_iter(models), self.limits())
    }

    /// An agent's models, in their fallback order.
    pub fn endpoints_of<'a>(&'a self, agent: &'a Agent) -> impl Iterator<Item = &'a Endpoint> {
        let names = if agent.model.is_empty() {
            &self.team.model
        } else {
            &agent.model
        };
        names
            .iter()
            .filter_map(|name| self.resources.endpoints.get(name))
    }

    /// One log of this run, decoded.
    pub async fn log<T: DeserializeOwned>(&self, key: &str) -> Result<Vec<T>, Halt> {
        let entries = self.engine.journal.log(&self.id, key).await?;
        Ok(entries
            .iter()
            .map(|entry| decode(&entry.body))
            .collect::<Result<_, _>>()?)
    }

    /// Does `work` unless its result is stored under `key`. A crash in the middle of it means that it runs again.
    pub async fn once<T, F>(&self, key: &str, work: F) -> Result<T, Halt>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<(T, Change), Halt>>,
    {
        let key = format!("once/{key}");
        if let Some(stored) = self.log(&key).await?.pop() {
            return Ok(stored);
        }
        let (value, change) = work.await?;
        self.recorder.record(change.entry(key, 0, &value));
        self.recorder.flush().await;
        Ok(value)
    }

    /// Records a risk, unless the run has it already.
    pub fn risk(&self, text: &str) {
        let text = brief(text, 600);
        if self.note_risk(&text) {
            self.recorder.record(risk(text));
        }
    }

    fn note_risk(&self, text: &str) -> bool {
        let mut is_new = false;
        self.gates.send_if_modified(|gates| {
            is_new = gates.standing.add_risk(text);
            false
        });
        is_new
    }

    pub fn risks(&self) -> Vec<String> {
        self.gates.borrow().standing.risks.clone()
    }

    /// Whether a person has to allow each call of this tool.
    pub fn gates_tool(&self, tool: &str) -> bool {
        self.team
            .approve
            .iter()
            .any(|gated| self.resources.granted_by(gated, false).contains(&tool))
    }
}

pub(crate) fn risk(text: String) -> Change {
    let key = format!("control/risk/{:.16}", muster_tools::digest(&text));
    Change::default()
        .entry(key, 0, &Control::Risk(text.clone()))
        .event(EventKind::Risk { text })
        .if_absent()
}

/// A key under `prefix` that no other worker will pick.
pub(crate) fn unique_key(prefix: &str) -> String {
    format!("{prefix}{:016x}", fastrand::u64(..))
}

pub(crate) fn decode<T: DeserializeOwned>(body: &str) -> Result<T, JournalError> {
    serde_json::from_str(body).map_err(|error| {
        JournalError::Unavailable(format!(
            "the store has an entry that is damaged, or that a newer muster wrote: {error}"
        ))
    })
}

/// Any text as one segment of a key, short enough for an index.
pub(crate) fn segment(text: &str) -> String {
    if text.len() > 200 {
        return muster_tools::digest(text);
    }
    text.replace('%', "%25")
        .replace('/', "%2F")
        .replace('\0', "%00")
}

impl From<JournalError> for Halt {
    fn from(error: JournalError) -> Self {
        Self(Reason::Store(error))
    }
}
