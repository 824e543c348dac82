//! The replies that models are writing in the runs that this process owns. No store has them yet.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::Json;
use axum::extract::{Path, Query, State};
use muster::{EventKind, Run};
use serde::{Deserialize, Serialize};

use crate::App;
use crate::reading::Reply;

const DRAFT_BYTES: usize = 32_000;

type ByTask = HashMap<String, String>;

/// By run.
#[derive(Clone, Default)]
pub(crate) struct Drafts(Arc<Mutex<HashMap<String, ByTask>>>);

impl Drafts {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, ByTask>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the run to its end.
    pub async fn keep_for(self, mut run: Run) {
        let id = run.id().to_owned();
        while let Some(event) = run.next_event().await {
            let mut runs = self.lock();
            let drafts = runs.entry(event.run).or_default();
            match event.kind {
                EventKind::Delta { task, text, .. } => {
                    let draft = drafts.entry(task).or_default();
                    draft.push_str(&text);
                    if draft.len() > 2 * DRAFT_BYTES {
                        draft.drain(..draft.floor_char_boundary(draft.len() - DRAFT_BYTES));
                    }
                }
                EventKind::LlmCall { task, .. } => drop(drafts.remove(&task)),
                _ => {}
            }
        }
        self.lock().remove(&id);
        // The store says how it ended.
        let _ = run.finish().await;
    }
}

#[derive(Deserialize)]
pub(crate) struct DraftQuery {
    task: String,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS, utoipa::ToSchema))]
pub(crate) struct Draft {
    /// The reply so far, or the end of a long one. `null` where another process owns the run.
    text: Option<String>,
}

pub(crate) async fn draft(
    State(app): State<App>,
    Path(id): Path<String>,
    Query(query): Query<DraftQuery>,
) -> Reply<Draft> {
    let run = app.engine.summary(&id).await?.run;
    let of_the_task = |drafts: &ByTask| drafts.get(&query.task).cloned().unwrap_or_default();
    let text = app.drafts.lock().get(&run).map(of_the_task);
    Ok(Json(Draft { text }))
}
