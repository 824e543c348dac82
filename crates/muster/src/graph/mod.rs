//! Task graphs: their tasks as they grow, the scheduler, attempts and checks.

mod assign;
mod attempt;
mod checks;
mod executor;
mod history;
mod parked;
mod queue;
mod rounds;
mod schedule;
mod task_graph;
mod verifier;
mod worktree_checks;

use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use self::checks::{CheckSite, Checker};
pub(crate) use self::executor::{Assignment, Execute, Executed, LocalExecutor};
pub(crate) use self::history::left_processes_running;
pub(crate) use self::queue::{MergeQueue, QueueServices};
pub(crate) use self::task_graph::TaskGraph;
pub(crate) use self::verifier::{Verifier, lapsed_check};
use crate::runtime::{Blackboard, Gates, Memories, RunChanges, Steering, result_key};
use crate::store::Change;
use crate::store::records::{KeptTask, TaskChange};
use crate::team::Team;
use crate::types::{Halt, TaskStatus};
use crate::workspace::Workdir;

/// What running a graph takes.
pub(crate) struct GraphRunner {
    pub team: Arc<Team>,
    pub epoch: u32,
    pub gates: Arc<Gates>,
    pub steering: Arc<Steering>,
    pub executor: Arc<dyn Execute>,
    pub blackboard: Arc<Blackboard>,
    pub memories: Arc<Memories>,
    pub changes: Arc<RunChanges>,
    /// The folder that `changes` is about.
    pub workspace: PathBuf,
    /// Set where each task has a worktree.
    pub queue: Option<Arc<MergeQueue>>,
}

impl GraphRunner {
    /// Marks a rerun's kept tasks as done, once their commits are on the branch.
    pub async fn reuse(&self, graph: &mut TaskGraph, kept: Vec<KeptTask>) -> Result<(), Halt> {
        if let Some(queue) = &self.queue {
            queue.take_over(&kept).await?;
        }
        for kept in kept {
            let index = graph.index_of(&kept.id);
            let Some(index) = index.filter(|index| graph.status(*index) == TaskStatus::Pending)
            else {
                continue;
            };
            let change = match self.team.find_agent(&kept.agent) {
                Some(agent) if self.team.shares_memory_with(agent) => {
                    self.blackboard
                        .post(&agent.name, &result_key(&kept.id), &kept.output)
                }
                _ => Change::default(),
            };
            graph.record(index, TaskChange::Reused(Arc::new(kept)), change);
        }
        Ok(())
    }

    /// Runs the tasks as far as they can go. A failed task is no error: the graph has its status.
    pub async fn run(
        &self,
        graph: &mut TaskGraph,
        goal: Option<&str>,
        workdir: &Workdir,
    ) -> Result<(), Halt> {
        let tasks = graph.tasks.clone();
        schedule::Schedule::new(self, graph, &tasks, goal, workdir)
            .finish()
            .await
    }
}
