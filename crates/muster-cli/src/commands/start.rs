//! What the commands that start a run have in common.

use std::path::PathBuf;

use clap::Args;
use muster::model::SUGGESTED_LOCAL_MODEL;
use muster::{Engine, Error, Job, Team};

use crate::failure::{Failure, Outcome};
use crate::follow::{self, Follower, Output};
use crate::terminal;

#[derive(Args)]
pub struct TeamChoice {
    /// The team file [default: muster.yaml, or else the built-in team]
    #[arg(short = 't', long = "team", value_name = "FILE")]
    file: Option<PathBuf>,
    /// provider/model, in place of the team file's own; repeat it for fallbacks
    #[arg(long)]
    model: Vec<String>,
    /// Let commands do all that you can
    #[arg(long)]
    no_sandbox: bool,
}

impl TeamChoice {
    pub fn load(self, engine: &Engine) -> Result<Team, Failure> {
        let mut team = engine.load_team(self.file.as_deref())?;
        if let Some((first, fallbacks)) = self.model.split_first() {
            team = fallbacks.iter().fold(team.model(first), Team::fallback);
        }
        Ok(if self.no_sandbox { team.without_sandbox() } else { team })
    }
}

#[derive(Args)]
pub struct Start {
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
    #[command(flatten)]
    output: Output,
}

impl Start {
    pub async fn run(self, job: Job) -> Outcome {
        let engine = follow::engine()?;
        let mut team = self.approve.into_iter().fold(self.team.load(&engine)?, Team::approve);
        team = self.max_tokens.into_iter().fold(team, Team::max_tokens);
        team = self.max_cost.into_iter().fold(team, Team::max_cost);
        if follow::is_interactive() {
            team = offer_a_model(&engine, team).await;
        }
        Follower::new(self.output)?.follow(engine.start(team, job).await?).await
    }
}

async fn offer_a_model(engine: &Engine, team: Team) -> Team {
    let question =
        format!("There is no key and no model. Use {SUGGESTED_LOCAL_MODEL}? The first use downloads 2.5 GB.");
    match engine.inspect(team.clone()).await {
        Err(Error::NoModel { can_serve_locally: true }) if terminal::confirm(&question).await => {
            team.model(SUGGESTED_LOCAL_MODEL)
        }
        _ => team,
    }
}
