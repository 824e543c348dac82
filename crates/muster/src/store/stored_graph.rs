//! A stored run's main graph, whole, as a rerun needs it.

use muster_journal::JournalError;
use serde::Deserialize;

use super::records::{ConversationRecord, GraphRecord};
use super::{GraphProgress, Logs, RunStore, StepKey};
use crate::team::{Task, with_added};

pub(crate) struct StoredGraph {
    pub key: StepKey,
    /// With those that were added. Empty where the graph never started.
    pub tasks: Vec<Task>,
    pub progress: GraphProgress,
}

impl StoredGraph {
    /// `listed` are the team's own tasks. With none, the coordinator planned them.
    pub async fn read(store: &RunStore, listed: &[Task]) -> Result<Self, JournalError> {
        let mut graph = Self {
            key: StepKey::main_graph(),
            tasks: Vec::new(),
            progress: GraphProgress::default(),
        };
        for stored in store.read_all(&Logs::graphs()).await? {
            match &stored.record {
                // A later list is that of a graph which was done afresh.
                GraphRecord::Listed(ids) => {
                    graph.key = stored.log.step();
                    graph.progress = GraphProgress::default();
                    graph.tasks = match listed {
                        [] => read_plan(store, ids).await?,
                        _ => listed.to_vec(),
                    };
                }
                GraphRecord::Added { tasks, .. } => graph.tasks = with_added(&graph.tasks, tasks),
                _ => {}
            }
            graph.progress.apply(stored.record);
        }
        Ok(graph)
    }
}

async fn read_plan(
    store: &RunStore,
    listed: &[(String, Option<String>)],
) -> Result<Vec<Task>, JournalError> {
    let records = store.read_all(&Logs::planning()).await?;
    let mut plans = records
        .iter()
        .rev()
        .filter_map(|stored| match &stored.record {
            ConversationRecord::Ended(outcome) => {
                Vec::deserialize(outcome.structured.as_ref()?).ok()
            }
            _ => None,
        });
    let ids = listed.iter().map(|(id, _)| id);
    let is_listed = |plan: &Vec<Task>| plan.iter().map(|task| &task.id).eq(ids.clone());
    Ok(plans.find(is_listed).unwrap_or_default())
}
