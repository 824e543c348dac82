//! What the commands that start a run have in common.

use std::io::{IsTerminal, Read};
use std::path::PathBuf;

use clap::Args;
use muster::model::SUGGESTED_LOCAL_MODEL;
use muster::{Engine, Error, Job, Report, Team};

use crate::failure::{Failure, Outcome};
use crate::follow::{self, Follower, Output};
use crate::terminal;

const STDIN_BYTES: u64 = 4 << 20;

/// An argument, or standard input where it is `-`.
pub fn text(given: &str) -> Result<String, String> {
    if given != "-" {
        return Ok(given.to_owned());
    }
    let mut bytes = Vec::new();
    if std::io::stdin()
        .take(STDIN_BYTES + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| format!("standard input cannot be read: {error}"))? as u64
        > STDIN_BYTES
    {
        return Err("standard input is over the limit of 4 MiB".to_owned());
    }
    let read = String::from_utf8(bytes).map_err(|_| "standard input is not UTF-8 text")?;
    Ok(read
        .trim_start_matches('\u{feff}')
        .trim()
        .replace("\r\n", "\n"))
}

#[derive(Args, Clone)]
pub struct TeamChoice {
    /// The team file [default: muster.yaml, or else the built-in team]
    #[arg(short = 't', long = "team", value_name = "FILE")]
    file: Option<PathBuf>,
    /// provider/model, in place of the team file's own; repeat it for fallbacks
    #[arg(long)]
    pub model: Vec<String>,
    /// Let commands do all that you can
    #[arg(long)]
    no_sandbox: bool,
}

impl TeamChoice {
    pub fn load(&self, engine: &Engine) -> Result<Team, Error> {
        let mut team = engine.load_team(self.file.as_deref())?;
        if let Some((first, fallbacks)) = self.model.split_first() {
            team = fallbacks.iter().fold(team.model(first), Team::fallback);
        }
        Ok(if self.no_sandbox {
            team.without_sandbox()
        } else {
            team
        })
    }
}

/// A team, with the gates and budgets that it runs under.
#[derive(Args, Clone)]
pub struct Terms {
    #[command(flatten)]
    team: TeamChoice,
    /// Wait for a person at `plan`, between `rounds`, or at each call of the named tool
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    approve: Vec<String>,
    /// The budget in tokens
    #[arg(long, value_name = "N")]
    max_tokens: Option<u64>,
    /// The budget in US dollars
    #[arg(long, value_name = "USD")]
    max_cost: Option<f64>,
    /// Have the workers on this Temporal server do the work
    #[arg(long, value_name = "HOST:PORT")]
    pub temporal: Option<String>,
}

impl Terms {
    pub fn load(&self, engine: &Engine) -> Result<Team, Error> {
        let team = self
            .approve
            .iter()
            .fold(self.team.load(engine)?, Team::approve);
        let team = self.max_tokens.into_iter().fold(team, Team::max_tokens);
        Ok(self.max_cost.into_iter().fold(team, Team::max_cost))
    }
}

#[derive(Args)]
pub struct Start {
    #[command(flatten)]
    terms: Terms,
    #[command(flatten)]
    pub output: Output,
    /// Print the run's id and leave it to the workers
    #[arg(long, requires = "temporal")]
    detach: bool,
}

impl Start {
    pub async fn run(self, job: Job) -> Outcome {
        self.run_and_show(job, Ok).await
    }

    /// `present` may change the report before it is printed.
    pub async fn run_and_show(
        self,
        job: Job,
        present: impl FnOnce(Report) -> Result<Report, Failure>,
    ) -> Outcome {
        let engine = follow::engine(self.terms.temporal.as_deref())?;
        let mut team = self.terms.load(&engine)?;
        if follow::is_interactive() {
            team = offer_a_model(&engine, team).await;
        }
        // Standard input is read only as a last resort, because a pipe that nobody writes to never ends.
        let job = match job.check(&team) {
            Err(Error::NoGoal) if !std::io::stdin().is_terminal() => {
                Some(text("-").map_err(Failure::usage)?)
                    .filter(|goal| !goal.is_empty())
                    .map_or(job, Job::goal)
            }
            _ => job,
        };
        if self.detach {
            let report = engine.report(engine.start(team, job).await?.id()).await?;
            if self.output.json {
                terminal::print_json(&report)
            } else {
                terminal::print(&report.run)
            }?;
            return Ok(std::process::ExitCode::SUCCESS);
        }
        let report = Follower::new(self.output)?
            .follow(&engine, engine.start(team, job))
            .await?;
        follow::conclude(&present(report)?, self.output)
    }
}

async fn offer_a_model(engine: &Engine, team: Team) -> Team {
    let question = format!(
        "There is no key and no model. Use {SUGGESTED_LOCAL_MODEL}? The first use downloads 2.5 GB."
    );
    match engine.inspect(team.clone()).await {
        Err(Error::NoModel {
            can_serve_locally: true,
        }) if terminal::confirm(&question).await => team.model(SUGGESTED_LOCAL_MODEL),
        _ => team,
    }
}
