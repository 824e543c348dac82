//! A graph's tasks and how far each has come. It changes only by applying what it has just recorded.

use std::sync::Arc;

use crate::store::records::{GraphRecord, TaskChange};
use crate::store::{Change, GraphProgress, Log, Recorder, StepKey, TaskProgress};
use crate::team::{Problem, Shape, Task, Team, check_tasks};
use crate::types::text::{brief, quoted};
use crate::types::{EventKind, Halt, PlannedTask, TaskReport, TaskStatus};

/// Tasks are stored by id. In memory, `tasks`, `shape` and `progress` share one order, and an index.
pub(crate) struct TaskGraph {
    pub key: StepKey,
    pub tasks: Arc<Vec<Task>>,
    pub shape: Shape,
    /// How many tasks it started with.
    pub listed: usize,
    /// How often it has gained tasks.
    pub additions: usize,
    progress: GraphProgress,
    recorder: Arc<Recorder>,
    log: Log<GraphRecord>,
    records: u32,
}

fn shape_of(tasks: &[Task], team: &Team) -> Result<Shape, Halt> {
    check_tasks(tasks, team).map_err(|problems| Halt::failed(Problem::sentences(&problems)))
}

fn plan_event(tasks: &[Task], added: bool) -> Change {
    let planned = tasks.iter().map(|task| PlannedTask {
        id: task.id.clone(),
        description: brief(&task.description, 200),
        agent: task.agent.clone(),
        depends_on: task.depends_on.clone(),
        replaces: None,
    });
    Change::default().event(EventKind::Plan {
        tasks: planned.collect(),
        added,
    })
}

impl TaskGraph {
    /// Reads the graph that started with `listed`, or stores it where it is new.
    pub async fn open(
        recorder: Arc<Recorder>,
        team: &Team,
        key: StepKey,
        superseded: Option<StepKey>,
        listed: &[Task],
    ) -> Result<Self, Halt> {
        let log = Log::graph(&key);
        let stored = recorder.store().read(&log).await?;
        let records = stored.len() as u32;
        let mut tasks = listed.to_vec();
        let mut additions = 0;
        let mut progress = GraphProgress::default();
        for record in stored {
            if let GraphRecord::Added(added) = &record {
                tasks.extend_from_slice(added);
                additions += 1;
            }
            progress.apply(record);
        }
        if records > 0 && !progress.tasks.keys().eq(tasks.iter().map(|task| &task.id)) {
            return Err(Halt::failed(format!(
                "the graph `{key}` has other tasks than when this run first reached it"
            )));
        }
        let shape = shape_of(&tasks, team)?;
        let tasks = Arc::new(tasks);
        let mut graph = Self {
            key,
            tasks,
            shape,
            listed: listed.len(),
            additions,
            progress,
            recorder,
            log,
            records,
        };
        if records == 0 {
            let list = listed
                .iter()
                .map(|task| (task.id.clone(), task.agent.clone()));
            let mut change = graph.apply(
                GraphRecord::Listed(list.collect()),
                plan_event(listed, false),
            );
            if let Some(earlier) = superseded {
                change = graph.apply(GraphRecord::Supersedes(earlier), change);
            }
            graph.recorder.record(change);
        }
        Ok(graph)
    }

    /// Adds tasks, which may depend on those that it has. Adding the same ones again does nothing.
    pub fn add(&mut self, team: &Team, added: &[Task]) -> Result<(), Halt> {
        let mut new = Vec::new();
        for task in added {
            match self.progress.tasks.get_index_of(&task.id) {
                Some(index) if index >= self.listed => {}
                Some(_) => {
                    return Err(Halt::failed(format!(
                        "the graph has a task {} already",
                        quoted(&task.id)
                    )));
                }
                None => new.push(task.clone()),
            }
        }
        if new.is_empty() {
            return Ok(());
        }
        let tasks = [self.tasks.as_slice(), &new].concat();
        self.shape = shape_of(&tasks, team)?;
        self.tasks = Arc::new(tasks);
        self.additions += 1;
        let event = plan_event(&new, true);
        let change = self.apply(GraphRecord::Added(new), event);
        self.recorder.record(change);
        Ok(())
    }

    pub fn reports(&self) -> Vec<TaskReport> {
        self.progress.reports()
    }

    pub fn progress(&self, index: usize) -> &TaskProgress {
        &self.progress.tasks[index]
    }

    pub fn status(&self, index: usize) -> TaskStatus {
        self.progress(index).status
    }

    pub fn with_status(&self, status: TaskStatus) -> Vec<usize> {
        (0..self.tasks.len())
            .filter(|index| self.status(*index) == status)
            .collect()
    }

    /// Stores a change of one task together with `change`, and applies it.
    pub(super) fn record(&mut self, index: usize, task_change: TaskChange, change: Change) {
        let id = self.tasks[index].id.clone();
        let error = match &task_change {
            TaskChange::Failed { error, .. } => Some(brief(error, 400)),
            _ => None,
        };
        let change = self.apply(GraphRecord::Changed(id.clone(), task_change), change);
        let task = self.progress(index);
        tracing::debug!(index, status = %task.status, attempts = task.attempts, "task changed");
        self.recorder.record(change.event(EventKind::Task {
            task: id,
            agent: task.agent.clone(),
            status: task.status,
            attempt: task.attempts,
            error,
        }));
    }

    fn apply(&mut self, record: GraphRecord, change: Change) -> Change {
        let change = change.record(&self.log, self.records, &record);
        self.records += 1;
        self.progress.apply(record);
        change
    }
}
