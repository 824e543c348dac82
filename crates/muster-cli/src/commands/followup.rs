use clap::Args;

use super::flags::{CheckFlags, LimitFlags, with_models};
use super::message::RunAndMessage;
use crate::failure::Outcome;
use crate::follow::{Follower, OutputFlags};

#[derive(Args)]
pub struct Followup {
    #[command(flatten)]
    words: RunAndMessage,
    /// provider/model, in place of the team's own; repeat it for fallbacks
    #[arg(long)]
    model: Vec<String>,
    #[command(flatten)]
    checks: CheckFlags,
    #[command(flatten)]
    limits: LimitFlags,
    #[command(flatten)]
    output: OutputFlags,
}

impl Followup {
    pub async fn run(self) -> Outcome {
        let follower = Follower::new(&Default::default(), self.output)?;
        let engine = &follower.engine;
        let (run, message) = self.words.read(engine).await?;
        let adapt = |team| {
            let team = with_models(team, &self.model);
            self.limits.add_to(self.checks.add_to(team))
        };
        let starting = engine.followup(&run, &message, adapt);
        let report = follower.start_and_follow(starting).await?;
        follower.conclude(&report).await
    }
}
