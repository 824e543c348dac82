use clap::Args;

use super::RunArgument;
use super::flags::tokens;
use crate::failure::Outcome;
use crate::follow::{Follower, OutputFlags};

#[derive(Args)]
pub struct Resume {
    #[command(flatten)]
    run: RunArgument,
    /// Give failed tasks, and those that they blocked, a fresh start
    #[arg(long)]
    retry_failed: bool,
    /// A command in place of all the run's checks, which is recorded as a risk; repeat it for more
    #[arg(long = "check", value_name = "COMMAND")]
    checks: Vec<String>,
    /// provider/model, for all agents from here on; repeat it for fallbacks
    #[arg(long)]
    model: Vec<String>,
    /// A new total for the budget in tokens
    #[arg(long, value_name = "N", value_parser = tokens)]
    max_tokens: Option<u64>,
    /// A new total for the budget in US dollars
    #[arg(long, value_name = "USD")]
    max_cost: Option<f64>,
    #[command(flatten)]
    output: OutputFlags,
}

impl Resume {
    pub async fn run(self) -> Outcome {
        let mut changes = muster::Resume::default();
        if self.retry_failed {
            changes = changes.retry_failed();
        }
        if let Some(tokens) = self.max_tokens {
            changes = changes.max_tokens(tokens);
        }
        if let Some(dollars) = self.max_cost {
            changes = changes.max_cost(dollars);
        }
        let follower = Follower::new(&Default::default(), self.output)?;
        let run = self.run.id(&follower.engine).await?;
        let engine = &follower.engine;
        let resuming = async {
            engine.replace_models(&run, self.model).await?;
            if self.checks.is_empty() {
                engine.resume(&run, changes).await
            } else {
                engine.resume_with_checks(&run, changes, self.checks).await
            }
        };
        let report = follower.start_and_follow(resuming).await?;
        follower.conclude(&report).await
    }
}
