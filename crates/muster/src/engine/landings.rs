//! Reading what the merge queue did with each task's work.

use std::collections::HashMap;

use indexmap::IndexSet;
use serde::Serialize;

use super::Engine;
use super::stored_run::StoredRun;
use crate::store::Log;
use crate::store::records::{LandedTask, LandingRefusal, QueueRecord};
use crate::types::{Check, Error};

/// What became of work that was offered to the merge queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "describe", derive(ts_rs::TS, utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LandingOutcome {
    /// It is on the branch.
    Landed,
    /// It conflicted with what had landed meanwhile.
    Conflict,
    /// It passed alone, and failed together with what had landed meanwhile.
    BrokenByMerge,
    /// It failed a check, touched a protected file or has conflict markers.
    Failed,
    /// It passed its checks, and was held for a review.
    Held,
}

/// One try at landing a task's work.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "describe", derive(ts_rs::TS, utoipa::ToSchema))]
#[non_exhaustive]
pub struct Landing {
    /// The task's id.
    pub task: String,
    /// What became of it.
    pub outcome: LandingOutcome,
    /// `None` where it did not land, or changed nothing.
    pub commit: Option<String>,
    /// The check that failed with its output, the tests that were lost, or the files and tasks of a conflict.
    pub failure: Option<String>,
}

impl Engine {
    /// Each try at landing, oldest first. A run with no worktrees has none.
    pub async fn landings(&self, run: &str) -> Result<Vec<Landing>, Error> {
        let records = self.0.find_store(run).await?.read(&Log::queue()).await?;
        if records.is_empty() {
            return Ok(Vec::new());
        }
        let view = self.view(run).await?;
        let mut tasks = HashMap::new();
        for task in view.tasks() {
            tasks.extend(task.conversations.iter().map(|own| (&*own.key, &*task.id)));
        }
        let mut landings = Vec::new();
        for record in records {
            match record {
                QueueRecord::Landed { tasks, .. } => landings.extend(tasks.into_iter().map(landed)),
                QueueRecord::Refused {
                    key,
                    refusal,
                    detail,
                } => {
                    let task = tasks
                        .get(key.before_reviews())
                        .copied()
                        .unwrap_or(key.as_str());
                    landings.push(refused(task, refusal, detail));
                }
                _ => {}
            }
        }
        Ok(landings)
    }

    /// The checks that a task's work passed as it landed: its own, and the run's if it changed a file.
    pub async fn landing_checks(&self, run: &str, task: &str) -> Result<Vec<Check>, Error> {
        let run = StoredRun::read(self, run).await?;
        for record in run.store.read(&Log::queue()).await? {
            if let QueueRecord::Landed { tip, tasks } = &record
                && let Some(landed) = tasks.iter().find(|landed| landed.task == task)
            {
                let graph = run.graph().await?;
                let own = graph.tasks.iter().filter(|own| own.id == task);
                let mut commands = Vec::from_iter(own.flat_map(|own| &own.checks));
                if landed.commit.is_some() {
                    commands.extend(run.definition.checks());
                }
                let tree = run.source.git.tree_of(tip).await?;
                let mut known = run.store.read(&Log::evidence(&tree)).await?;
                known.retain(|record| record.purpose.is_a_landing());
                let result_of = |command: &String| {
                    let mut newest_first = known.iter().rev();
                    newest_first.find_map(|record| record.evidence.result_of(command).cloned())
                };
                return Ok(IndexSet::<_>::from_iter(commands)
                    .into_iter()
                    .filter_map(result_of)
                    .collect());
            }
        }
        Ok(Vec::new())
    }
}

fn landed(LandedTask { task, commit, .. }: LandedTask) -> Landing {
    Landing {
        task,
        outcome: LandingOutcome::Landed,
        commit,
        failure: None,
    }
}

fn refused(task: &str, refusal: LandingRefusal, detail: Option<String>) -> Landing {
    let (outcome, failure) = match refusal {
        LandingRefusal::Conflict => (LandingOutcome::Conflict, detail),
        LandingRefusal::Markers(files) => (
            LandingOutcome::Failed,
            Some(format!("conflict markers are still in {files}")),
        ),
        LandingRefusal::BrokenByMerge(failure) => (LandingOutcome::BrokenByMerge, Some(failure)),
        LandingRefusal::Failed(failure) => (LandingOutcome::Failed, Some(failure)),
        LandingRefusal::Unapproved(assessment) => (LandingOutcome::Held, assessment.objection()),
    };
    Landing {
        task: task.to_owned(),
        outcome,
        commit: None,
        failure,
    }
}
