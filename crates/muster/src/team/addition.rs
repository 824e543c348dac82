//! Tasks that join a graph while it runs.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::Task;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct AddedTask {
    pub task: Task,
    /// The failed task that it takes over from.
    pub replaces: Option<String>,
}

/// The graph with `added` at its end.
///
/// A replacement gains the dependencies, checks and limits of the task that it replaces, and all
/// that waited for that task waits for it instead.
pub(crate) fn with_added(tasks: &[Task], added: &[AddedTask]) -> Vec<Task> {
    let mut all = tasks.to_vec();
    let mut replacements: HashMap<&str, &str> = HashMap::new();
    for AddedTask { task, replaces } in added {
        let mut new = task.clone();
        if let Some(old) = replaces
            .as_ref()
            .and_then(|id| tasks.iter().find(|old| old.id == *id))
        {
            new.take_over_from(old);
            replacements.insert(&old.id, &task.id);
        }
        all.push(new);
    }
    for need in all.iter_mut().flat_map(|task| &mut task.depends_on) {
        if let Some(replacement) = replacements.get(need.as_str()) {
            (*replacement).clone_into(need);
        }
    }
    all
}
