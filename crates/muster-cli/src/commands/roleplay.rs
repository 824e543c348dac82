use clap::Args;
use muster::Job;

use super::start::Start;
use crate::failure::Outcome;

#[derive(Args)]
pub struct Roleplay {
    /// What to make
    goal: String,
    #[command(flatten)]
    start: Start,
}

impl Roleplay {
    pub async fn run(self) -> Outcome {
        self.start.run(Job::roleplay(self.goal)).await
    }
}
