//! The routes that follow a run, as server-sent events.

use std::time::Duration;

use axum::BoxError;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::response::sse::{Event as Frame, KeepAlive, Sse};
use futures_util::{StreamExt, stream};
use muster::{Engine, Event, RunView, Until};

use crate::App;
use crate::problem::Problem;
use crate::view_update::{Sent, ViewUpdate};

const VIEW_POLL: Duration = Duration::from_millis(150);

pub(crate) async fn events(
    State(app): State<App>,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Problem> {
    let run = app.engine.summary(&id).await?.run;
    let after = last_event_id(&headers)?;
    let events = app.engine.follow(&run, after, Until::Ended);
    let frames = events.map(|event| frame_of(&event?));
    Ok(Sse::new(frames).keep_alive(KeepAlive::new()))
}

fn frame_of(event: &Event) -> Result<Frame, BoxError> {
    let frame = Frame::default().id(event.seq.to_string());
    Ok(frame.json_data(event)?)
}

fn last_event_id(headers: &HeaderMap) -> Result<u64, Problem> {
    let Some(given) = headers.get("last-event-id") else {
        return Ok(0);
    };
    let number = given.to_str().ok().and_then(|text| text.parse().ok());
    number.ok_or_else(|| {
        Problem::new(
            StatusCode::BAD_REQUEST,
            "Last-Event-ID is not an event's number",
        )
    })
}

/// The whole view, and then what changes in it, until the run has ended.
pub(crate) async fn view(
    State(app): State<App>,
    Path(id): Path<String>,
) -> Result<impl IntoResponse, Problem> {
    let feed = ViewFeed {
        view: app.engine.view(&id).await?,
        engine: app.engine,
        sent: None,
    };
    let frames = stream::try_unfold(feed, |mut feed| async move {
        let frame = feed.next_frame().await?;
        Ok::<_, BoxError>(frame.map(|frame| (frame, feed)))
    });
    Ok(Sse::new(frames).keep_alive(KeepAlive::new()))
}

/// Each reader has a view of its own, so the server keeps none for a run that nobody looks at.
struct ViewFeed {
    engine: Engine,
    view: RunView,
    sent: Option<Sent>,
}

impl ViewFeed {
    async fn next_frame(&mut self) -> Result<Option<Frame>, BoxError> {
        while let Some(sent) = &self.sent
            && sent.is_current(&self.view)
        {
            if self.view.status.has_ended() {
                return Ok(None);
            }
            tokio::time::sleep(VIEW_POLL).await;
            self.engine.update_view(&mut self.view).await?;
        }
        let update = ViewUpdate::new(&self.view, self.sent.as_ref());
        let frame = Frame::default().json_data(update)?;
        self.sent = Some(Sent::of(&self.view));
        Ok(Some(frame))
    }
}
