use clap::Args;
use muster::Job;

use super::start::{Start, text};
use crate::failure::Outcome;

#[derive(Args)]
pub struct Roleplay {
    /// What to make, or - for standard input
    #[arg(value_parser = text)]
    goal: String,
    #[command(flatten)]
    start: Start,
}

impl Roleplay {
    pub async fn run(self) -> Outcome {
        self.start.run(Job::roleplay(self.goal)).await
    }
}
