use clap::Args;
use muster::Job;

use super::start::{Start, text};
use crate::failure::Outcome;

#[derive(Args)]
pub struct Run {
    /// What to achieve, or - for standard input [default: the team file's goal and tasks]
    #[arg(value_parser = text)]
    goal: Option<String>,
    #[command(flatten)]
    start: Start,
}

impl Run {
    pub async fn run(self) -> Outcome {
        self.start
            .run(self.goal.map_or_else(Job::tasks, Job::goal))
            .await
    }
}
