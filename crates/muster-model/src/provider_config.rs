//! What a team says of a provider.

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Map, Value};

use crate::Protocol;
use crate::presets::Quirks;

/// A provider of the user's own, or changes to the preset of the same name.
#[derive(Debug, Clone, Default)]
pub struct ProviderConfig {
    /// Left out: the preset's, or Chat.
    pub protocol: Option<Protocol>,
    /// Includes `/v1`, except for Messages.
    pub base_url: Option<String>,
    /// The variable that holds the key.
    pub api_key_env: Option<String>,
    /// How long the server may stay silent.
    pub idle_timeout: Option<Duration>,
    /// Whether Chat requests ask for usage with `stream_options`.
    pub stream_options: Option<bool>,
    /// Whether Chat requests name their cap `max_completion_tokens`.
    pub max_completion_tokens: Option<bool>,
    /// Whether the server takes a JSON Schema for the reply.
    pub json_schema: Option<bool>,
    /// A header that carries the key, in place of `Authorization: Bearer`.
    pub key_header: Option<String>,
    /// A shell command that prints the key.
    pub api_key_command: Option<String>,
    /// Sent with each request.
    pub headers: BTreeMap<String, String>,
    /// The parts of `headers` that no error may repeat.
    pub header_secrets: Vec<String>,
    /// Merged into each request.
    pub body: Map<String, Value>,
}

impl ProviderConfig {
    /// An error never repeats a value, which may be a key.
    pub(crate) fn header_map(&self) -> Result<HeaderMap, String> {
        let header = |(name, value): (&String, &String)| {
            let unfit = || format!("its header `{name}` has characters that HTTP does not allow");
            let mut value = HeaderValue::try_from(value).map_err(|_| unfit())?;
            value.set_sensitive(true);
            Ok((HeaderName::try_from(name).map_err(|_| unfit())?, value))
        };
        self.headers.iter().map(header).collect()
    }

    pub(crate) fn applied_to(&self, quirks: Quirks) -> Quirks {
        Quirks {
            stream_options: self.stream_options.unwrap_or(quirks.stream_options),
            max_completion_tokens: self
                .max_completion_tokens
                .unwrap_or(quirks.max_completion_tokens),
            json_schema: self.json_schema.unwrap_or(quirks.json_schema),
            ..quirks
        }
    }
}
