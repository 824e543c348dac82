//! One attempt at a task: what its agent is told, and what becomes of the task.

use super::{Assignment, Executed, GraphRunner, TaskGraph};
use crate::agent::Ask;
use crate::store::StepKey;
use crate::store::records::TaskChange;
use crate::team::{Agent, Task};
use crate::types::text::brief;
use crate::types::{Halt, Prompt};
use crate::workspace::Workdir;

pub(super) fn task_prompt(graph: &TaskGraph, index: usize, goal: Option<&str>) -> Prompt {
    let task = &graph.tasks[index];
    let mut prompt = Prompt::new(match goal {
        Some(goal) => format!("The team's goal: {goal}\n\nYour task: {}", task.description),
        None => task.description.clone(),
    });
    for &need in &graph.shape.needs[index] {
        if let Some(output) = &graph.progress(need).output {
            let title = format!("Result of task {}", brief(&graph.tasks[need].id, 80));
            prompt = prompt.shared_section(title, output.clone());
        }
    }
    if let Some(error) = &graph.progress(index).error {
        prompt = prompt.section("The last attempt failed. Mend this", error);
    }
    if !task.checks.is_empty() {
        prompt = prompt.then(format!(
            "When you have answered, this must pass: `{}`",
            task.checks.join("`, `")
        ));
    }
    prompt
}

pub(super) struct Attempt<'a> {
    pub runner: &'a GraphRunner,
    pub key: StepKey,
    pub task: &'a Task,
    pub agent: &'a Agent,
    pub workdir: &'a Workdir,
    /// Earlier attempts that failed since the task's last fresh start.
    pub failures: u32,
}

impl Attempt<'_> {
    pub async fn make(self, prompt: Prompt) -> Result<TaskChange, Halt> {
        let Self {
            runner,
            task,
            agent,
            ..
        } = self;
        let assignment = Assignment {
            ask: Ask::new(self.key.clone(), &task.id, agent, prompt, self.workdir),
            checks: &task.checks,
            timeout: task.get_timeout(),
        };
        let Executed { outcome, error } = runner.executor.execute(assignment).await?;
        if let Some(error) = error {
            return Ok(TaskChange::Failed {
                error,
                is_last: self.failures >= task.retries,
                epoch: runner.epoch,
            });
        }
        runner
            .memories
            .keep(
                agent,
                &self.key,
                &task.description,
                &outcome.text,
                self.importance(),
            )
            .await;
        Ok(TaskChange::Done {
            output: outcome.text.into(),
            structured: outcome.structured,
        })
    }

    /// Work is worth more to remember where checks confirmed it, and where it took several attempts.
    fn importance(&self) -> f64 {
        let mut importance = 0.5;
        if !self.task.checks.is_empty() {
            importance += 0.25;
        }
        if self.failures > 0 {
            importance += 0.25;
        }
        importance
    }
}
