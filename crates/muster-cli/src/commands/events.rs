use std::process::ExitCode;

use clap::Args;
use futures_util::TryStreamExt;
use muster::Until;

use super::RunArgument;
use crate::failure::Outcome;
use crate::terminal::print_json;

#[derive(Args)]
pub struct Events {
    #[command(flatten)]
    run: RunArgument,
    /// Keep printing until the run stops
    #[arg(short, long)]
    follow: bool,
}

impl Events {
    pub async fn run(self) -> Outcome {
        let engine = crate::engines::for_reading()?;
        let run = self.run.id(&engine).await?;
        let until = if self.follow {
            Until::Stopped
        } else {
            Until::CaughtUp
        };
        let mut events = engine.follow(&run, 0, until);
        while let Some(event) = events.try_next().await? {
            print_json(&event)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
