use clap::Args;
use muster::{Delivery, Job};

use super::start::{Start, text};
use crate::failure::Outcome;

#[derive(Args)]
pub struct Deliver {
    /// The change to make, or - for standard input
    #[arg(value_parser = text)]
    task: String,
    /// Something that must be true of the result; repeat it for more
    #[arg(long, value_name = "TEXT")]
    criteria: Vec<String>,
    /// A command that must succeed, run by muster itself; repeat it for more
    #[arg(long, value_name = "COMMAND")]
    check: Vec<String>,
    /// Rounds of planning and review before you are asked [default: 5]
    #[arg(long, value_name = "N")]
    plan_rounds: Option<u32>,
    /// Rounds of building and verifying before you are asked [default: 8]
    #[arg(long, value_name = "N")]
    verify_rounds: Option<u32>,
    #[command(flatten)]
    start: Start,
}

impl Deliver {
    pub async fn run(self) -> Outcome {
        let mut delivery = self
            .criteria
            .into_iter()
            .fold(Delivery::new(self.task), Delivery::criterion);
        delivery = self.check.into_iter().fold(delivery, Delivery::check);
        delivery = self
            .plan_rounds
            .into_iter()
            .fold(delivery, Delivery::plan_rounds);
        delivery = self
            .verify_rounds
            .into_iter()
            .fold(delivery, Delivery::verify_rounds);
        self.start.run(Job::deliver(delivery)).await
    }
}
