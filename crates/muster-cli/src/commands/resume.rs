use clap::Args;

use super::WhichRun;
use crate::failure::Outcome;
use crate::follow::{self, Follower, Output};

#[derive(Args)]
pub struct Resume {
    #[command(flatten)]
    which: WhichRun,
    /// Give failed tasks, and those that they blocked, a fresh start
    #[arg(long)]
    retry_failed: bool,
    /// A new total for the budget in tokens
    #[arg(long, value_name = "N")]
    max_tokens: Option<u64>,
    /// A new total for the budget in US dollars
    #[arg(long, value_name = "USD")]
    max_cost: Option<f64>,
    #[command(flatten)]
    output: Output,
}

impl Resume {
    pub async fn run(self) -> Outcome {
        let mut changes = self
            .max_tokens
            .into_iter()
            .fold(muster::Resume::default(), muster::Resume::max_tokens);
        changes = self
            .max_cost
            .into_iter()
            .fold(changes, muster::Resume::max_cost);
        if self.retry_failed {
            changes = changes.retry_failed();
        }
        let engine = follow::engine(None)?;
        let run = self.which.id(&engine).await?;
        follow::conclude(
            &Follower::new(self.output)?
                .follow(&engine, engine.resume(&run, changes))
                .await?,
            self.output,
        )
    }
}
