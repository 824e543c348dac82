//! The checks before any work, and those of the finished branch.

use std::collections::HashSet;

use indexmap::IndexSet;
use muster_tools::{digest, lock};

use super::{MergeQueue, QUEUE_SLOT};
use crate::graph::{TaskGraph, lapsed_check};
use crate::store::records::{StartRecord, Verification};
use crate::store::{Change, Log, StepKey};
use crate::types::text::quoted;
use crate::types::{Check, Halt, TaskStatus};

impl MergeQueue {
    /// Tries the setup and the checks on the base, and then makes the branch.
    pub async fn start(&self, title: &str) -> Result<StartRecord, Halt> {
        let first = async {
            let checks = self.check_the_base().await?;
            self.warn_of_the_checkout().await?;
            Ok((
                StartRecord {
                    checks,
                    ..StartRecord::default()
                },
                Change::default(),
            ))
        };
        let start = self
            .services
            .checker
            .steps
            .once(&Log::start(), first)
            .await?;
        self.open_branch(title).await?;
        Ok(start)
    }

    async fn check_the_base(&self) -> Result<Vec<Check>, Halt> {
        let commands = &self.services.team.checks;
        if commands.is_empty() && self.services.source.settings.setup.is_none() {
            return Ok(Vec::new());
        }
        let trial = self
            .try_out(self.base(), commands, StepKey::run_checks("start").as_str())
            .await?;
        trial
            .failed_setup
            .map_or(Ok(trial.checks), |failure| Err(Halt::failed(failure)))
    }

    async fn warn_of_the_checkout(&self) -> Result<(), Halt> {
        let services = &self.services;
        let mut risks = services.team.worktree_warnings();
        if services.source.leaves_changes_behind().await? {
            risks.push(
                "your uncommitted changes are not in the worktrees, which start from HEAD"
                    .to_owned(),
            );
        }
        risks.iter().for_each(|risk| services.risks.record(risk));
        Ok(())
    }

    /// Runs the run's checks and those of its tasks on the queue's worktree, made anew so that it has no
    /// file from an agent or an earlier check.
    pub async fn verify(&self, graph: Option<&TaskGraph>) -> Result<Verification, Halt> {
        let of_the_run = &self.services.team.checks;
        let mut commands: IndexSet<&String> = of_the_run.iter().collect();
        if let Some(graph) = graph {
            commands.extend(
                graph
                    .with_status(TaskStatus::Done)
                    .into_iter()
                    .flat_map(|task| &graph.tasks[task].checks),
            );
        }
        let commands: Vec<String> = commands.into_iter().cloned().collect();
        self.move_branch().await?;
        if commands.is_empty() {
            return Ok(Verification::default());
        }
        let (tip, steps) = (self.tip(), &self.services.checker.steps);
        let attempts = graph.map_or(0, TaskGraph::attempts);
        let what = digest(format!("{tip} {} {attempts} {commands:?}", steps.epoch));
        let work = async {
            let label = StepKey::run_checks(graph.map_or(0, |graph| graph.additions) + 1);
            let results = self.check_afresh(&tip, &commands, label.as_str()).await?;
            let (checks, of_tasks): (Vec<_>, Vec<_>) = results
                .into_iter()
                .partition(|check| of_the_run.contains(&check.command));
            let failed = of_tasks.into_iter().filter(|check| !check.passed);
            let broken = failed
                .filter_map(|check| Some((self.task_that_needs(&check, graph?)?, check)))
                .collect();
            Ok((
                Verification {
                    checks,
                    broken,
                    ..Verification::default()
                },
                Change::default(),
            ))
        };
        steps
            .once(&Log::verification(format!("{what:.16}")), work)
            .await
    }

    async fn check_afresh(
        &self,
        commit: &str,
        commands: &[String],
        label: &str,
    ) -> Result<Vec<Check>, Halt> {
        let _turn = self.turn.lock().await;
        let worktree = self.pool().await?.worktree(QUEUE_SLOT);
        worktree.remove().await?;
        let checked = self.check_in(&worktree, commit, commands, label).await?;
        if let Some(changes) = checked.changes() {
            self.services.risks.record(&changes);
        }
        Ok(checked.checks)
    }

    /// A task for which this failing check should still pass. If there is none, it is only a risk.
    fn task_that_needs(&self, check: &Check, graph: &TaskGraph) -> Option<String> {
        let mut excuse = None;
        for index in graph.with_status(TaskStatus::Done) {
            let task = &graph.tasks[index];
            if task.checks.contains(&check.command) {
                let why = match self.dependant_that_landed_changes(graph, index) {
                    Some(writer) => format!(
                        "{}, which depends on it, has changed files since",
                        quoted(writer)
                    ),
                    None if graph.progress(index).is_excused_from(&check.command) => {
                        "it did not have to in the run that the task is reused from".to_owned()
                    }
                    None => return Some(task.id.clone()),
                };
                excuse.get_or_insert((&task.id, why));
            }
        }
        let (task, why) = excuse?;
        let lapse = lapsed_check(&check.command, task);
        self.services.risks.record(&format!("{lapse}: {why}"));
        None
    }

    fn dependant_that_landed_changes<'g>(
        &self,
        graph: &'g TaskGraph,
        task: usize,
    ) -> Option<&'g str> {
        let state = lock(&self.state);
        let mut reached = graph.shape.feeds[task].clone();
        let mut seen = HashSet::new();
        while let Some(dependant) = reached.pop() {
            let id = &graph.tasks[dependant].id;
            if state.commit_of(id).is_some() {
                return Some(id);
            }
            if seen.insert(dependant) {
                reached.extend(&graph.shape.feeds[dependant]);
            }
        }
        None
    }
}
