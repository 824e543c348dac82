use clap::Args;
use muster::Job;

use super::flags::{BacklogFlag, CheckFlags, WorktreeFlags};
use super::input::text_or_stdin;
use super::start::StartFlags;
use crate::failure::Outcome;

#[derive(Args)]
pub struct Run {
    /// What to achieve, or - for standard input [default: the team file's goal and tasks]
    #[arg(value_parser = text_or_stdin)]
    goal: Option<String>,
    #[command(flatten)]
    backlog: BacklogFlag,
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
            self.backlog.add_to(team)
        };
        self.start.run_with(job, adapt).await
    }
}
