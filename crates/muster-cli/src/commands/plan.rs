use clap::Args;
use muster::{Job, RunStatus, Team};

use super::flags::CheckFlags;
use super::input::text_or_stdin;
use super::start::StartFlags;
use crate::failure::Outcome;

#[derive(Args)]
pub struct Plan {
    /// What to plan, or - for standard input
    #[arg(value_parser = text_or_stdin)]
    goal: String,
    /// Print the plan as a Mermaid flowchart
    #[arg(long)]
    mermaid: bool,
    #[command(flatten)]
    checks: CheckFlags,
    #[command(flatten)]
    start: StartFlags,
}

impl Plan {
    pub async fn run(self) -> Outcome {
        self.start
            .run_and_show(
                Job::plan(self.goal),
                |team| Ok(self.checks.add_to(team)),
                |mut report| {
                    if self.mermaid && report.status == RunStatus::Done {
                        let plan = Team::from_yaml(&report.output.unwrap_or_default())
                            .map_err(muster::Error::from)?;
                        report.output = Some(plan.to_mermaid());
                    }
                    Ok(report)
                },
            )
            .await
    }
}
