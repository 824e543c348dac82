use clap::Args;
use muster::Job;

use super::start::Start;
use crate::failure::Outcome;

#[derive(Args)]
pub struct Plan {
    /// What to plan
    goal: String,
    #[command(flatten)]
    start: Start,
}

impl Plan {
    pub async fn run(self) -> Outcome {
        self.start.run(Job::plan(self.goal)).await
    }
}
