//! Whether the work as a whole may count as done: the run's checks, the checks of tasks that later
//! work may have broken, and `protect`.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::history::History;
use super::{CheckSite, Checker, TaskGraph};
use crate::runtime::{Risks, RunChanges, Toolbox, WorkPeriods};
use crate::store::records::{Origin, ProtectedFiles, StartRecord, Verification, VerificationPlan};
use crate::store::{Change, Log, Recorder, StepKey};
use crate::team::{Protection, Team};
use crate::types::text::{brief, quoted};
use crate::types::{Check, Halt, TaskStatus};
use crate::workspace::Workdir;

const LISTED_FILES: usize = 10;

pub(crate) struct Verifier {
    pub team: Arc<Team>,
    pub origin: Arc<Origin>,
    pub protection: Arc<Protection>,
    pub workdir: Workdir,
    pub checker: Arc<Checker>,
    pub changes: Arc<RunChanges>,
    pub periods: Arc<WorkPeriods>,
    pub toolbox: Arc<Toolbox>,
    pub risks: Arc<Risks>,
    pub recorder: Arc<Recorder>,
    /// Whether the run had made a model call before this process took it.
    pub was_under_way: bool,
}

/// How the risk starts that a task's check may fail at the end.
pub(crate) fn lapsed_check(command: &str, task: &str) -> String {
    let (command, task) = (brief(command, 200), quoted(task));
    format!("the check `{command}` of task {task} no longer passes")
}

impl Verification {
    /// Why the work is not done, if it is not.
    pub(crate) fn problem(&self) -> Option<String> {
        if !self.protected.is_empty() {
            let shown = &self.protected[..self.protected.len().min(LISTED_FILES)];
            return Some(format!(
                "{} protected file(s) differ: {}",
                self.protected.len(),
                shown.join(", ")
            ));
        }
        if let Some(check) = self.checks.iter().find(|check| !check.passed) {
            return Some(format!("the check `{}` fails", brief(&check.command, 200)));
        }
        let (task, check) = self.broken.first()?;
        Some(format!(
            "later work broke the check of task {}: {}",
            quoted(task),
            check.failure()?
        ))
    }
}

impl Verifier {
    /// Runs the checks and notes the files, once, before the first model call.
    pub async fn start(&self) -> Result<StartRecord, Halt> {
        let may_change_files = self.toolbox.has_side_effects();
        if self.team.checks.is_empty() && self.protection.is_empty() && !may_change_files {
            return Ok(StartRecord::default());
        }
        let work = async {
            let mut start = StartRecord::default();
            // A run of format 1, or one whose checks were given later, has no start left to look at.
            if self.was_under_way {
                return Ok((start, Change::default()));
            }
            // The checks come first, so that what they leave behind is not taken for the agents' work.
            start.checks = self
                .run_checks(&StepKey::run_checks("start"), &self.team.checks)
                .await?;
            if !self.protection.is_empty() {
                start.protected = self.workdir.protected_files(&self.protection).await?;
                self.warn_of_inherited_changes(&start.protected);
            }
            if may_change_files {
                start.files = self.changes.changes.start().await?;
            }
            Ok((start, Change::default()))
        };
        let start = self.checker.steps.once(&Log::start(), work).await?;
        self.changes.start.get_or_init(|| start.files.clone());
        self.periods.begin().await?;
        Ok(start)
    }

    /// A change that failed an earlier run must not quietly become this run's starting point.
    pub fn warn_of_inherited_changes(&self, now: &ProtectedFiles) {
        let Some(before) = &self.origin.protected else {
            return;
        };
        let paths: BTreeSet<&String> = before.keys().chain(now.digests.keys()).collect();
        let changed = paths
            .into_iter()
            .filter(|path| before.get(*path) != now.digests.get(*path));
        let shown: Vec<&str> = changed.take(LISTED_FILES).map(String::as_str).collect();
        if !shown.is_empty() {
            self.risks.record(&format!(
                "protected files differ from when run {} began, and are taken as they are now: {}",
                self.origin.parent,
                shown.join(", ")
            ));
        }
    }

