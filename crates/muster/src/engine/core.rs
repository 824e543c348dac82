//! What all runs of one engine share.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use muster_journal::{Journal, JournalError, Ownership, RunRow};
use muster_model::{Environment, Model};
use muster_tools::AnyTool;

use super::Launcher;
use crate::flows::CustomFlow;
use crate::git::Git;
use crate::runtime::{GateCallback, MemoryStore, Notifier};
use crate::store::records::{Definition, Project};
use crate::store::{Hook, RunStore};
use crate::team::{PersonalConfig, Team};
use crate::types::text::quoted;
use crate::types::{Error, TeamError};
use crate::workspace::{Workdirs, WorktreeSource, temp_folders};

pub(crate) struct EngineCore {
    pub home: PathBuf,
    pub workspace: PathBuf,
    pub environment: Environment,
    pub journal: Arc<dyn Journal>,
    /// Whether other machines can reach the journal.
    pub store_is_shared: bool,
    pub launcher: Box<dyn Launcher>,
    pub memory: Arc<dyn MemoryStore>,
    pub models: HashMap<String, Arc<dyn Model>>,
    pub tools: Vec<AnyTool>,
    pub flows: HashMap<String, CustomFlow>,
    pub on_gate: Option<GateCallback>,
    pub hooks: Vec<Hook>,
    pub reads_config: bool,
    /// Beside the providers' keys.
    pub secrets: Vec<String>,
}

impl EngineCore {
    pub fn store(&self, run: &str) -> RunStore {
        RunStore::new(self.journal.clone(), run)
    }

    pub async fn find(&self, id_or_prefix: &str) -> Result<RunRow, Error> {
        let mut rows = self.journal.runs(id_or_prefix, None, 2).await?;
        let problem = match rows.pop() {
            Some(row) if rows.is_empty() && !id_or_prefix.is_empty() => return Ok(row),
            Some(_) => "several runs start with",
            None => "there is no run",
        };
        let id = quoted(id_or_prefix);
        Err(Error::UnknownRun(format!("{problem} {id}")))
    }

    /// Keeps every other process from driving the run.
    pub async fn claim(&self, run: &str) -> Result<Ownership, Error> {
        let claim = self.journal.claim(run).await?;
        claim.ok_or_else(|| Error::RunIsLive(run.to_owned()))
    }

    pub fn git(&self, workspace: impl AsRef<Path>) -> Git {
        Git::new(self.environment.clone(), workspace.as_ref().to_owned())
    }

    pub async fn find_store(&self, id_or_prefix: &str) -> Result<RunStore, Error> {
        Ok(self.store(&self.find(id_or_prefix).await?.id))
    }

    /// Read afresh each time, so that a server sees an edit.
    pub fn config(&self) -> Result<PersonalConfig, TeamError> {
        match self.reads_config {
            true => PersonalConfig::load(&self.environment),
            false => Ok(PersonalConfig::default()),
        }
    }

    pub fn with_config(&self, mut team: Team) -> Result<Team, TeamError> {
        self.config()?.fill(&mut team, &self.environment);
        Ok(team)
    }

    pub fn notifier(&self, team: &Team, row: &RunRow) -> Result<Option<Notifier>, TeamError> {
        let notifier = |command| Notifier::new(command, &self.environment, &row.id, &row.title);
        Ok(match &team.notify {
            Some(command) => Some(notifier(command)),
            None => self.config()?.notify().map(notifier),
        })
    }

    /// For a write that failed.
    pub fn store_error(&self, error: JournalError) -> Error {
        store_error(&self.home, &error)
    }
}

/// `keys` are the values that must reach no command.
pub(super) async fn open_workdirs(
    run: &str,
    source: &WorktreeSource,
    definition: &Definition,
    keys: &[String],
) -> Result<Workdirs, Error> {
    // The stored one has the paths of the person's machine.
    let project = match definition
        .project
        .clone()
        .filter(|_| source.packs.is_none())
    {
        Some(project) => project,
        None => Project::survey(&source.git, source.base()).await,
    };
    let opened = Workdirs::open(run, source, definition, project, keys).await;
    let root = source.git.folder().display();
    opened.map_err(|why| Error::Usage(format!("the workspace {root} cannot be opened: {why}")))
}

/// Commands can fill the store's disk through their temporary folders, where nobody would look.
pub(super) fn store_error(home: &Path, error: &JournalError) -> Error {
    let temp = temp_folders(home);
    if error.may_be_a_full_disk() && temp.exists() {
        let advice = format!(
            "Commands keep their temporary files in {}, which you can empty",
            temp.display()
        );
        return Error::Store(format!("{error}. {advice}"));
    }
    Error::Store(error.to_string())
}
