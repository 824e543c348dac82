//! Who a request is for, and what that changes about its address and body.

use reqwest::Url;
use serde_json::{Map, Value};

use super::Protocol;
use crate::presets::{Quirks, is_under};
use crate::{Effort, Request};

const ANTHROPIC_VERSION: &str = "2026-10-21";
/// The only one that servers which imitate Anthropic are sure to know.
const FIRST_ANTHROPIC_VERSION: &str = "2023-06-01";
/// Anthropic, Bedrock and Vertex.
const ANTHROPIC_DOMAINS: [&str; 3] = ["api.anthropic.com", "api.aws", "googleapis.com"];

pub(crate) struct Target {
    pub provider: String,
    pub model: String,
    pub base: Url,
    pub quirks: Quirks,
    /// The user's `body`.
    pub own_fields: Map<String, Value>,
}

impl Target {
    pub fn new(provider: &str, model: &str, base: Url, quirks: Quirks) -> Self {
        Self {
            provider: provider.to_owned(),
            model: model.to_owned(),
            base,
            quirks,
            own_fields: Map::new(),
        }
    }

    fn base_path(&self) -> &str {
        self.base.path().trim_end_matches('/')
    }

    /// There the model is in the address, and the version in the body.
    pub(super) fn is_claude_on_vertex(&self) -> bool {
        self.base_path().ends_with("/publishers/anthropic/models")
    }

    pub fn url(&self, protocol: Protocol) -> Url {
        let base = self.base_path();
        let path = match protocol {
            Protocol::Chat => format!("{base}/chat/completions"),
            Protocol::Responses => format!("{base}/responses"),
            Protocol::Messages if self.is_claude_on_vertex() => {
                format!("{base}/{}:streamRawPredict", self.model)
            }
            Protocol::Messages => format!("{}/v1/messages", base.trim_end_matches("/v1")),
        };
        let mut url = self.base.clone();
        url.set_path(&path);
        url
    }

    pub fn anthropic_version(&self) -> &'static str {
        let mut domains = ANTHROPIC_DOMAINS.iter();
        if domains.any(|domain| is_under(&self.base, domain)) {
            ANTHROPIC_VERSION
        } else {
            FIRST_ANTHROPIC_VERSION
        }
    }

    pub(super) fn effort(&self, request: &Request<'_>) -> Option<Effort> {
        Some(request.effort?.min(self.quirks.most_effort))
    }

    pub(super) fn with_own_fields(&self, body: Vec<u8>) -> serde_json::Result<Vec<u8>> {
        if self.own_fields.is_empty() {
            return Ok(body);
        }
        let mut fields = serde_json::from_slice(&body)?;
        merge(&mut fields, &self.own_fields);
        serde_json::to_vec(&fields)
    }
}

/// Objects are merged, null removes a field, and any other value replaces it.
fn merge(fields: &mut Map<String, Value>, changes: &Map<String, Value>) {
    for (name, change) in changes {
        match (fields.get_mut(name), change) {
            (Some(Value::Object(inner)), Value::Object(changes)) => merge(inner, changes),
            (_, Value::Null) => drop(fields.shift_remove(name)),
            _ => drop(fields.insert(name.clone(), change.clone())),
        }
    }
}
