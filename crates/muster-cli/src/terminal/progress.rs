//! Events as lines of progress.

use muster::{Event, EventKind, RunStatus, TaskStatus};

use super::ask::note_between_questions;

const LISTED_TASKS: usize = 12;

pub struct Progress {
    quiet: bool,
}

impl Progress {
    pub fn new(quiet: bool) -> Self {
        Self { quiet }
    }

    pub fn show(&self, event: &Event) {
        if (!self.quiet || matches!(event.kind, EventKind::Risk { .. }))
            && let Some(line) = self.line(event)
        {
            note_between_questions(line);
        }
    }

    fn line(&self, event: &Event) -> Option<String> {
        Some(match &event.kind {
            EventKind::Run { status: RunStatus::Running, models, .. } if !models.is_empty() => {
                format!("run {} on {}", event.run, models.join(", "))
            }
            EventKind::Plan { tasks, .. } if tasks.len() <= LISTED_TASKS => {
                let lines = tasks.iter().map(|task| {
                    let after = if task.depends_on.is_empty() {
                        String::new()
                    } else {
                        format!(" (after {})", task.depends_on.join(", "))
                    };
                    format!("\n  {}{after}: {}", task.id, task.description)
                });
                format!("{} task(s):{}", tasks.len(), lines.collect::<String>())
            }
            EventKind::Plan { tasks, .. } => format!("{} tasks", tasks.len()),
            EventKind::Task { task, agent, status, attempt, error, .. } => {
                let agent = agent.as_deref().unwrap_or_default();
                match (status, error) {
                    (TaskStatus::Running, _) if *attempt > 1 => format!("[{task}] {agent} started attempt {attempt}"),
                    (TaskStatus::Running, _) => format!("[{task}] {agent} started"),
                    (TaskStatus::Pending, Some(error)) => {
                        format!("[{task}] attempt {attempt} failed, and will be retried: {error}")
                    }
                    (status, Some(error)) => format!("[{task}] {status}: {error}"),
                    (status, None) => format!("[{task}] {status}"),
                }
            }
            EventKind::Agent { task, agent, conversation, status, verdict, .. } => {
                // Tasks have lines of their own; other conversations are the steps of a flow.
                if conversation.starts_with("task/") || *status == TaskStatus::Running {
                    return None;
                }
                format!("[{task}] {agent}: {}", verdict.clone().unwrap_or_else(|| status.to_string()))
            }
            EventKind::ToolCall { task, tool, subject, is_error, .. } => {
                let result = match (is_error, &**tool) {
                    (true, _) => " (failed)",
                    (false, "check") => " (passed)",
                    (false, _) => "",
                };
                format!("[{task}]   {tool} {subject}{result}")
            }
            EventKind::LlmCall { task, model, error: Some(error), .. } => {
                format!("[{task}] {model}: {}", error.replace('\n', " "))
            }
            EventKind::Gate { id, decision: Some(decision), .. } => format!("gate {id} {}", decision.choice),
            EventKind::Gate { id, .. } if !crate::follow::is_interactive() => format!("gate {id} is waiting for you"),
            EventKind::Risk { text, .. } => format!("RISK: {text}"),
            _ => return None,
        })
    }
}
