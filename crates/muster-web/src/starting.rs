//! The routes that start runs, which this process then owns.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use muster::{Job, Rerun, RerunPlan, Team};
use serde::Deserialize;
use serde_json::Value;

use crate::App;
use crate::actions::{parse_body, run_in_background};
use crate::problem::Problem;
use crate::reading::Reply;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct StartBody {
    goal: Option<String>,
    checks: Vec<String>,
    protect: Vec<String>,
    replans: Option<u32>,
    worktrees: bool,
    approve: Vec<String>,
    allow: Vec<String>,
    max_tokens: Option<u64>,
    max_cost: Option<f64>,
}

pub(crate) async fn start(State(app): State<App>, body: Bytes) -> Reply<Value> {
    let body: StartBody = parse_body(&body)?;
    let mut team = (app.load_team)(&app.engine)?;
    team = body.checks.into_iter().fold(team, Team::check);
    team = body.protect.into_iter().fold(team, Team::protect);
    team = body.approve.into_iter().fold(team, Team::approve);
    team = body.allow.into_iter().fold(team, Team::allow);
    team = with_budget(team, body.max_tokens, body.max_cost);
    if let Some(replans) = body.replans {
        team = team.replans(replans);
    }
    if body.worktrees {
        team = team.worktrees();
    }
    let job = body.goal.map_or_else(Job::tasks, Job::goal);
    let run = app.engine.start(team, job).await?;
    run_in_background(&app.engine, run).await
}

fn with_budget(mut team: Team, tokens: Option<u64>, dollars: Option<f64>) -> Team {
    if let Some(tokens) = tokens {
        team = team.max_tokens(tokens);
    }
    if let Some(dollars) = dollars {
        team = team.max_cost(dollars);
    }
    team
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct FollowupBody {
    message: String,
    checks: Vec<String>,
    max_tokens: Option<u64>,
    max_cost: Option<f64>,
}

pub(crate) async fn followup(
    State(app): State<App>,
    Path(id): Path<String>,
    body: Bytes,
) -> Reply<Value> {
    let body: FollowupBody = parse_body(&body)?;
    let adapt = |team| {
        let team = body.checks.iter().fold(team, Team::check);
        with_budget(team, body.max_tokens, body.max_cost)
    };
    let run = app.engine.followup(&id, &body.message, adapt).await?;
    run_in_background(&app.engine, run).await
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RerunBody {
    tasks: Vec<String>,
    model: Option<String>,
    max_tokens: Option<u64>,
    max_cost: Option<f64>,
}

async fn plan_of(app: &App, id: &str, body: &[u8]) -> Result<RerunPlan, Problem> {
    let body: RerunBody = parse_body(body)?;
    let team = app.engine.team_for_rerun(id, None).await?;
    let team = with_budget(team, body.max_tokens, body.max_cost);
    let mut rerun = body.tasks.into_iter().fold(Rerun::default(), Rerun::task);
    if let Some(model) = body.model {
        rerun = rerun.model(model);
    }
    Ok(app.engine.plan_rerun(id, team, rerun).await?)
}

pub(crate) async fn plan_rerun(
    State(app): State<App>,
    Path(id): Path<String>,
    body: Bytes,
) -> Reply<RerunPlan> {
    Ok(Json(plan_of(&app, &id, &body).await?))
}

pub(crate) async fn rerun(
    State(app): State<App>,
    Path(id): Path<String>,
    body: Bytes,
) -> Reply<Value> {
    let plan = plan_of(&app, &id, &body).await?;
    let run = app.engine.rerun(plan).await?;
    run_in_background(&app.engine, run).await
}
