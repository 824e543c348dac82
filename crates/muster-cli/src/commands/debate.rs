use clap::Args;
use muster::Job;

use super::start::{Start, text};
use crate::failure::Outcome;

#[derive(Args)]
pub struct Debate {
    /// The motion, or - for standard input
    #[arg(value_parser = text)]
    topic: String,
    /// How often each side speaks
    #[arg(long, value_name = "N", default_value_t = 3)]
    rounds: u32,
    #[command(flatten)]
    start: Start,
}

impl Debate {
    pub async fn run(self) -> Outcome {
        self.start.run(Job::debate(self.topic, self.rounds)).await
    }
}
