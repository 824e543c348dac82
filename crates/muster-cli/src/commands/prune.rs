use std::process::ExitCode;
use std::time::Duration;

use clap::Args;

use crate::failure::Outcome;
use crate::terminal::{note, print};

#[derive(Args)]
pub struct Prune {
    /// Only runs that started longer ago than this; 0s takes all that have ended
    #[arg(long, value_name = "AGE", default_value = "30d", value_parser = humantime::parse_duration)]
    older_than: Duration,
    /// List them, and delete nothing
    #[arg(long)]
    dry_run: bool,
}

impl Prune {
    pub async fn run(self) -> Outcome {
        let engine = crate::engines::for_reading()?;
        let mut runs = engine.runs().await?;
        runs.retain(|run| {
            run.status.has_ended() && run.created.elapsed().unwrap_or_default() >= self.older_than
        });
        for run in &runs {
            if !self.dry_run {
                engine.delete(&run.run).await?;
            }
            print(&format!("{}  {}  {}", run.run, run.status, run.title))?;
        }
        let age = humantime::format_duration(self.older_than);
        let verb = if self.dry_run {
            "would delete"
        } else {
            "deleted"
        };
        note(&format!(
            "{verb} {} ended run(s) older than {age}",
            runs.len()
        ));
        Ok(ExitCode::SUCCESS)
    }
}
