use clap::Args;
use muster::Job;

use super::flags::{CheckFlags, WorktreeFlags};
use super::input::text_or_stdin;
use super::start::StartFlags;
use crate::failure::Outcome;

#[derive(Args)]
pub struct Agent {
    /// What to ask, or - for standard input
    #[arg(value_parser = text_or_stdin)]
    prompt: String,
    /// An agent of the team [default: a general agent with the file and shell tools]
    #[arg(short, long, value_name = "NAME")]
    agent: Option<String>,
    #[command(flatten)]
    checks: CheckFlags,
    #[command(flatten)]
    worktrees: WorktreeFlags,
    #[command(flatten)]
    start: StartFlags,
}

impl Agent {
    pub async fn run(self) -> Outcome {
        let job = match self.agent {
            Some(name) => Job::agent(name, self.prompt),
            None => Job::prompt(self.prompt),
        };
        let adapt = |team| Ok(self.worktrees.add_to(self.checks.add_to(team)));
        self.start.run_with(job, adapt).await
    }
}
