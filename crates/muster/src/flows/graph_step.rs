//! The step in which a flow runs a task graph.

use super::Steps;
use crate::graph::TaskGraph;
use crate::store::StepKind;
use crate::team::{AddedTask, Task};
use crate::types::{Halt, TaskReport};

/// A task graph that a flow can add to.
pub struct Graph {
    steps: Steps,
    pub(super) tasks: TaskGraph,
}

impl Steps {
    /// Runs a task graph, each task with its checks and retries. A task that fails is in the reports.
    pub async fn graph(&self, key: &str, tasks: &[Task]) -> Result<Vec<TaskReport>, Halt> {
        self.open_graph(key, tasks).await?.run().await
    }

    /// A graph that starts with `tasks`.
    pub async fn open_graph(&self, key: &str, tasks: &[Task]) -> Result<Graph, Halt> {
        let current = self.current(StepKind::Graph, key, tasks)?;
        let recorder = self.services.recorder.clone();
        // This flow may have run the same graph a moment ago.
        recorder.flush().await;
        let tasks = TaskGraph::open(
            recorder,
            self.team(),
            current.key,
            current.superseded,
            tasks,
        )
        .await?;
        Ok(Graph {
            steps: self.clone(),
            tasks,
        })
    }
}

impl Graph {
    /// Runs every task that has not ended, and reports on all of them in the order given.
    pub async fn run(&mut self) -> Result<Vec<TaskReport>, Halt> {
        self.run_towards(None).await
    }

    /// Adds tasks, which may depend on earlier ones. Each needs an id of its own.
    pub fn add(&mut self, tasks: &[Task]) -> Result<(), Halt> {
        let added: Vec<AddedTask> = tasks
            .iter()
            .map(|task| AddedTask {
                task: task.clone(),
                replaces: None,
            })
            .collect();
        self.tasks
            .add(self.steps.team(), &added, self.steps.services.durable.epoch)
    }

    /// Each task is told `goal`.
    pub(super) async fn run_towards(
        &mut self,
        goal: Option<&str>,
    ) -> Result<Vec<TaskReport>, Halt> {
        let steps = &self.steps;
        let _git = steps.lend_git()?;
        steps
            .services
            .graphs
            .run(&mut self.tasks, goal, &steps.workdir)
            .await?;
        Ok(self.tasks.reports())
    }
}
