use clap::Args;
use muster::Job;

use super::input::text_or_stdin;
use super::start::StartFlags;
use crate::failure::Outcome;

#[derive(Args)]
pub struct Roleplay {
    /// What to make, or - for standard input
    #[arg(value_parser = text_or_stdin)]
    goal: String,
    #[command(flatten)]
    start: StartFlags,
}

impl Roleplay {
    pub async fn run(self) -> Outcome {
        self.start.run(Job::roleplay(self.goal)).await
    }
}
