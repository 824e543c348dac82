//! The page, as one document that may run its own script and style and load nothing.

use axum::http::header::CONTENT_SECURITY_POLICY;
use axum::response::{Html, IntoResponse};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use sha2::{Digest, Sha256};

const SCRIPT: &str = include_str!("../dist/page.js");
const STYLE: &str = include_str!("../dist/page.css");

/// The content security policy. `connect` is what the script may fetch from.
pub(crate) fn policy(connect: &str) -> String {
    let script = BASE64_STANDARD.encode(Sha256::digest(SCRIPT));
    let style = BASE64_STANDARD.encode(Sha256::digest(STYLE));
    format!(
        "default-src 'none'; script-src 'sha256-{script}'; style-src 'sha256-{style}'; \
         img-src data:; connect-src {connect}; base-uri 'none'; form-action 'none'"
    )
}

/// The document up to where an export puts its run.
pub(crate) fn before_data(policy: &str) -> String {
    format!(
        r#"<!doctype html><html lang="en"><head><meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1"><title>muster</title><link rel="icon" href="data:,">
<style>{STYLE}</style></head><body><noscript>This page needs JavaScript.</noscript><div id="app"></div>
<script id="export" type="application/json">"#
    )
}

pub(crate) fn after_data() -> String {
    format!("</script><script>{SCRIPT}</script></body></html>")
}

pub(crate) async fn live() -> impl IntoResponse {
    let policy = policy("'self'");
    let document = before_data(&policy) + &after_data();
    // Browsers take `frame-ancestors` only from a header.
    let header = format!("{policy}; frame-ancestors 'none'");
    ([(CONTENT_SECURITY_POLICY, header)], Html(document))
}
