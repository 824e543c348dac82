//! A stored run, as the commands that act on one read it.

use muster_journal::{Durability, JournalError, RunRow};

use super::Engine;
use super::changes::repository_error;
use super::run_branch::{Branch, read_branch};
use crate::git::RunRefs;
use crate::graph::{lapse_subject, left_processes_running};
use crate::store::records::{Baseline, Definition, Origin, RunOptions, StartRecord};
use crate::store::{ControlState, Log, QueueState, RunStore, StoredGraph, WriteBatch};
use crate::team::Task;
use crate::types::{Assessment, Error, Risk, RiskKind, RunStatus, TaskStatus};
use crate::workspace::WorktreeSource;

pub(super) struct StoredRun {
    pub row: RunRow,
    pub status: RunStatus,
    pub store: RunStore,
    /// With its checks as they last stood.
    pub definition: Definition,
    pub control: ControlState,
    pub branch: Option<Branch>,
    pub source: WorktreeSource,
    pub refs: RunRefs,
}

impl StoredRun {
    pub async fn read(engine: &Engine, run: &str) -> Result<Self, Error> {
        let status = engine.summary(run).await?.status;
        let mut row = engine.0.find(run).await?;
        let store = engine.0.store(&row.id);
        let (definition, _) = engine.0.stored(&row.id).await?;
        let mut to_fetch = None;
        if let Some(remote) = &definition.remote
            && let Some(checkout) = engine.0.checkout_for(&row, remote).await
        {
            row.workspace = checkout.to_string_lossy().into_owned();
            to_fetch = Some(remote.clone());
        }
        let source = engine.0.worktree_source(&definition.team, &row.workspace);
        let branch = read_branch(&store, &row.flow).await?;
        let tip_ref = branch.as_ref().map_or(RunRefs::TIP, |own| &own.tip_ref);
        let run = Self {
            refs: RunRefs::new(source.git.clone(), &row.id).with_tip_ref(tip_ref),
            control: ControlState::read(&store).await?,
            row,
            status,
            store,
            definition,
            branch,
            source,
        };
        if let Some(remote) = to_fetch {
            run.fetch(&remote).await.map_err(repository_error)?;
        }
        Ok(run)
    }

    /// An error that says what is wrong with the run.
    pub fn refusal(&self, what: &str) -> Error {
        Error::Usage(format!("run {} {what}", self.row.id))
    }

    pub async fn record_risks(&self, texts: Vec<String>) -> Result<(), JournalError> {
        for text in texts {
            let writes = WriteBatch::risk(Risk::new(&text));
            self.store.try_commit(writes, Durability::Disk).await?;
        }
        Ok(())
    }

    pub fn origin(&self) -> Origin {
        self.definition.origin.clone().unwrap_or_default()
    }

    /// What it was given besides its team file.
    pub fn given(&self) -> RunOptions {
        let mut given = self.definition.given.clone();
        if let Some(replacements) = &self.control.checks {
            given.overrides.checks.clone_from(replacements);
            given.overrides.without_checks = false;
        }
        given
    }

    /// Of what a merge of its branch would still bring.
    pub async fn unmerged_work(&self) -> Result<Option<Assessment>, Error> {
        let Some(branch) = &self.branch else {
            return Ok(None);
        };
        let has_no_work = branch.commit == branch.base && self.origin().unmerged.is_none();
        if has_no_work || self.is_in_the_checkout(branch).await.unwrap_or(false) {
            return Ok(None);
        }
        let earlier = self.origin().unmerged;
        let last = self
            .control
            .ending
            .as_ref()
            .and_then(|ending| ending.assessment.clone());
        Ok(match (self.definition.has_a_queue, last) {
            (true, Some(last)) if last.proof.is_some() => Some(last),
            (true, _) => Some(
                QueueState::read(&self.store)
                    .await?
                    .assessment(earlier.as_ref()),
            ),
            // What a delivery that was not done has on its branch is judged again.
            (false, last) => last.filter(|_| self.status == RunStatus::Done).or(earlier),
        })
    }

    /// Its start, where it left work in a shared folder that has not passed the judge.
    pub async fn open_baseline(&self) -> Result<Option<Baseline>, Error> {
        let assessment = self
            .control
            .ending
            .as_ref()
            .and_then(|ending| ending.assessment.as_ref());
        let has_passed =
            assessment.is_some_and(|own| own.proof.is_some() && own.objection().is_none());
        if has_passed || self.status == RunStatus::Done || self.branch.is_some() {
            return Ok(None);
        }
        let own = self
            .store
            .last(&Log::start())
            .await?
            .map(StartRecord::baseline);
        let baseline = self.origin().baseline.or(own);
        if let Some(tree) = baseline
            .as_ref()
            .and_then(|baseline| baseline.tree.as_ref())
            && !self.source.git.holds("cat-file -e", &[tree]).await?
        {
            return Ok(None);
        }
        Ok(baseline)
    }

    pub async fn graph(&self) -> Result<StoredGraph, Error> {
        Ok(StoredGraph::read(&self.store, &self.definition.team.tasks).await?)
    }

    /// A later run sees neither the dependant that wrote after these checks, nor the processes that they needed.
    pub async fn excused_checks(
        &self,
        graph: &StoredGraph,
        task: &Task,
    ) -> Result<Vec<String>, Error> {
        let mut checks = task.checks.clone();
        let progress = graph.progress.tasks.get(&task.id);
        let Some(progress) = progress.filter(|_| !checks.is_empty()) else {
            return Ok(Vec::new());
        };
        let attempt = graph.key.attempt(&task.id, progress.attempts);
        let may_be_excused = progress.status == TaskStatus::Done && !self.definition.has_a_queue;
        if may_be_excused && left_processes_running(&self.store, &attempt).await? {
            return Ok(checks);
        }
        checks.retain(|command| {
            let lapse = lapse_subject(&task.id, command);
            let mut risks = self.control.risks.iter();
            progress.is_excused_from(command)
                || risks.any(|risk| risk.is_about(RiskKind::LapsedCheck, &lapse))
        });
        Ok(checks)
    }

    /// The checks of its tasks that its finished work had to pass.
    pub async fn task_checks(&self) -> Result<Vec<String>, Error> {
        let graph = self.graph().await?;
        let tasks = match graph.tasks.is_empty() {
            true => &self.definition.team.tasks,
            false => &graph.tasks,
        };
        let mut checks = Vec::new();
        for task in tasks {
            let excused = self.excused_checks(&graph, task).await?;
            let required = task.checks.iter().filter(|check| !excused.contains(check));
            checks.extend(required.cloned());
        }
        Ok(checks)
    }
}
