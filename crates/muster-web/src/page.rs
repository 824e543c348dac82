//! The page, as one document that may run its own script and style and load nothing.

use std::collections::BTreeMap;

use axum::http::header::CONTENT_SECURITY_POLICY;
use axum::response::{Html, IntoResponse};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use muster::{Engine, Error, EventKind};
use serde_json::json;
use sha2::{Digest, Sha256};

const SCRIPT: &str = include_str!("../dist/page.js");
const STYLE: &str = include_str!("../dist/page.css");

fn policy(connect: &str) -> String {
    let [script, style] = [SCRIPT, STYLE].map(|text| BASE64_STANDARD.encode(Sha256::digest(text)));
    format!(
        "default-src 'none'; script-src 'sha256-{script}'; style-src 'sha256-{style}'; img-src data:; connect-src {connect}; base-uri 'none'; form-action 'none'"
    )
}

fn document(policy: &str, data: &str) -> String {
    format!(
        r#"<!doctype html><html lang="en"><head><meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1"><title>muster</title><link rel="icon" href="data:,">
<style>{STYLE}</style></head><body><noscript>This page needs JavaScript.</noscript><div id="app"></div>
<script id="export" type="application/json">{data}</script><script>{SCRIPT}</script></body></html>"#
    )
}

pub(crate) async fn live() -> impl IntoResponse {
    let policy = policy("'self'");
    (
        [(
            CONTENT_SECURITY_POLICY,
            format!("{policy}; frame-ancestors 'none'"),
        )],
        Html(document(&policy, "")),
    )
}

/// The page with one run inside it, transcripts included, which works with no server.
pub async fn export(engine: &Engine, run: &str) -> Result<String, Error> {
    let (mut events, mut transcripts) = (Vec::<muster::Event>::new(), BTreeMap::new());
    while let page @ [_, ..] = engine
        .events(run, events.last().map_or(0, |last| last.seq))
        .await?
        .as_slice()
    {
        events.extend_from_slice(page);
    }
    for event in &events {
        let key = match &event.kind {
            EventKind::Agent { conversation, .. } => conversation,
            // A delivery's checks belong to no conversation.
            EventKind::ToolCall { task, tool, .. } if tool == "check" => task,
            _ => continue,
        };
        if !transcripts.contains_key(key) {
            transcripts.insert(key, engine.transcript(run, key).await?);
        }
    }
    let data = json!({
        "run": crate::reading::whole_run(engine, run).await?,
        "blackboard": engine.blackboard(run).await?,
        "papers": engine.papers(run).await?,
        "transcripts": transcripts,
        "events": events,
    });
    // With no `<`, nothing in the data can end its element.
    Ok(document(
        &policy("'none'"),
        &data.to_string().replace('<', "\\u003c"),
    ))
}
