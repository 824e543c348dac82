//! The routes that start and steer runs. A run that starts or goes on here is owned by this process.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{MethodRouter, post};
use muster::{Decision, Engine, Error, Job, Resume, Run, Team};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::App;
use crate::problem::Problem;
use crate::reading::{Reply, whole_run};

/// Every field is optional, so no body is as good as `{}`.
fn read<T: DeserializeOwned>(body: &[u8]) -> Result<T, Problem> {
    serde_json::from_slice(if body.is_empty() { b"{}" } else { body })
        .map_err(|error| Problem(StatusCode::BAD_REQUEST, format!("bad JSON: {error}")))
}

/// Leaves the run to go on by itself, once its first event has made its new status plain.
async fn set_off(engine: &Engine, mut run: Run) -> Reply<Value> {
    let id = run.id().to_owned();
    let under_way = tokio::spawn(async {
        run.next_event().await;
        tokio::spawn(run.finish());
    });
    let _ = under_way.await;
    Ok(Json(whole_run(engine, &id).await?))
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Start {
    goal: Option<String>,
    approve: Vec<String>,
    max_tokens: Option<u64>,
    max_cost: Option<f64>,
}

pub(crate) async fn start(State(App { engine, team }): State<App>, body: Bytes) -> Reply<Value> {
    let Start {
        goal,
        approve,
        max_tokens,
        max_cost,
    } = read(&body)?;
    let team = approve.into_iter().fold(team(&engine)?, Team::approve);
    let team = max_cost.into_iter().fold(
        max_tokens.into_iter().fold(team, Team::max_tokens),
        Team::max_cost,
    );
    set_off(
        &engine,
        engine
            .start(team, goal.map_or_else(Job::tasks, Job::goal))
            .await?,
    )
    .await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Words {
    gate: Option<String>,
    message: Option<String>,
}

pub(crate) fn deciding(decision: Decision) -> MethodRouter<App> {
    post(
        |State(App { engine, .. }): State<App>, Path(id): Path<String>, body: Bytes| async move {
            let Words { gate, message } = read(&body)?;
            engine
                .decide(
                    &id,
                    gate.as_deref(),
                    decision.with_message(message.unwrap_or_default()),
                )
                .await?;
            match engine.resume(&id, Resume::default()).await {
                Ok(run) => set_off(&engine, run).await,
                Err(Error::RunIsLive(_)) => Ok(Json(whole_run(&engine, &id).await?)),
                Err(error) => {
                    let Problem(status, why) = error.into();
                    Err(Problem(
                        status,
                        format!("the decision is stored, but the run cannot go on here: {why}"),
                    ))
                }
            }
        },
    )
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Changes {
    retry_failed: bool,
    max_tokens: Option<u64>,
    max_cost: Option<f64>,
}

pub(crate) async fn resume(
    State(App { engine, .. }): State<App>,
    Path(id): Path<String>,
    body: Bytes,
) -> Reply<Value> {
    let Changes {
        retry_failed,
        max_tokens,
        max_cost,
    } = read(&body)?;
    let changes = if retry_failed {
        Resume::default().retry_failed()
    } else {
        Resume::default()
    };
    let changes = max_cost.into_iter().fold(
        max_tokens.into_iter().fold(changes, Resume::max_tokens),
        Resume::max_cost,
    );
    set_off(&engine, engine.resume(&id, changes).await?).await
}

pub(crate) async fn cancel(
    State(App { engine, .. }): State<App>,
    Path(id): Path<String>,
) -> Reply<Value> {
    engine.cancel(&id).await?;
    Ok(Json(whole_run(&engine, &id).await?))
}
