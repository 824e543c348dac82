use std::num::NonZeroUsize;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use muster::{EngineBuilder, Environment};
use muster_forge::Token;

use super::flags::{CheckFlags, RunFlags};
use crate::failure::{INTERRUPTED, Outcome};
use crate::follow::StopSignals;
use crate::terminal::note;

#[derive(Args)]
#[command(mut_arg("max_cost", |cost| cost.help("The budget in US dollars, for one issue with all its follow-ups")))]
pub struct Watch {
    /// The label of the issues to work on
    #[arg(long, value_name = "NAME")]
    label: String,
    /// Do what is due now, wait for it, and exit
    #[arg(long)]
    once: bool,
    /// The time between two looks at the forge
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = interval)]
    every: Duration,
    /// The budget in US dollars for any 24 hours
    #[arg(long, value_name = "USD", value_parser = dollars)]
    daily_cost: Option<f64>,
    /// How many runs may be under way
    #[arg(long, value_name = "N", default_value = "2")]
    max_runs: NonZeroUsize,
    /// Its runs always have worktrees
    #[arg(long, hide = true)]
    worktrees: bool,
    #[command(flatten)]
    checks: CheckFlags,
    #[command(flatten)]
    flags: RunFlags,
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let time = humantime::parse_duration(text).ok();
    time.filter(|time| (1..=86_400).contains(&time.as_secs()))
        .ok_or("give a time from 1s to 24h, such as 60s or 5m")
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.parse().ok();
    amount
        .filter(|amount| (0.0..f64::MAX).contains(amount))
        .ok_or("give an amount of 0 or more")
}

impl Watch {
    pub async fn run(mut self) -> Outcome {
        let fleet = &mut self.flags.fleet;
        if fleet.temporal.is_some() {
            fleet.remote.get_or_insert_with(|| "origin".to_owned());
        }
        let mut signals = StopSignals::take_over()?;
        let token = Token::find(&Environment::inherited(), Path::new(".")).await?;
        let builder = crate::engines::for_running(&self.flags.fleet)?;
        let engine = token
            .secret()
            .into_iter()
            .fold(builder, EngineBuilder::secret)
            .build()?;
        let watch = muster_forge::Watch {
            team: self.checks.add_to(self.flags.load_team(&engine)?),
            label: self.label,
            every: self.every,
            once: self.once,
            daily_cost: self.daily_cost,
            max_runs: self.max_runs.get(),
        };
        let was_stopped = watch
            .run(&engine, &token, signals.received(), &note)
            .await?;
        Ok(if was_stopped {
            INTERRUPTED.into()
        } else {
            ExitCode::SUCCESS
        })
    }
}
