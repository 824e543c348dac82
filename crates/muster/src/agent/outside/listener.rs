//! The loopback port of one conversation, for its agent's model calls and team tools.
//!
//! It only admits requests. The conversation answers them, so none is served while that waits at a gate.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

const BODY_BYTES: usize = 32 << 20;
const WAITING_REQUESTS: usize = 16;

pub(super) struct HttpRequest {
    pub method: Method,
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub reply: oneshot::Sender<Response>,
}

pub(super) struct Listener {
    pub port: u16,
    /// The stand-in for a provider's key. It is good here alone, and only while this lives.
    pub key: String,
    pub requests: mpsc::Receiver<HttpRequest>,
    serving: JoinHandle<io::Result<()>>,
}

struct Admission {
    key: String,
    requests: mpsc::Sender<HttpRequest>,
}

impl Listener {
    pub async fn bind() -> io::Result<Self> {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let port = socket.local_addr()?.port();
        let random = || getrandom::u64().map_err(|error| io::Error::other(error.to_string()));
        let key = format!("muster-{:016x}{:016x}", random()?, random()?);
        let (sender, requests) = mpsc::channel(WAITING_REQUESTS);
        let admission = Admission {
            key: key.clone(),
            requests: sender,
        };
        let service = axum::Router::new()
            .fallback(admit)
            .with_state(Arc::new(admission));
        Ok(Self {
            port,
            key,
            requests,
            serving: tokio::spawn(axum::serve(socket, service).into_future()),
        })
    }

    pub fn origin(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.serving.abort();
    }
}

impl Admission {
    fn has_the_key(&self, headers: &HeaderMap) -> bool {
        let bearer = headers
            .get(AUTHORIZATION)
            .and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
        let bare = headers.get("x-api-key").map(|value| value.as_bytes());
        let mut given = bearer.into_iter().chain(bare);
        given.any(|key| key.ct_eq(self.key.as_bytes()).into())
    }
}

async fn admit(State(admission): State<Arc<Admission>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    if !admission.has_the_key(&parts.headers) {
        return refusal(
            StatusCode::UNAUTHORIZED,
            "this is not the conversation's key",
        );
    }
    let Ok(body) = axum::body::to_bytes(body, BODY_BYTES).await else {
        return refusal(
            StatusCode::PAYLOAD_TOO_LARGE,
            "a request holds at most 32 MiB",
        );
    };
    let (reply, replied) = oneshot::channel();
    let request = HttpRequest {
        method: parts.method,
        path: parts.uri.path().to_owned(),
        headers: parts.headers,
        body,
        reply,
    };
    // If the conversation has ended, the request is dropped, and with it the sender of its reply.
    let _ = admission.requests.send(request).await;
    let ended = |_| refusal(StatusCode::GONE, "the conversation has ended");
    replied.await.unwrap_or_else(ended)
}

pub(super) fn json_response(status: StatusCode, body: &Value) -> Response {
    (
        status,
        [(CONTENT_TYPE, "application/json")],
        body.to_string(),
    )
        .into_response()
}

/// In a form that the clients of all three protocols read.
pub(super) fn refusal(status: StatusCode, message: &str) -> Response {
    let error = json!({"type": "invalid_request_error", "message": message});
    json_response(status, &json!({"type": "error", "error": error}))
}
