//! `approve`, `reject` and `answer`.

use std::process::ExitCode;

use clap::Args;
use muster::{Decision, Engine, Error, Resume};

use super::RunArgument;
use super::message::RunAndMessage;
use crate::failure::{Failure, Outcome};
use crate::follow::{Follower, OutputFlags, StopSignals};
use crate::terminal::{note, print_json};

#[derive(Args)]
pub struct Decide {
    #[command(flatten)]
    run: RunArgument,
    /// Your words, for the agents
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
    #[command(flatten)]
    flags: GateFlags,
}

#[derive(Args)]
pub struct Answer {
    #[command(flatten)]
    words: RunAndMessage,
    #[command(flatten)]
    flags: GateFlags,
}

#[derive(Args)]
struct GateFlags {
    /// The gate, where several are open
    #[arg(long, value_name = "ID")]
    gate: Option<String>,
    /// Only store the decision
    #[arg(long)]
    no_resume: bool,
    #[command(flatten)]
    output: OutputFlags,
}

impl Decide {
    pub async fn run(self, decision: Decision) -> Outcome {
        let follower = Follower::new(&Default::default(), self.flags.output)?;
        let run = self.run.id(&follower.engine).await?;
        let decision = decision.with_message(self.message.unwrap_or_default());
        self.flags.decide(&follower, run, decision).await
    }
}

impl Answer {
    pub async fn run(self) -> Outcome {
        let follower = Follower::new(&Default::default(), self.flags.output)?;
        let (run, message) = self.words.read(&follower.engine).await?;
        self.flags
            .decide(&follower, run, Decision::answer(message))
            .await
    }
}

impl GateFlags {
    async fn decide(self, follower: &Follower, run: String, decision: Decision) -> Outcome {
        let engine = &follower.engine;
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
