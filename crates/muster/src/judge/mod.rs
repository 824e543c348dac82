//! The judge: it runs the checks on a version of the work, where no agent can reach them, and keeps
//! the evidence. The shared folder, the merge queue and every flow ask it, and nothing else runs a check.

mod bench;
mod command;
mod folder;
mod proof;
mod protected;
mod runners;
mod start;
mod worktrees;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::OnceCell;

pub(crate) use self::proof::{Change, TestSide};
use crate::runtime::{RunContext, TamperWatch};
use crate::store::records::EvidenceRecord;
use crate::store::{Log, StepKey, WriteBatch};
use crate::team::Protection;
use crate::types::text::brief;
use crate::types::{Check, CheckOutcome, Evidence, Halt, Risk, RiskKind, TestResults};
use crate::workspace::{Pool, Sessions, Site, Workdir, Workdirs, WorktreeSource};

/// A version of the work.
#[derive(Clone, Copy)]
pub(crate) enum Candidate<'a> {
    /// It is checked in a worktree of the judge's own, whose git says that it is on `branch`.
    Commit { commit: &'a str, branch: &'a str },
    /// It is checked where it lies.
    Folder(&'a Workdir),
}

/// Checks to run together.
#[derive(Clone)]
pub(crate) struct Trial<'a> {
    /// No version of the work is checked twice for one purpose.
    pub purpose: StepKey,
    /// What events call it.
    pub label: &'a str,
    pub agent: &'a str,
    pub commands: &'a [String],
    /// How long a command may take, where a task's timeout bounds it.
    pub time_left: &'a (dyn Fn(&str) -> Option<Duration> + Sync),
    /// In the merge queue: the tasks whose work has to pass a command.
    pub tasks_behind: &'a (dyn Fn(&str) -> Vec<String> + Sync),
    /// In a folder: whether the first failure ends it.
    pub stops_early: bool,
    /// In a folder: the commands that have passed on these very files, each with its tests. They run only if others
    /// change the files.
    pub settled: BTreeMap<String, Option<TestResults>>,
    /// Of a commit: whether it may use what was built for the commits that have landed.
    pub is_incremental: bool,
    /// Of a commit: whether it only tells of the one before it on the bench. It is stored apart, so it lands nothing.
    pub is_aside: bool,
    /// The groups of tests to keep to, where the runner allows that.
    pub focus: Option<&'a BTreeSet<String>>,
}

impl<'a> Trial<'a> {
    pub fn new(purpose: StepKey, label: &'a str, commands: &'a [String]) -> Self {
        Self {
            purpose,
            label,
            agent: "muster",
            commands,
            time_left: &|_| None,
            tasks_behind: &|_| Vec::new(),
            stops_early: false,
            settled: BTreeMap::new(),
            is_incremental: false,
            is_aside: false,
            focus: None,
        }
    }

    /// Of a commit: whether it may meet what earlier trials have left on the bench.
    pub fn may_be_warm(&self) -> bool {
        self.is_incremental || self.is_aside
    }
}

/// Has commits checked on other machines.
#[async_trait::async_trait]
pub(crate) trait RemoteBench: Send + Sync {
    /// `files` names the commit's evidence. Unless the trial `is_warm`, nothing is left of earlier ones.
    async fn check(
        &self,
        (commit, branch): (&str, &str),
        files: &str,
        trial: &Trial<'_>,
        is_warm: bool,
    ) -> Result<Evidence, Halt>;
}

pub(crate) struct Judge {
    pub run: Arc<RunContext>,
    pub protection: Arc<Protection>,
    pub workdirs: Workdirs,
    pub source: WorktreeSource,
    pub sessions: Arc<Sessions>,
    pub tamper_watch: Arc<TamperWatch>,
    /// Holds a folder for each trial's temporary files and caches.
    pub scratch: PathBuf,
    /// Set on a worker that shares no folder with the others.
    pub site: Option<Arc<Site>>,
    /// Set on such a run's conductor, which fills no worktree itself.
    pub remote_bench: Option<Arc<dyn RemoteBench>>,
    pub state: JudgeState,
}

#[derive(Default)]
pub(crate) struct JudgeState {
    pool: OnceCell<Pool>,
    /// Held through a trial that is stored by its files. It says whether all that is on the bench comes from landed work.
    is_bench_trusted: tokio::sync::Mutex<bool>,
    /// Scratch folders that only passing checks have used.
    idle_scratch: Mutex<Vec<PathBuf>>,
}

