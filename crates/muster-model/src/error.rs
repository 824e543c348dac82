//! What went wrong in a model call. HTTP errors and errors inside a stream go through one classifier.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::Usage;

const QUOTA_CODES: [&str; 8] = [
    "insufficient_quota",
    "credit_balance_exhausted",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
    "enforced_spend_limit_reached",
    "contract_spend_limit_reached",
    "billing_error",
];
const QUOTA_PHRASES: [&str; 3] = [
    "credit balance is too low",
    "api usage limits",
    "spend limit",
];
const KEY_CODES: [&str; 3] = [
    "authentication_error",
    "permission_error",
    "invalid_api_key",
];
const KEY_PHRASES: [&str; 3] = [
    "api key not valid",
    "incorrect api key",
    "personal access tokens are not supported",
];
const OVERFLOW_CODES: [&str; 3] = [
    "context_length_exceeded",
    "exceed_context_size_error",
    "request_too_large",
];
const OVERFLOW_PHRASES: [&str; 7] = [
    "maximum context length",
    "exceed context limit",
    "exceeds the available context size",
    "exceeds the maximum number of tokens",
    "maximum prompt length",
    "context window",
    "prompt is too long",
];
const RATE_CODES: [&str; 3] = ["rate_limit_error", "rate_limit_exceeded", "slow_down"];
const REJECTED_CODES: [&str; 6] = [
    "invalid_request_error",
    "not_found_error",
    "invalid_prompt",
    "bio_policy",
    "misalignment_policy_violation",
    "content_filter",
];
const MESSAGE_CHARS: usize = 600;

/// The kinds of failure, by what the engine does about each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// May pass: tried again.
    Transient,
    /// Too many requests: tried again, and every call to that provider slows down.
    RateLimit,
    /// The key was refused: the run pauses.
    Key,
    /// The account has no credit left: the run pauses.
    Quota,
    /// The conversation is too long: it is compacted.
    Overflow,
    /// The same request would fail again: the attempt fails.
    Rejected,
}

/// A failed model call.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct ModelError {
    /// What kind of failure it is.
    pub fault: Fault,
    /// For a person to read.
    pub message: String,
    /// How long the server asked to be left alone.
    pub retry_after: Option<Duration>,
    /// Whether the provider may bill the call although its answer was lost.
    pub maybe_billed: bool,
    /// The tokens that the server reported before the call failed, if it reported any.
    pub usage: Option<Usage>,
}

impl ModelError {
    /// A failure that cost nothing.
    pub fn new(fault: Fault, message: impl Into<String>) -> Self {
        Self {
            fault,
            message: message.into(),
            retry_after: None,
            maybe_billed: false,
            usage: None,
        }
    }

    /// The failure that an HTTP status and an error body in any provider's form stand for.
    pub fn from_status(status: u16, body: &str) -> Self {
        Self::from_response(status, &HeaderMap::new(), body)
    }

    /// A failure after the request went out, which the provider may bill.
    pub(crate) fn lost(fault: Fault, message: impl Into<String>) -> Self {
        Self {
            maybe_billed: true,
            ..Self::new(fault, message)
        }
    }

    pub(crate) fn from_response(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let body = serde_json::from_str(body).unwrap_or_else(|_| Value::from(body));
        let header = |name: &str| {
            headers
                .get(name)
                .and_then(|value| value.to_str().ok())
                .map(str::trim)
        };
        let retry_after = retry_after(header("retry-after-ms"), header("retry-after"));
        let (fault, message) = classify(Some(status), &body);
        let fault = match (fault, header("x-should-retry")) {
            (Fault::Quota, _) if status == 402 && retry_after.is_some() => Fault::RateLimit,
            (Fault::Rejected, Some("true")) => Fault::Transient,
            (Fault::Transient, Some("false")) => Fault::Rejected,
            (fault, _) => fault,
        };
        Self {
            retry_after,
            ..Self::new(fault, format!("HTTP {status}: {message}"))
        }
    }

    pub(crate) fn from_event(event: &Value) -> Self {
        let (fault, message) = classify(None, event);
        Self {
            maybe_billed: matches!(fault, Fault::Transient | Fault::Rejected),
            ..Self::new(fault, message)
        }
    }
}

fn retry_after(millis: Option<&str>, seconds_or_date: Option<&str>) -> Option<Duration> {
    let number = |text: &str, scale: f64| {
        Duration::try_from_secs_f64(text.parse::<f64>().ok()? * scale).ok()
    };
    let date = |text: &str| {
        httpdate::parse_http_date(text)
            .ok()?
            .duration_since(SystemTime::now())
            .ok()
    };
    millis
        .and_then(|text| number(text, 0.001))
        .or_else(|| seconds_or_date.and_then(|text| number(text, 1.0).or_else(|| date(text))))
}

