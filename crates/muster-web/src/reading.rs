//! The routes that only read. They read the store, so it does not matter which process owns a run.

use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use muster::{Engine, Error, Papers, Passage, Post, RunStatus};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::App;
use crate::problem::Problem;

const POLL: Duration = Duration::from_millis(150);
/// A comment now and then shows both sides that the other is still there.
const POLLS_TO_A_COMMENT: u32 = 100;

pub(crate) type Reply<T> = Result<Json<T>, Problem>;

pub(crate) async fn runs(State(App { engine, .. }): State<App>) -> Reply<Vec<Value>> {
    let mut listed = Vec::new();
    for summary in engine.runs().await? {
        let is_live = matches!(summary.status, RunStatus::Running | RunStatus::Interrupted);
        let waiting = summary.status == RunStatus::Paused
            || (is_live && !engine.gates(&summary.run).await?.is_empty());
        let mut run = json!(summary);
        run["waiting"] = waiting.into();
        listed.push(run);
    }
    listed.sort_by_key(|run| run["waiting"] != true);
    Ok(Json(listed))
}

/// The report, with the fields of the run's line in the list.
pub(crate) async fn whole_run(engine: &Engine, id: &str) -> Result<Value, Error> {
    let (mut run, report) = (
        json!(engine.summary(id).await?),
        json!(engine.report(id).await?),
    );
    if let (Some(fields), Value::Object(more)) = (run.as_object_mut(), report) {
        fields.extend(more);
    }
    Ok(run)
}

pub(crate) async fn run(State(app): State<App>, Path(id): Path<String>) -> Reply<Value> {
    Ok(Json(whole_run(&app.engine, &id).await?))
}

#[derive(Deserialize)]
pub(crate) struct Which {
    conversation: String,
}

pub(crate) async fn transcript(
    State(app): State<App>,
    Path(id): Path<String>,
    Query(which): Query<Which>,
) -> Reply<Vec<Passage>> {
    Ok(Json(app.engine.transcript(&id, &which.conversation).await?))
}

pub(crate) async fn blackboard(State(app): State<App>, Path(id): Path<String>) -> Reply<Vec<Post>> {
    Ok(Json(app.engine.blackboard(&id).await?))
}

pub(crate) async fn papers(State(app): State<App>, Path(id): Path<String>) -> Reply<Papers> {
    Ok(Json(app.engine.papers(&id).await?))
}

pub(crate) async fn events(
    State(App { engine, .. }): State<App>,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let run = engine.summary(&id).await?.run;
    let after = headers
        .get("last-event-id")
        .map_or(Some(0), |given| given.to_str().ok()?.parse().ok());
    let after = after.ok_or_else(|| {
        Problem(
            StatusCode::BAD_REQUEST,
            "Last-Event-ID is not an event's number".to_owned(),
        )
    })?;
    let frames =
        futures_util::stream::try_unfold((engine, run, after), |(engine, run, after)| async move {
            Ok::<_, Error>(
                next_frames(&engine, &run, after)
                    .await?
                    .map(|(frames, last)| (frames, (engine, run, last))),
            )
        });
    Ok((
        [(CONTENT_TYPE, "text/event-stream")],
        Body::from_stream(frames),
    )
        .into_response())
}

/// A page of events as one chunk, with the last one's number. `None` once the run has ended.
async fn next_frames(
    engine: &Engine,
    run: &str,
    after: u64,
) -> Result<Option<(String, u64)>, Error> {
    for _ in 0..POLLS_TO_A_COMMENT {
        // Asked first, so that the events of a run that ends in between are not missed.
        let has_ended = engine.summary(run).await?.status.has_ended();
        let page = engine.events(run, after).await?;
        let frame = |event: &muster::Event| {
            format!(
                "id: {}\ndata: {}\n\n",
                event.seq,
                serde_json::to_string(event).unwrap_or_default()
            )
        };
        match page.last() {
            Some(last) => return Ok(Some((page.iter().map(frame).collect(), last.seq))),
            None if has_ended => return Ok(None),
            None => tokio::time::sleep(POLL).await,
        }
    }
    Ok(Some((":\n\n".to_owned(), after)))
}