impl Judge {
    /// The name under which a candidate's evidence is stored: its tree, or its folder's fingerprint.
    pub async fn files_of(&self, candidate: Candidate<'_>) -> Result<String, Halt> {
        match candidate {
            Candidate::Commit { commit, .. } => {
                Ok(self.pool().await?.repository.git.tree_of(commit).await?)
            }
            Candidate::Folder(workdir) => workdir.fingerprint().await,
        }
    }

    /// All that is known of these files, oldest first.
    pub async fn evidence_of(&self, files: &str) -> Result<Vec<EvidenceRecord>, Halt> {
        Ok(self
            .run
            .recorder
            .store()
            .read(&Log::evidence(files))
            .await?)
    }

    /// Checks a candidate, unless these files have been checked for this purpose.
    pub async fn judge(
        &self,
        candidate: Candidate<'_>,
        trial: &Trial<'_>,
    ) -> Result<Evidence, Halt> {
        let mut is_bench_trusted = self.state.is_bench_trusted.lock().await;
        let mut files = self.files_of(candidate).await?;
        if trial.is_aside {
            files.push_str("/aside");
        }
        let mut known = self.evidence_of(&files).await?;
        let serves = |record: &&EvidenceRecord| {
            record.purpose == trial.purpose && record.evidence.covers(trial.commands)
        };
        if let Some(record) = known.iter().rfind(serves) {
            return Ok(record.evidence.clone());
        }
        let evidence = match candidate {
            Candidate::Commit { commit, branch } if trial.is_aside => {
                Box::pin(self.check_on_a_bench(commit, branch, &files, trial, true)).await?
            }
            Candidate::Commit { commit, branch } => {
                let is_warm = std::mem::take(&mut *is_bench_trusted) && trial.is_incremental;
                let evidence =
                    Box::pin(self.check_on_a_bench(commit, branch, &files, trial, is_warm)).await?;
                self.note_flakes(&known, &evidence);
                evidence
            }
            Candidate::Folder(workdir) => {
                let evidence = Box::pin(self.check_folder_as_it_is(workdir, &files, trial)).await?;
                // The checks may have written to it, and it is these files that will be asked about.
                files = workdir.fingerprint().await?;
                known = self.evidence_of(&files).await?;
                evidence
            }
        };
        let record = EvidenceRecord {
            purpose: trial.purpose.clone(),
            label: trial.label.to_owned(),
            // Only what was asked for is sure: a worker may have begun the trial for an earlier conductor.
            is_fresh: matches!(candidate, Candidate::Commit { .. }) && !trial.may_be_warm(),
            evidence,
        };
        let writes =
            WriteBatch::default().record(&Log::evidence(&files), known.len() as u32, &record);
        self.run.recorder.record(writes);
        self.run.recorder.flush().await;
        Ok(record.evidence)
    }

    /// As [`Self::judge`], for a step of a run, which gives the same result however the work changes later.
    pub async fn check_step(
        &self,
        candidate: Candidate<'_>,
        trial: &Trial<'_>,
    ) -> Result<Evidence, Halt> {
        if let Candidate::Folder(workdir) = candidate {
            return Box::pin(self.check_folder(workdir, trial)).await;
        }
        let mut checks = Vec::new();
        for (index, command) in trial.commands.iter().enumerate() {
            let work = async {
                let evidence = self.judge(candidate, trial).await?;
                let check = evidence.result_of(command).cloned();
                check.ok_or_else(|| Halt::failed(format!("the check `{command}` has no result")))
            };
            checks.push(
                self.run
                    .durable
                    .once(&Log::check(&trial.purpose, index), work)
                    .await?,
            );
        }
        Ok(Evidence::of(checks))
    }

    /// Says that the last commit to be checked is on the branch, so that the next may use what was built for it.
    pub async fn trust_bench(&self) {
        *self.state.is_bench_trusted.lock().await = true;
    }

    /// Says that the last commit to be checked will not land as it is.
    pub async fn distrust_bench(&self) {
        *self.state.is_bench_trusted.lock().await = false;
    }

    fn note_flakes(&self, earlier: &[EvidenceRecord], now: &Evidence) {
        for Check { command, .. } in now.checks.iter().filter(|check| check.passed) {
            let mut results = earlier
                .iter()
                .filter_map(|record| record.evidence.result_of(command));
            if results.any(|result| result.outcome == CheckOutcome::Failed) {
                let text = format!(
                    "the check `{}` is flaky: it failed and then passed on the same files",
                    brief(command, 200)
                );
                self.run
                    .risks
                    .raise(Risk::about(RiskKind::FlakyCheck, command, &text));
            }
        }
    }
}
