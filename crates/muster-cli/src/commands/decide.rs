//! `approve`, `reject` and `answer`.

use std::process::ExitCode;

use clap::Args;
use muster::{Decision, Error, Resume};

use super::WhichRun;
use crate::failure::{Failure, Outcome};
use crate::follow::{self, Follower, Output};
use crate::terminal::{note, print_json};

#[derive(Args)]
pub struct Decide {
    #[command(flatten)]
    which: WhichRun,
    /// The gate, where several are open
    #[arg(long, value_name = "ID")]
    gate: Option<String>,
    /// Your words, for the agents
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
    /// Only store the decision
    #[arg(long)]
    no_resume: bool,
    #[command(flatten)]
    output: Output,
}

impl Decide {
    pub async fn run(self, decision: Decision) -> Outcome {
        let engine = follow::engine(None)?;
        let run = self.which.id(&engine).await?;
        engine
            .decide(
                &run,
                self.gate.as_deref(),
                decision.with_message(self.message.unwrap_or_default()),
            )
            .await?;
        if self.no_resume {
            note(&format!(
                "the decision is stored; go on with: muster resume {run}"
            ));
        } else {
            let follower = Follower::new(self.output)?;
            match engine.resume(&run, Resume::default()).await {
                Ok(resumed) => {
                    return follow::conclude(
                        &follower.follow(&engine, async { Ok(resumed) }).await?,
                        self.output,
                    );
                }
                Err(Error::RunIsLive(_)) => note(&format!(
                    "the decision is stored, and the process that owns run {run} picks it up"
                )),
                Err(error) => {
                    return Err(Failure::from(error).hint(format!(
                        "the decision is stored; go on with `muster resume {run}`"
                    )));
                }
            }
        }
        if self.output.json {
            print_json(&engine.report(&run).await?)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
