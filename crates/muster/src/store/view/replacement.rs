//! A failed task that a later one replaces, and the tasks that waited for it.

use super::RunView;
use crate::types::PlannedTask;

impl RunView {
    /// `first` is the index of the first of `planned`. Says whether any of them replaces a task.
    pub(super) fn note_replacements(&mut self, planned: &[PlannedTask], first: usize) -> bool {
        let mut has_replaced = false;
        for (index, task) in (first..).zip(planned) {
            if let Some(id) = &task.replaces
                && let Some(replaced) = self.outline.task(id)
                && replaced < first
            {
                self.outline.replacements.insert(replaced, index);
                self.tasks[replaced].replaced_by = Some(task.id.clone());
                self.touch(replaced);
                has_replaced = true;
            }
        }
        has_replaced
    }

    /// Those of the last graph, which are all that can still be waiting for a replaced task.
    pub(super) fn unstarted_tasks(&self) -> Vec<usize> {
        let mut tasks = self.outline.last_graph().to_vec();
        tasks.retain(|index| self.tasks[*index].attempts == 0);
        tasks
    }

    pub(super) fn move_needs_to_replacements(&mut self, index: usize) {
        let task = &mut self.tasks[index];
        if !task.has_dependencies {
            return;
        }
        for need in &mut task.needs {
            while let Some(replacement) = self.outline.replacements.get(need)
                && *replacement != index
            {
                *need = *replacement;
                task.seq = self.seq;
            }
        }
    }
}
