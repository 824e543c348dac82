//! What the journal holds of a task graph: its list, and each change of a task's status.

use muster_journal::{Journal, JournalError};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::run::{Change, Context, decode};
use crate::types::text::brief;
use crate::{EventKind, Halt, PlannedTask, Task, TaskReport, TaskStatus};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Record {
    /// Each task's id and agent.
    Listed(Vec<(String, Option<String>)>),
    Task(usize, Step),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Step {
    Started {
        agent: String,
    },
    Done {
        output: String,
        structured: Option<Value>,
    },
    Failed {
        error: String,
        is_last: bool,
        epoch: u32,
    },
    Blocked,
    Skipped,
    /// `resume --retry-failed` gave it a fresh start.
    Revived,
}

#[derive(Default)]
pub(super) struct Progress {
    pub report: TaskReport,
    /// Failed attempts since its last fresh start.
    pub failures: u32,
    pub failed_in_epoch: u32,
}

impl Progress {
    fn apply(&mut self, step: Step) {
        let report = &mut self.report;
        report.status = match step {
            Step::Started { agent } => {
                (report.agent, report.attempts) = (Some(agent), report.attempts + 1);
                TaskStatus::Running
            }
            Step::Done { output, structured } => {
                (report.output, report.structured, report.error) = (Some(output), structured, None);
                TaskStatus::Done
            }
            Step::Failed {
                error,
                is_last,
                epoch,
            } => {
                (report.error, self.failures, self.failed_in_epoch) =
                    (Some(error), self.failures + 1, epoch);
                if is_last {
                    TaskStatus::Failed
                } else {
                    TaskStatus::Pending
                }
            }
            Step::Blocked => TaskStatus::Blocked,
            Step::Skipped => TaskStatus::Skipped,
            Step::Revived => {
                self.failures = 0;
                TaskStatus::Pending
            }
        };
    }
}

fn apply(tasks: &mut Vec<Progress>, record: Record) {
    match record {
        Record::Listed(list) => {
            let pending = |(id, agent)| Progress {
                report: TaskReport {
                    id,
                    agent,
                    ..TaskReport::default()
                },
                ..Progress::default()
            };
            *tasks = list.into_iter().map(pending).collect();
        }
        Record::Task(place, step) => {
            if let Some(task) = tasks.get_mut(place) {
                task.apply(step);
            }
        }
    }
}

/// The tasks of all of a run's graphs.
pub(crate) async fn reports(
    journal: &dyn Journal,
    run: &str,
) -> Result<Vec<TaskReport>, JournalError> {
    let mut graphs: Vec<(String, Vec<Progress>)> = Vec::new();
    for entry in journal.logs_under(run, "graph/").await? {
        if entry.seq == 0 {
            graphs.push((entry.key.clone(), Vec::new()));
        }
        if let Some((_, tasks)) = graphs.iter_mut().rfind(|(key, _)| *key == entry.key) {
            apply(tasks, decode(&entry.body)?);
        }
    }
    Ok(graphs
        .into_iter()
        .flat_map(|(_, tasks)| tasks)
        .map(|task| task.report)
        .collect())
}

pub(super) struct Ledger<'a> {
    run: &'a Context,
    log: String,
    entries: u32,
    pub tasks: Vec<Progress>,
}

impl<'a> Ledger<'a> {
    /// Reads the graph's progress, or lists it where it is new.
    pub async fn open(run: &'a Context, key: &str, tasks: &[Task]) -> Result<Self, Halt> {
        let mut ledger = Self {
            run,
            log: format!("graph/{key}"),
            entries: 0,
            tasks: Vec::new(),
        };
        for record in run.log(&ledger.log).await? {
            ledger.entries += 1;
            apply(&mut ledger.tasks, record);
        }
        if ledger.entries == 0 {
            let planned = |task: &Task| PlannedTask {
                id: task.id.clone(),
                description: brief(&task.description, 200),
                agent: task.agent.clone(),
                depends_on: task.depends_on.clone(),
            };
            let list = Record::Listed(
                tasks
                    .iter()
                    .map(|task| (task.id.clone(), task.agent.clone()))
                    .collect(),
            );
            let change = ledger.applied(list, Change::default());
            run.recorder.record(change.event(EventKind::Plan {
                tasks: tasks.iter().map(planned).collect(),
                added: false,
            }));
        }
        if !ledger
            .tasks
            .iter()
            .map(|task| &task.report.id)
            .eq(tasks.iter().map(|task| &task.id))
        {
            return Err(Halt::failed(format!(
                "the graph `{key}` has other tasks than when this run first reached it"
            )));
        }
        Ok(ledger)
    }

    fn applied(&mut self, record: Record, change: Change) -> Change {
        let change = change.entry(&self.log, self.entries, &record);
        self.entries += 1;
        apply(&mut self.tasks, record);
        change
    }

    pub fn status(&self, place: usize) -> TaskStatus {
        self.tasks[place].report.status
    }

    pub fn record(&mut self, place: usize, step: Step, change: Change) {
        let error = if let Step::Failed { error, .. } = &step {
            Some(brief(error, 400))
        } else {
            None
        };
        let change = self.applied(Record::Task(place, step), change);
        let TaskReport {
            id,
            agent,
            status,
            attempts,
            ..
        } = &self.tasks[place].report;
        let event = EventKind::Task {
            task: id.clone(),
            agent: agent.clone(),
            status: *status,
            attempt: *attempts,
            error,
        };
        self.run.recorder.record(change.event(event));
    }
}
