//! `approve`, `reject` and `answer`.

use std::process::ExitCode;

use clap::Args;
use muster::{Decision, Engine, Error, Resume};

use super::RunArgument;
use crate::failure::{Failure, Outcome};
use crate::follow::{Follower, OutputFlags, StopSignals};
use crate::terminal::{note, print_json};

#[derive(Args)]
pub struct Decide {
    #[command(flatten)]
    run: RunArgument,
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
    output: OutputFlags,
}

impl Decide {
    pub async fn run(self, decision: Decision) -> Outcome {
        let follower = Follower::new(None, self.output)?;
        let engine = &follower.engine;
        let run = self.run.id(engine).await?;
        let decision = decision.with_message(self.message.unwrap_or_default());
        store(engine, &run, self.gate.as_deref(), decision).await?;
        let advice = format!("the decision is stored; go on with: muster resume {run}");
        if self.no_resume {
            note(&advice);
        } else {
            let signals = StopSignals::take_over()?;
            match engine.resume(&run, Resume::default()).await {
                Ok(resumed) => {
                    let report = follower.follow(resumed, signals).await?;
                    return follower.conclude(&report).await;
                }
                Err(Error::RunIsLive(_)) => note(&format!(
                    "the decision is stored, and the process that owns run {run} picks it up"
                )),
                Err(error) => return Err(Failure::from(error).hint(advice)),
            }
        }
        if self.output.json {
            print_json(&engine.report(&run).await?)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn store(
    engine: &Engine,
    run: &str,
    gate: Option<&str>,
    decision: Decision,
) -> Result<(), Failure> {
    let Err(error) = engine.decide(run, gate, decision).await else {
        return Ok(());
    };
    let failure = Failure::from(error);
    let mut candidates = engine.gates(run).await.unwrap_or_default();
    candidates.retain(|open| open.id.starts_with(gate.unwrap_or_default()));
    if candidates.len() > 1 {
        return Err(failure.hint(format!(
            "name one with --gate ID; `muster show {run}` says what each asks"
        )));
    }
    Err(failure)
}
