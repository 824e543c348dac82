use clap::Args;
use muster::{Delivery, Job};

use super::input::text_or_stdin;
use super::start::StartFlags;
use crate::failure::Outcome;

#[derive(Args)]
pub struct Deliver {
    /// The change to make, or - for standard input
    #[arg(value_parser = text_or_stdin)]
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
    start: StartFlags,
}

impl Deliver {
    pub async fn run(self) -> Outcome {
        let mut delivery = Delivery::new(self.task);
        for criterion in self.criteria {
            delivery = delivery.criterion(criterion);
        }
        for check in self.check {
            delivery = delivery.check(check);
        }
        if let Some(rounds) = self.plan_rounds {
            delivery = delivery.plan_rounds(rounds);
        }
        if let Some(rounds) = self.verify_rounds {
            delivery = delivery.verify_rounds(rounds);
        }
        self.start.run(Job::deliver(delivery)).await
    }
}