    /// The verification of the files as they stand. The last one serves if nothing has changed since.
    pub async fn verify(
        &self,
        start: &StartRecord,
        graph: Option<&TaskGraph>,
    ) -> Result<Verification, Halt> {
        let tasks_have_checks =
            graph.is_some_and(|graph| graph.tasks.iter().any(|task| !task.checks.is_empty()));
        if self.team.checks.is_empty() && self.protection.is_empty() && !tasks_have_checks {
            return Ok(Verification::default());
        }
        self.recorder.flush().await;
        let store = self.recorder.store();
        let mut plan = VerificationPlan {
            epoch: self.checker.steps.epoch,
            attempts: graph.map_or(0, TaskGraph::attempts),
            fingerprint: self.workdir.fingerprint().await?,
            checks: self.team.checks.clone(),
            task_checks: Vec::new(),
        };
        let history = History::read(store, &self.toolbox, &self.workdir).await?;
        let plans = store.read(&Log::verification_plans()).await?;
        let mut number = plans.len();
        let last = plans.last().filter(|last| {
            (last.epoch, last.attempts, &last.checks) == (plan.epoch, plan.attempts, &plan.checks)
                && !history.has_writes_after_the_checks(&StepKey::run_checks(number))
        });
        let finished = store.last(&Log::verification(number)).await?;
        match (last, finished) {
            (Some(_), Some(finished)) if finished.fingerprint == plan.fingerprint => {
                return self.with_protected_changes(finished, start).await;
            }
            (Some(cut), None) if cut.fingerprint == plan.fingerprint => plan = cut.clone(),
            _ => {
                if let Some(graph) = graph.filter(|_| tasks_have_checks) {
                    plan.task_checks = history.outdated_checks(graph).await?;
                    plan.task_checks
                        .retain(|command| !self.team.checks.contains(command));
                }
                self.recorder.record(Change::default().record(
                    &Log::verification_plans(),
                    number as u32,
                    &plan,
                ));
                number += 1;
            }
        }
        let key = StepKey::run_checks(number);
        let work = async {
            Ok((
                self.carry_out(&key, &plan, graph, &history).await?,
                Change::default(),
            ))
        };
        let verification = self
            .checker
            .steps
            .once(&Log::verification(number), work)
            .await?;
        self.with_protected_changes(verification, start).await
    }

    /// Never stored, since the fingerprint follows ignore rules that an agent can change.
    async fn with_protected_changes(
        &self,
        mut verification: Verification,
        start: &StartRecord,
    ) -> Result<Verification, Halt> {
        if !self.protection.is_empty() {
            verification.protected = self
                .workdir
                .protected_changes(&self.protection, &start.protected)
                .await?;
        }
        Ok(verification)
    }

    async fn carry_out(
        &self,
        key: &StepKey,
        plan: &VerificationPlan,
        graph: Option<&TaskGraph>,
        history: &History<'_>,
    ) -> Result<Verification, Halt> {
        let mut checks = self
            .run_checks(key, &[&plan.checks[..], &plan.task_checks].concat())
            .await?;
        let of_tasks = checks.split_off(plan.checks.len());
        let mut broken = Vec::new();
        for check in of_tasks.into_iter().filter(|check| !check.passed) {
            if let Some(graph) = graph
                && let Some(task) = self.task_that_needs(&check, graph, history).await?
            {
                broken.push((task, check));
            }
        }
        Ok(Verification {
            checks,
            broken,
            protected: Vec::new(),
            fingerprint: self.workdir.fingerprint().await?,
        })
    }

    /// A task for which this failing check should still pass. If there is none, it is only a risk.
    async fn task_that_needs(
        &self,
        check: &Check,
        graph: &TaskGraph,
        history: &History<'_>,
    ) -> Result<Option<String>, Halt> {
        let mut first_excuse = None;
        for index in graph.with_status(TaskStatus::Done) {
            let task = &graph.tasks[index];
            if !task.checks.contains(&check.command) {
                continue;
            }
            let excuse = if let Some(writer) = history.dependant_that_wrote(graph, index).await? {
                format!(
                    "{}, which depends on it, has changed files since",
                    quoted(writer)
                )
            } else if graph.progress(index).is_excused_from(&check.command) {
                "it did not have to in the run that the task is reused from".to_owned()
            } else if history.had_background_processes(graph, index).await? {
                "it passed beside processes that the agent had left running".to_owned()
            } else {
                return Ok(Some(task.id.clone()));
            };
            first_excuse.get_or_insert((&task.id, excuse));
        }
        if let Some((task, excuse)) = first_excuse {
            let lapse = lapsed_check(&check.command, task);
            self.risks.record(&format!("{lapse}: {excuse}"));
        }
        Ok(None)
    }

    async fn run_checks(&self, key: &StepKey, commands: &[String]) -> Result<Vec<Check>, Halt> {
        let site = CheckSite::of_the_engine(key, key.as_str(), &self.workdir);
        self.checker.check_all(&site, commands).await
    }
}
