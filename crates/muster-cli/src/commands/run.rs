use clap::Args;
use muster::Job;

use super::start::Start;
use crate::failure::Outcome;

#[derive(Args)]
pub struct Run {
    /// What to achieve [default: the team file's goal and tasks]
    goal: Option<String>,
    #[command(flatten)]
    start: Start,
}

impl Run {
    pub async fn run(self) -> Outcome {
        self.start.run(self.goal.map_or_else(Job::tasks, Job::goal)).await
    }
}
