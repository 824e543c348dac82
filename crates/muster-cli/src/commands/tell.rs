use std::process::ExitCode;

use clap::Args;
use muster::RunStatus;

use super::RunArgument;
use super::input::text_or_stdin;
use crate::failure::Outcome;
use crate::terminal::note;

#[derive(Args)]
pub struct Tell {
    #[command(flatten)]
    run: RunArgument,
    /// Only this task [default: every conversation at work or yet to start]
    #[arg(long, value_name = "ID")]
    task: Option<String>,
    /// Your words, or - for standard input
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true, value_parser = text_or_stdin)]
    message: String,
}

impl Tell {
    pub async fn run(self) -> Outcome {
        let engine = crate::engines::for_reading()?;
        let summary = engine.summary(&self.run.id(&engine).await?).await?;
        let (run, task) = (&summary.run, self.task.as_deref());
        engine.tell(run, task, &self.message).await?;
        let reader = task.map_or_else(|| "each agent".to_owned(), |task| format!("task {task}"));
        note(&format!(
            "the message is stored, and {reader} reads it at its next call"
        ));
        if summary.status != RunStatus::Running {
            note(&format!(
                "run {run} is {}; `muster show {run}` says how it goes on",
                summary.status
            ));
        }
        Ok(ExitCode::SUCCESS)
    }
}
