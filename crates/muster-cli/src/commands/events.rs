use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use muster::RunStatus;

use super::WhichRun;
use crate::failure::Outcome;
use crate::terminal::print_json;

#[derive(Args)]
pub struct Events {
    #[command(flatten)]
    which: WhichRun,
    /// Keep printing until the run stops
    #[arg(short, long)]
    follow: bool,
}

impl Events {
    pub async fn run(self) -> Outcome {
        let engine = crate::engines::plain()?;
        let (run, mut after) = (self.which.id(&engine).await?, 0);
        loop {
            // Asked first, so that the events of a run that stops in between are not missed.
            let more_will_come =
                self.follow && engine.summary(&run).await?.status == RunStatus::Running;
            let page = engine.events(&run, after).await?;
            page.iter().try_for_each(print_json)?;
            match page.last() {
                Some(last) => after = last.seq,
                None if more_will_come => tokio::time::sleep(Duration::from_millis(100)).await,
                None => return Ok(ExitCode::SUCCESS),
            }
        }
    }
}
