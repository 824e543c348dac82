use clap::Args;
use muster::Job;

use super::input::text_or_stdin;
use super::start::StartFlags;
use crate::failure::Outcome;

#[derive(Args)]
pub struct Debate {
    /// The motion, or - for standard input
    #[arg(value_parser = text_or_stdin)]
    topic: String,
    /// How often each side speaks
    #[arg(long, value_name = "N", default_value_t = 3)]
    rounds: u32,
    #[command(flatten)]
    start: StartFlags,
}

impl Debate {
    pub async fn run(self) -> Outcome {
        self.start.run(Job::debate(self.topic, self.rounds)).await
    }
}
