use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use clap::Args;

use super::RunArgument;
use crate::failure::Outcome;
use crate::terminal::{note, print};

#[derive(Args)]
pub struct Diff {
    #[command(flatten)]
    run: RunArgument,
    /// Only this task's changes, landed or not, in a run with worktrees
    #[arg(long, value_name = "ID")]
    task: Option<String>,
    /// List the files, with how many lines changed in each
    #[arg(long)]
    stat: bool,
}

impl Diff {
    pub async fn run(self) -> Outcome {
        let engine = crate::engines::for_reading()?;
        let run = self.run.id(&engine).await?;
        let task = self.task.as_deref();
        let changes = if self.stat {
            engine.diff_statistics(&run, task).await?.into_bytes()
        } else {
            engine.diff(&run, task).await?
        };
        if changes.is_empty() {
            note(match task {
                Some(_) => "no file changed, or the task's agent has not answered yet",
                None => "no file changed",
            });
        } else if std::io::stdout().is_terminal() {
            print(String::from_utf8_lossy(&changes).trim_end())?;
        } else {
            // A patch must keep every byte.
            std::io::stdout().write_all(&changes)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
