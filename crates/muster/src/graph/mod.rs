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
pub(crate) use self::queue::{MergeQueue, QueueServices};
pub(crate) use self::task_graph::TaskGraph;
pub(crate) use self::verifier::Verifier;
use crate::runtime::{Blackboard, Gates, Memories, RunChanges, Steering};
use crate::team::Team;
use crate::types::Halt;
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
