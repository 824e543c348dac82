//! The routes that only read. They read the store, so it does not matter which process owns a run.

use axum::Json;
use axum::extract::{Path, Query, State};
use muster::{Engine, Error, Papers, Passage, Post, Report, RunStatus, RunSummary};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::App;
use crate::problem::Problem;

pub(crate) type Reply<T> = Result<Json<T>, Problem>;

#[derive(Serialize)]
pub(crate) struct ListedRun {
    #[serde(flatten)]
    summary: RunSummary,
    /// Whether it needs a person.
    waiting: bool,
}

pub(crate) async fn runs(State(app): State<App>) -> Reply<Vec<ListedRun>> {
    let mut listed = Vec::new();
    for summary in app.engine.runs().await? {
        let waiting = match summary.status {
            RunStatus::Paused => true,
            status if status.has_ended() => false,
            _ => !app.engine.gates(&summary.run).await?.is_empty(),
        };
        listed.push(ListedRun { summary, waiting });
    }
    listed.sort_by_key(|run| !run.waiting);
    Ok(Json(listed))
}

/// One object with the fields of both. Where both have a field, it is the report's.
pub(crate) fn join_summary_and_report(summary: &RunSummary, report: &Report) -> Value {
    let mut joined = json!(summary);
    if let (Value::Object(fields), Value::Object(more)) = (&mut joined, json!(report)) {
        fields.extend(more);
    }
    joined
}

/// What every route about one run answers with.
pub(crate) async fn describe_run(engine: &Engine, id: &str) -> Result<Json<Value>, Error> {
    let summary = engine.summary(id).await?;
    let report = engine.report(id).await?;
    Ok(Json(join_summary_and_report(&summary, &report)))
}

pub(crate) async fn run(State(app): State<App>, Path(id): Path<String>) -> Reply<Value> {
    Ok(describe_run(&app.engine, &id).await?)
}

#[derive(Deserialize)]
pub(crate) struct TranscriptQuery {
    conversation: String,
}

pub(crate) async fn transcript(
    State(app): State<App>,
    Path(id): Path<String>,
    Query(query): Query<TranscriptQuery>,
) -> Reply<Vec<Passage>> {
    Ok(Json(app.engine.transcript(&id, &query.conversation).await?))
}

pub(crate) async fn blackboard(State(app): State<App>, Path(id): Path<String>) -> Reply<Vec<Post>> {
    Ok(Json(app.engine.blackboard(&id).await?))
}

pub(crate) async fn papers(State(app): State<App>, Path(id): Path<String>) -> Reply<Papers> {
    Ok(Json(app.engine.papers(&id).await?))
}
