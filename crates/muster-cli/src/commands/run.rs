use std::path::PathBuf;

use clap::Args;
use muster::Job;

use super::flags::{CheckFlags, WorktreeFlags};
use super::input::{read_file_or_stdin, text_or_stdin};
use super::start::StartFlags;
use crate::failure::{Failure, Outcome};

#[derive(Args)]
pub struct Run {
    /// What to achieve, or - for standard input [default: the team file's goal and tasks]
    #[arg(value_parser = text_or_stdin)]
    goal: Option<String>,
    /// Make a task of each open item of a Markdown checklist, or of a JSON array of {number, title, body}; - is standard input
    #[arg(long, value_name = "FILE")]
    backlog: Option<PathBuf>,
    #[command(flatten)]
    checks: CheckFlags,
    #[command(flatten)]
    worktrees: WorktreeFlags,
    #[command(flatten)]
    start: StartFlags,
}

impl Run {
    pub async fn run(self) -> Outcome {
        let job = self.goal.map_or_else(Job::tasks, Job::goal);
        let adapt = |team| {
            let team = self.worktrees.add_to(self.checks.add_to(team));
            let Some(file) = &self.backlog else {
                return Ok(team);
            };
            let text = read_file_or_stdin(file).map_err(Failure::usage)?;
            team.backlog(&text)
                .map_err(|error| Failure::usage(format!("{}: {error}", file.display())))
        };
        self.start.run_with(job, adapt).await
    }
}