fn classify(status: Option<u16>, body: &Value) -> (Fault, String) {
    let body = body.get(0).unwrap_or(body);
    let error = body
        .get("error")
        .filter(|error| !error.is_null())
        .unwrap_or(body);
    let message = error["message"]
        .as_str()
        .or(error.as_str())
        .map_or_else(|| error.to_string(), str::to_owned);
    let lowered = message.to_lowercase();
    let codes = [
        &error["type"],
        &error["code"],
        &error["details"]["error_code"],
    ];
    let has_code = |known: &[&str]| {
        codes
            .iter()
            .filter_map(|code| code.as_str())
            .any(|code| known.contains(&code))
    };
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| lowered.contains(phrase));
    // OpenRouter and llama.cpp put the status in `code` once the 200 has been sent.
    let status = status.map(u64::from).or(error["code"].as_u64());

    let fault = if has_code(&QUOTA_CODES)
        || status == Some(402)
        || (status == Some(400) && says(&QUOTA_PHRASES))
    {
        Fault::Quota
    } else if status == Some(403) && says(&["flagged", "moderation"]) {
        // OpenRouter's answer to one input; the key is sound.
        Fault::Rejected
    } else if has_code(&KEY_CODES) || matches!(status, Some(401 | 403)) || says(&KEY_PHRASES) {
        Fault::Key
    } else if status == Some(429) || (status.is_none() && has_code(&RATE_CODES)) {
        Fault::RateLimit
    } else if has_code(&OVERFLOW_CODES) || status == Some(413) || says(&OVERFLOW_PHRASES) {
        Fault::Overflow
    } else if has_code(&["tool_use_failed"]) {
        // Groq's answer to a malformed call; the next sample is usually sound.
        Fault::Transient
    } else {
        match status {
            Some(408 | 409 | 500..) => Fault::Transient,
            None if !has_code(&REJECTED_CODES) => Fault::Transient,
            _ => Fault::Rejected,
        }
    };
    (fault, message.trim().chars().take(MESSAGE_CHARS).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn response(status: u16, headers: &[(&'static str, &str)], body: Value) -> ModelError {
        let headers = headers
            .iter()
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
            .collect();
        ModelError::from_response(status, &headers, &body.to_string())
    }

    #[test]
    fn statuses_and_bodies_are_told_apart() {
        for (status, error, fault) in [
            (
                429,
                json!({"code": "rate_limit_exceeded"}),
                Fault::RateLimit,
            ),
            (429, json!({"type": "insufficient_quota"}), Fault::Quota),
            (
                429,
                json!({"details": {"error_code": "enforced_spend_limit_reached"}}),
                Fault::Quota,
            ),
            (
                429,
                json!({"details": {"error_code": "ramp_limit_exceeded"}}),
                Fault::RateLimit,
            ),
            (
                400,
                json!({"message": "Your credit balance is too low"}),
                Fault::Quota,
            ),
            (
                400,
                json!({"message": "You have reached your specified workspace API usage limits"}),
                Fault::Quota,
            ),
            (402, json!({}), Fault::Quota),
            (
                403,
                json!({"message": "Your input was flagged"}),
                Fault::Rejected,
            ),
            (
                400,
                json!({"message": "input length and `max_tokens` exceed context limit"}),
                Fault::Overflow,
            ),
            (401, json!({}), Fault::Key),
            (
                400,
                json!({"message": "prompt is too long: 9 tokens > 8 maximum"}),
                Fault::Overflow,
            ),
            (
                400,
                json!({"type": "exceed_context_size_error"}),
                Fault::Overflow,
            ),
            (400, json!({"code": "tool_use_failed"}), Fault::Transient),
            (404, json!("no such model"), Fault::Rejected),
            (408, json!({}), Fault::Transient),
            (529, json!({"type": "overloaded_error"}), Fault::Transient),
        ] {
            assert_eq!(
                response(status, &[], json!({"error": error})).fault,
                fault,
                "{status} {error}"
            );
            assert_eq!(
                response(status, &[], json!([{"error": error}])).fault,
                fault,
                "{status} [{error}]"
            );
        }
    }

    #[test]
    fn errors_inside_a_stream_are_classified_the_same_way() {
        for (event, fault) in [
            (
                json!({"type": "error", "error": {"type": "overloaded_error"}}),
                Fault::Transient,
            ),
            (
                json!({"type": "error", "code": "context_length_exceeded"}),
                Fault::Overflow,
            ),
            (json!({"error": {"code": 429}}), Fault::RateLimit),
            (
                json!({"error": {"code": "invalid_prompt"}}),
                Fault::Rejected,
            ),
        ] {
            assert_eq!(ModelError::from_event(&event).fault, fault, "{event}");
        }
    }

    #[test]
    fn headers_set_the_wait_and_override_the_status() {
        let wait = |headers| response(429, headers, json!({})).retry_after;
        assert_eq!(
            wait(&[("retry-after", "1.5")]),
            Some(Duration::from_millis(1500))
        );
        assert_eq!(
            wait(&[("retry-after", "9"), ("retry-after-ms", "250")]),
            Some(Duration::from_millis(250))
        );
        assert!(wait(&[("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT")]).is_some());
        assert_eq!(wait(&[("retry-after", "-1")]), None);
        assert_eq!(wait(&[("retry-after", "1e999")]), None);
        assert_eq!(
            response(500, &[("x-should-retry", "false")], json!({})).fault,
            Fault::Rejected
        );
        assert_eq!(
            response(402, &[("retry-after", "3")], json!({})).fault,
            Fault::RateLimit
        );
    }
}
