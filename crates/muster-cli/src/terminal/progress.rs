//! Events as lines of progress.

use console::{Style, Term};
use muster::{Event, EventKind, RunStatus, TaskStatus};

use super::live::Live;
use super::plain;
use super::screen::screen;

const LISTED_TASKS: usize = 12;

pub struct Progress {
    quiet: bool,
    /// On a terminal, work under way has rows of its own and no lines.
    live: Option<Live>,
}

impl Progress {
    /// `may_redraw` is false where something else writes to the same window.
    pub fn new(quiet: bool, may_redraw: bool) -> Self {
        let is_capable =
            Term::stderr().is_term() && std::env::var("TERM").is_ok_and(|kind| kind != "dumb");
        Self {
            quiet,
            live: (is_capable && may_redraw && !quiet).then(Live::default),
        }
    }

    pub fn is_live(&self) -> bool {
        self.live.is_some()
    }

    /// Takes in an event without printing it, as for those from before a resume.
    pub fn recall(&mut self, event: &Event) {
        self.live.iter_mut().for_each(|live| live.take_in(event));
    }

    pub fn show(&mut self, event: &Event) {
        self.recall(event);
        let style = Style::new().for_stderr();
        let style = match &event.kind {
            EventKind::Risk { .. } => style.yellow(),
            _ if self.quiet => return,
            EventKind::Task {
                status: TaskStatus::Running,
                ..
            } if self.is_live() => return,
            EventKind::ToolCall { tool, .. } if self.is_live() && tool != "check" => return,
            EventKind::Task { error: Some(_), .. } | EventKind::LlmCall { .. } => style.red(),
            EventKind::Task {
                status: TaskStatus::Done,
                ..
            } => style.green(),
            _ => style,
        };
        if let Some(line) = self.line(event) {
            screen().print_between_questions(style.apply_to(plain(&line)).to_string());
        }
    }

    pub fn redraw(&self) {
        let (height, width) = Term::stderr().size();
        self.live
            .iter()
            .for_each(|live| screen().set_rows(live.render(height.into(), width.into())));
    }

    fn line(&self, event: &Event) -> Option<String> {
        Some(match &event.kind {
            EventKind::Run {
                status: RunStatus::Running,
                models,
                ..
            } if !models.is_empty() => {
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
            EventKind::Task {
                task,
                agent,
                status,
                attempt,
                error,
                ..
            } => {
                let agent = agent.as_deref().unwrap_or_default();
                match (status, error) {
                    (TaskStatus::Running, _) if *attempt > 1 => {
                        format!("[{task}] {agent} started attempt {attempt}")
                    }
                    (TaskStatus::Running, _) => format!("[{task}] {agent} started"),
                    (TaskStatus::Pending, Some(error)) => {
                        format!("[{task}] attempt {attempt} failed, and will be retried: {error}")
                    }
                    (status, Some(error)) => format!("[{task}] {status}: {error}"),
                    (status, None) => format!("[{task}] {status}"),
                }
            }
            EventKind::Agent {
                task,
                agent,
                conversation,
                status,
                verdict,
                ..
            } => {
                // Tasks have lines of their own; other conversations are the steps of a flow.
                if conversation.starts_with("task/") || *status == TaskStatus::Running {
                    return None;
                }
                format!(
                    "[{task}] {agent}: {}",
                    verdict.clone().unwrap_or_else(|| status.to_string())
                )
            }
            EventKind::ToolCall {
                task,
                tool,
                subject,
                is_error,
                ..
            } => {
                let result = match (is_error, &**tool) {
                    (true, _) => " (failed)",
                    (false, "check") => " (passed)",
                    (false, _) => "",
                };
                format!("[{task}]   {tool} {subject}{result}")
            }
            EventKind::LlmCall {
                task,
                model,
                error: Some(error),
                ..
            } => {
                format!("[{task}] {model}: {}", error.replace('\n', " "))
            }
            EventKind::Gate {
                id,
                decision: Some(decision),
                ..
            } => format!("gate {id} {}", decision.choice),
            EventKind::Gate { id, .. } if !crate::follow::is_interactive() => {
                format!("gate {id} is waiting for you")
            }
            EventKind::Risk { text, .. } => format!("RISK: {text}"),
            _ => return None,
        })
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        screen().set_rows(Vec::new());
    }
}
