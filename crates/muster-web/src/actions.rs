//! The routes that steer runs. A run that goes on here is owned by this process.

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{MethodRouter, post};
use muster::{Decision, Error, Resume, Run};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::App;
use crate::problem::Problem;
use crate::reading::{Reply, RunDetail, describe_run};

/// Every field is optional, so no body is as good as `{}`.
pub(crate) fn parse_body<T: DeserializeOwned>(body: &[u8]) -> Result<T, Problem> {
    let body = if body.is_empty() { b"{}" } else { body };
    serde_json::from_slice(body)
        .map_err(|error| Problem::new(StatusCode::BAD_REQUEST, format!("bad JSON: {error}")))
}

/// Answers once the run's first event has stored its new status.
pub(crate) async fn run_in_background(app: &App, mut run: Run) -> Reply<RunDetail> {
    let id = run.id().to_owned();
    // In a task of its own, since a client that hangs up would drop the run and so interrupt it.
    let (drafts, shutdown) = (app.drafts.clone(), app.shutdown.clone());
    let first_event = tokio::spawn(async move {
        run.next_event().await;
        shutdown.spawn(run, |run| drafts.keep_for(run));
    });
    let _ = first_event.await;
    Ok(describe_run(&app.engine, &id).await?)
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, utoipa::ToSchema))]
#[cfg_attr(test, ts(optional_fields))]
#[serde(deny_unknown_fields)]
pub(crate) struct DecisionBody {
    /// Needed where several are open.
    gate: Option<String>,
    message: Option<String>,
}

/// The route that stores `decision`, with the request's message.
pub(crate) fn deciding(decision: Decision) -> MethodRouter<App> {
    post(|State(app), Path(id), body| decide(app, id, body, decision))
}

async fn decide(app: App, id: String, body: Bytes, decision: Decision) -> Reply<RunDetail> {
    let engine = &app.engine;
    let body: DecisionBody = parse_body(&body)?;
    let decision = decision.with_message(body.message.unwrap_or_default());
    engine.decide(&id, body.gate.as_deref(), decision).await?;
    match engine.resume(&id, Resume::default()).await {
        Ok(run) => run_in_background(&app, run).await,
        Err(Error::RunIsLive(_)) => Ok(describe_run(engine, &id).await?),
        Err(error) => {
            let Problem { status, message } = error.into();
            let message =
                format!("the decision is stored, but the run cannot go on here: {message}");
            Err(Problem::new(status, message))
        }
    }
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, utoipa::ToSchema))]
#[cfg_attr(test, ts(optional_fields))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ResumeBody {
    retry_failed: bool,
    /// In place of the run's checks, which is recorded as a risk. A failed run is tried again.
    checks: Option<Vec<String>>,
    max_tokens: Option<u64>,
    max_cost: Option<f64>,
}

pub(crate) async fn resume(
    State(app): State<App>,
    Path(id): Path<String>,
    body: Bytes,
) -> Reply<RunDetail> {
    let body: ResumeBody = parse_body(&body)?;
    let mut changes = Resume::default();
    if body.retry_failed {
        changes = changes.retry_failed();
    }
    if let Some(tokens) = body.max_tokens {
        changes = changes.max_tokens(tokens);
    }
    if let Some(dollars) = body.max_cost {
        changes = changes.max_cost(dollars);
    }
    let run = match body.checks {
        Some(checks) => app.engine.resume_with_checks(&id, changes, checks).await?,
        None => app.engine.resume(&id, changes).await?,
    };
    run_in_background(&app, run).await
}

pub(crate) async fn cancel(State(app): State<App>, Path(id): Path<String>) -> Reply<RunDetail> {
    app.engine.cancel(&id).await?;
    Ok(describe_run(&app.engine, &id).await?)
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, utoipa::ToSchema))]
#[cfg_attr(test, ts(optional_fields))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct TellBody {
    /// Left out, the message is for every conversation at work or yet to start.
    task: Option<String>,
    message: String,
}

pub(crate) async fn tell(
    State(app): State<App>,
    Path(id): Path<String>,
    body: Bytes,
) -> Reply<RunDetail> {
    let TellBody { task, message } = parse_body(&body)?;
    app.engine.tell(&id, task.as_deref(), &message).await?;
    Ok(describe_run(&app.engine, &id).await?)
}
