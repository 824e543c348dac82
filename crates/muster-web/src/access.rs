//! Who gets in. Loopback is open to every user of the machine and every page in a browser, so it proves nothing.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{
    AUTHORIZATION, CACHE_CONTROL, HOST, ORIGIN, REFERRER_POLICY, WWW_AUTHENTICATE,
    X_CONTENT_TYPE_OPTIONS, X_FRAME_OPTIONS,
};
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use subtle::ConstantTimeEq;

use crate::problem::Problem;

pub(crate) struct Access {
    port: u16,
    token: String,
}

impl Access {
    pub fn new(port: u16) -> std::io::Result<Self> {
        let mut secret = [0; 24];
        getrandom::fill(&mut secret).map_err(|error| std::io::Error::other(error.to_string()))?;
        Ok(Self {
            port,
            token: BASE64_URL_SAFE_NO_PAD.encode(secret),
        })
    }

    /// A browser never sends the part after `#`, so the token reaches no log.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/#token={}", self.port, self.token)
    }

    fn admit(&self, request: &Request) -> Result<(), Problem> {
        if !self.is_from_our_page(request) {
            let message = "this host or origin is not the dashboard's";
            return Err(Problem::new(StatusCode::FORBIDDEN, message));
        }
        if request.uri().path().starts_with("/api") && !self.has_token(request) {
            let message = "open the whole address that `muster serve` printed, with its token";
            return Err(Problem::new(StatusCode::UNAUTHORIZED, message));
        }
        Ok(())
    }

    /// A foreign name that resolves to loopback is how a web page gets round the same-origin rule.
    fn is_from_our_page(&self, request: &Request) -> bool {
        let is_ours = |host: &str| {
            ["127.0.0.1", "localhost"]
                .iter()
                .any(|name| host == format!("{name}:{}", self.port))
        };
        let origin_fits = match header(request, ORIGIN) {
            Some(origin) => origin.strip_prefix("http://").is_some_and(is_ours),
            None => true,
        };
        origin_fits && header(request, HOST).is_some_and(is_ours)
    }

    fn has_token(&self, request: &Request) -> bool {
        let given = header(request, AUTHORIZATION)
            .and_then(|value| value.strip_prefix("Bearer "))
            .unwrap_or_default();
        given.as_bytes().ct_eq(self.token.as_bytes()).into()
    }
}

/// A value that is not text counts as present and empty.
fn header(request: &Request, name: HeaderName) -> Option<&str> {
    let value = request.headers().get(name)?;
    Some(value.to_str().unwrap_or_default())
}

pub(crate) async fn guard(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match access.admit(&request) {
        Ok(()) => crate::problem::as_json(next.run(request).await),
        Err(problem) => ([(WWW_AUTHENTICATE, "Bearer")], problem).into_response(),
    };
    let always = [
        (CACHE_CONTROL, "no-store"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (X_FRAME_OPTIONS, "DENY"),
        (REFERRER_POLICY, "same-origin"),
    ];
    response
        .headers_mut()
        .extend(always.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
