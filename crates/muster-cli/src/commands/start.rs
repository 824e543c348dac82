//! What the commands that start a run have in common.

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::Args;
use muster::model::SUGGESTED_LOCAL_MODEL;
use muster::{Engine, Error, Job, Report, Team};

use super::flags::RunFlags;
use super::input::read_stdin;
use crate::failure::{Failure, Outcome};
use crate::follow::{Follower, OutputFlags};
use crate::terminal;

#[derive(Args)]
pub struct StartFlags {
    #[command(flatten)]
    flags: RunFlags,
    #[command(flatten)]
    output: OutputFlags,
    /// Print the run's id and leave it to the workers
    #[arg(long, requires = "temporal")]
    detach: bool,
}

impl StartFlags {
    pub async fn run(self, job: Job) -> Outcome {
        self.run_with(job, Ok).await
    }

    /// `adapt` adds what the command's own flags say to the team.
    pub async fn run_with(
        self,
        job: Job,
        adapt: impl FnOnce(Team) -> Result<Team, Failure>,
    ) -> Outcome {
        self.run_and_show(job, adapt, Ok).await
    }

    /// `present` may change the report before it is printed.
    pub async fn run_and_show(
        self,
        job: Job,
        adapt: impl FnOnce(Team) -> Result<Team, Failure>,
        present: impl FnOnce(Report) -> Result<Report, Failure>,
    ) -> Outcome {
        let follower = Follower::new(&self.flags.fleet, self.output)?;
        let engine = &follower.engine;
        let mut team = adapt(self.flags.load_team(engine)?)?;
        if terminal::is_interactive() {
            team = offer_a_model(engine, team).await;
        }
        let job = with_goal_from_stdin(job, &team)?;
        if self.detach {
            let run = engine.start(team, job).await?;
            if self.output.json {
                terminal::print_json(&engine.report(run.id()).await?)?;
            } else {
                terminal::print(run.id())?;
            }
            return Ok(ExitCode::SUCCESS);
        }
        let report = follower.start_and_follow(engine.start(team, job)).await?;
        follower.conclude(&present(report)?).await
    }
}

/// Standard input is read only as a last resort, because a pipe that nobody writes to never ends.
fn with_goal_from_stdin(job: Job, team: &Team) -> Result<Job, Failure> {
    let lacks_goal = matches!(job.check(team), Err(Error::NoGoal));
    if !lacks_goal || std::io::stdin().is_terminal() {
        return Ok(job);
    }
    let goal = read_stdin().map_err(Failure::usage)?;
    Ok(if goal.is_empty() {
        job
    } else {
        Job::goal(goal)
    })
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
