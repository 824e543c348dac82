//! One HTTP call to a model server, for any of the three protocols.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Response, Url};

use crate::presets::Quirks;
use crate::protocol::Target;
use crate::stream::LONGEST_CALL;
use crate::{Fault, Model, ModelError, OnText, Protocol, Reply, Request, stream};

const ANTHROPIC_VERSION: &str = "2026-10-21";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const ERROR_BODY_BYTES: usize = 64 * 1024;

/// Connection pools, built on first use: reading the trusted roots costs more than a short run.
#[derive(Default)]
pub(crate) struct Connections {
    loopback: OnceLock<Result<reqwest::Client, String>>,
    network: OnceLock<Result<reqwest::Client, String>>,
}

impl Connections {
    pub fn client_for(&self, url: &Url) -> Result<&reqwest::Client, ModelError> {
        let loopback = url.scheme() == "http"
            && matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        let pool = if loopback {
            &self.loopback
        } else {
            &self.network
        };
        let built = pool.get_or_init(|| {
            let builder = reqwest::Client::builder()
                .user_agent(concat!("muster/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(CONNECT_TIMEOUT)
                // A redirect could carry a key or a prompt to a host that the user never named.
                .redirect(reqwest::redirect::Policy::none());
            let builder = if loopback {
                builder.no_proxy().tls_certs_only([])
            } else {
                builder
            };
            builder.build().map_err(|error| causes(&error))
        });
        built
            .as_ref()
            .map_err(|why| ModelError::new(Fault::Rejected, format!("cannot set up HTTP: {why}")))
    }
}

pub(crate) struct Client {
    pub url: Url,
    pub idle_timeout: Duration,
    protocol: Protocol,
    target: Target,
    headers: HeaderMap,
    key: Option<String>,
    connections: Arc<Connections>,
}

impl Client {
    pub fn new(
        provider: &str,
        model: &str,
        protocol: Protocol,
        base: &Url,
        quirks: Quirks,
        connections: Arc<Connections>,
    ) -> Self {
        let mut url = base.clone();
        url.set_path(&protocol.path(base.path()));
        let mut headers =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        if protocol == Protocol::Messages {
            headers.insert(
                "anthropic-version",
                HeaderValue::from_static(ANTHROPIC_VERSION),
            );
        }
        // llama-server closes a connection after each stream without saying so, and the next call would meet that.
        if matches!(provider, "local" | "llama.cpp") {
            headers.insert(
                reqwest::header::CONNECTION,
                HeaderValue::from_static("close"),
            );
        }
        let target = Target {
            provider: provider.to_owned(),
            model: model.to_owned(),
            quirks,
        };
        Self {
            url,
            idle_timeout: LONGEST_CALL,
            protocol,
            target,
            headers,
            key: None,
            connections,
        }
    }

    /// Gives `None` where the key or the header's name has characters that HTTP does not allow.
    pub fn set_key(&mut self, header: Option<&str>, key: &str) -> Option<()> {
        let (name, value) = match header {
            Some(name) => (HeaderName::try_from(name).ok()?, key.to_owned()),
            None => (AUTHORIZATION, format!("Bearer {key}")),
        };
        let mut value = HeaderValue::try_from(value).ok()?;
        value.set_sensitive(true);
        self.headers.insert(name, value);
        self.key = Some(key.to_owned());
        Some(())
    }

    /// Sends the request, and waits for the response's headers.
    async fn send(&self, request: &Request<'_>) -> Result<Response, ModelError> {
        let body = self.protocol.encode(request, &self.target);
        let body = body.map_err(|error| ModelError::new(Fault::Rejected, error.to_string()))?;
        let http = self.connections.client_for(&self.url)?;
        let sending = http
            .post(self.url.clone())
            .headers(self.headers.clone())
            .body(body)
            .send();
        muster_clock::timeout(self.idle_timeout, sending)
            .await
            .map_err(|_| stream::silent(self.idle_timeout))?
            .map_err(|error| self.unsent(error))
    }

    async fn receive(&self, response: Response, on_text: OnText<'_>) -> Result<Reply, ModelError> {
        let is_json = response
            .headers()
            .get(CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
        if !response.status().is_success() || is_json {
            return Err(self.refusal(response).await);
        }
        let decoder = self.protocol.decoder(&self.target.provider);
        stream::read(
            Box::pin(response.bytes_stream()),
            decoder,
            self.idle_timeout,
            on_text,
        )
        .await
    }

    fn unsent(&self, error: reqwest::Error) -> ModelError {
        let maybe_billed = !error.is_connect();
        let message = format!(
            "no answer from {}: {}",
            self.url.origin().ascii_serialization(),
            causes(&error.without_url())
        );
        ModelError {
            maybe_billed,
            ..ModelError::new(Fault::Transient, message)
        }
    }

    async fn refusal(&self, response: Response) -> ModelError {
        let status = response.status();
        let headers = response.headers().clone();
        let mut pieces = response.bytes_stream();
        let mut body = Vec::new();
        let reading = async {
            while let Some(Ok(piece)) = pieces.next().await {
                body.extend_from_slice(&piece);
                if body.len() > ERROR_BODY_BYTES {
                    break;
                }
            }
        };
        // The status and the start of the body say enough.
        let _ = muster_clock::timeout(self.idle_timeout, reading).await;
        let mut body = String::from_utf8_lossy(&body).into_owned();
        // Before the message is cut to length, which could leave half of a key that a server echoed.
        if let Some(key) = self.key.as_deref().filter(|key| key.len() >= 8) {
            body = body.replace(key, "[key]");
        }
        if !status.is_success() {
            return ModelError::from_response(status.as_u16(), &headers, &body);
        }
        match serde_json::from_str::<serde_json::Value>(&body) {
            Ok(json) if !json["error"].is_null() => ModelError::from_event(&json),
            _ => ModelError::lost(
                Fault::Rejected,
                "the server answered with plain JSON; muster needs one that streams",
            ),
        }
    }
}

#[async_trait::async_trait]
impl Model for Client {
    async fn complete(
        &self,
        request: &Request<'_>,
        on_text: OnText<'_>,
    ) -> Result<Reply, ModelError> {
        let started = Instant::now();
        let mut status = None;
        let result = match self.send(request).await {
            Ok(response) => {
                status = Some(response.status().as_u16());
                self.receive(response, on_text).await
            }
            Err(error) => Err(error),
        };
        // The kind of error and not its message, in which a server may quote the prompt.
        let fault = result
            .as_ref()
            .err()
            .map(|error| tracing::field::debug(error.fault));
        tracing::debug!(
            host = self.url.host_str(),
            model = self.target.model,
            status,
            fault,
            duration = ?started.elapsed(),
            "model request"
        );
        result
    }
}

/// An error with its causes, which is where reqwest says what happened.
pub(crate) fn causes(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}
