//! Task graphs: their tasks as they grow, the scheduler, attempts, the merge queue, and the final verification.

mod assessment;
mod assign;
mod attempt;
mod executor;
mod history;
mod queue;
mod review;
mod rounds;
mod schedule;
mod task_graph;
mod verification;
mod waiting;

use std::sync::Arc;

pub(crate) use self::executor::{Assignment, Execute, Executed, LocalExecutor};
pub(crate) use self::history::left_processes_running;
pub(crate) use self::queue::{FAILED_SETUP, MergeQueue, Work};
pub(crate) use self::task_graph::TaskGraph;
pub(crate) use self::verification::lapse_subject;
use crate::judge::Judge;
use crate::runtime::{
    Blackboard, ChangeTracker, Memories, Models, RunContext, Toolbox, result_key,
};
use crate::store::WriteBatch;
use crate::store::records::{KeptTask, TaskChange};
use crate::team::Agent;
use crate::types::{Halt, TaskStatus};
use crate::workspace::Workdir;

/// What doing work takes.
pub(crate) struct GraphRunner {
    pub run: Arc<RunContext>,
    pub judge: Arc<Judge>,
    pub executor: Arc<dyn Execute>,
    /// The built-in one, where it has a model.
    pub reviewer: Option<Agent>,
    pub models: Arc<Models>,
    pub toolbox: Arc<Toolbox>,
    pub blackboard: Arc<Blackboard>,
    pub memories: Arc<Memories>,
    pub changes: Arc<ChangeTracker>,
}

/// Where work is done.
#[derive(Clone)]
pub(crate) struct Place {
    pub workdir: Workdir,
    /// With it, each piece of work gets a worktree and lands on the run's branch, and `workdir` is only read.
    pub queue: Option<Arc<MergeQueue>>,
}

impl GraphRunner {
    /// `None` where the work has to start again, because its worktree was deleted under it.
    pub async fn execute(
        &self,
        place: &Place,
        assignment: Assignment<'_>,
        work: &Work<'_>,
    ) -> Result<Option<Executed>, Halt> {
        match &place.queue {
            // Boxed, so that work in a shared folder does not have room for it.
            Some(queue) => Box::pin(queue.execute(self, assignment, work)).await,
            None => self.executor.execute(assignment).await.map(Some),
        }
    }

    /// Marks a rerun's kept tasks as done, once their commits are on the branch.
    pub async fn reuse(
        &self,
        graph: &mut TaskGraph,
        kept: Vec<KeptTask>,
        place: &Place,
    ) -> Result<(), Halt> {
        if let Some(queue) = &place.queue {
            queue.take_over(&kept).await?;
        }
        for kept in kept {
            let index = graph.index_of(&kept.id);
            let Some(index) = index.filter(|index| graph.status(*index) == TaskStatus::Pending)
            else {
                continue;
            };
            let writes = match self.run.team.find_agent(&kept.agent) {
                Some(agent) if self.run.team.shares_memory_with(agent) => {
                    self.blackboard
                        .post(&agent.name, &result_key(&kept.id), &kept.output)
                }
                _ => WriteBatch::default(),
            };
            graph.record(index, TaskChange::Reused(Arc::new(kept)), writes);
        }
        Ok(())
    }

    /// Runs the tasks as far as they can go. A failed task is no error: the graph has its status.
    pub async fn run(
        &self,
        graph: &mut TaskGraph,
        goal: Option<&str>,
        place: &Place,
    ) -> Result<(), Halt> {
        let tasks = graph.tasks.clone();
        schedule::Schedule::new(self, graph, &tasks, goal, place)
            .finish()
            .await
    }
}
