use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, stream};
use tokio::sync::oneshot;

use crate::turn::Ending;
use crate::wire::Outgoing;
use crate::{Script, Seen};

/// Serves a [`Script`] on loopback as Chat Completions, Responses and Messages, until it is dropped.
///
/// Replies are streamed, unless a Chat request does not ask for that.
/// It has a thread of its own, so tests with and without a runtime can use it.
pub struct Server {
    address: SocketAddr,
    _running: oneshot::Sender<()>,
}

impl Server {
    /// Starts on a free port.
    pub fn start(script: Script) -> std::io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let listener = {
            let _entered = runtime.enter();
            let socket = tokio::net::TcpSocket::new_v4()?;
            socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
            socket.listen(4096)?
        };
        let address = listener.local_addr()?;
        let (running, dropped) = oneshot::channel();
        let routes = Router::new()
            .fallback(answer)
            .layer(DefaultBodyLimit::disable())
            .with_state(script);
        std::thread::spawn(move || {
            runtime.spawn(axum::serve(listener, routes).into_future());
            runtime.block_on(dropped)
        });
        Ok(Self {
            address,
            _running: running,
        })
    }

    /// `http://127.0.0.1:PORT`. The protocol is told by the end of a request's path.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Variables that point the `openai`, `anthropic` and `ollama` providers here, with made-up keys.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        vec![
            ("OPENAI_BASE_URL", format!("{}/v1", self.url())),
            ("OPENAI_API_KEY", "made-up-openai-key".to_owned()),
            ("ANTHROPIC_BASE_URL", self.url()),
            ("ANTHROPIC_API_KEY", "made-up-anthropic-key".to_owned()),
            ("OLLAMA_HOST", self.url()),
        ]
    }
}

async fn answer(
    State(script): State<Script>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let Ok(json) = serde_json::from_slice(&body) else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    let headers = headers.iter().map(|(name, value)| {
        (
            name.to_string(),
            value.to_str().unwrap_or_default().to_owned(),
        )
    });
    let seen = Seen::over_http(uri.path(), headers.collect(), json, body.len());
    let input_tokens = seen.input_tokens;
    let number = seen.turn;
    let may_be_whole = seen.body["stream"] != true;
    let turn = script.answer(seen).await;

    let outgoing = Outgoing {
        turn: &turn,
        input_tokens,
        number,
    };
    let is_complete = matches!(turn.ending, Ending::Finished | Ending::Cut);
    let (events, last) = match uri.path().rsplit('/').next() {
        Some("completions") if may_be_whole && is_complete => {
            let body = outgoing.whole_chat().to_string();
            return ([("content-type", "application/json")], body).into_response();
        }
        Some("completions") => (outgoing.chat(), "data: [DONE]\n\n"),
        Some("messages") => (outgoing.messages(), ""),
        Some("responses") => (outgoing.responses(), ""),
        Some(on_vertex) if on_vertex.ends_with(":streamRawPredict") => (outgoing.messages(), ""),
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    let frames: Vec<String> = events
        .iter()
        .map(|event| match event["type"].as_str() {
            Some(kind) => format!("event: {kind}\ndata: {event}\n\n"),
            None => format!("data: {event}\n\n"),
        })
        .collect();
    let first_half = || frames[..frames.len() / 2].concat();
    let body = match turn.ending {
        Ending::Finished | Ending::Cut => Body::from(frames.concat() + last),
        Ending::Dropped => Body::from(first_half()),
        Ending::Endless => Body::from_stream(repeated(first_half().into(), turn.pace)),
        Ending::Refused {
            status,
            body,
            retry_after,
        } => {
            let wait = retry_after.map(|wait| [("retry-after-ms", wait.as_millis().to_string())]);
            return (
                StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_REQUEST),
                wait,
                body.to_string(),
            )
                .into_response();
        }
    };
    ([("content-type", "text/event-stream")], body).into_response()
}

fn repeated(piece: Bytes, pace: Duration) -> impl Stream<Item = Result<Bytes, Infallible>> {
    stream::repeat(piece).then(move |piece| async move {
        if !pace.is_zero() {
            tokio::time::sleep(pace).await;
        }
        Ok(piece)
    })
}
