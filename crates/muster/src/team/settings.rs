//! The smaller sections of a team file.

use muster_model::{Protocol, ProviderConfig};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::lenient::{self, Span, is_default};

/// How ready tasks are ordered, and how those that name no agent get one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Scheduler {
    /// The task with the most work behind it starts first, on the least busy agent.
    #[default]
    DependencyFirst,
    /// Agents take tasks in turn.
    RoundRobin,
    /// The agent with the fewest running tasks takes the next.
    LeastBusy,
    /// The agent whose role, capabilities and instructions best match the description takes it.
    CapabilityMatch,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OnUnknown {
    #[default]
    Tell,
    Ask,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    /// Tasks at once. Default 5.
    #[serde(skip_serializing_if = "is_default")]
    pub agents: Option<usize>,
    /// Tool calls at once in one agent. Default 4.
    #[serde(skip_serializing_if = "is_default")]
    pub tools: Option<usize>,
    /// The budget in tokens.
    #[serde(skip_serializing_if = "is_default")]
    pub tokens: Option<u64>,
    /// The budget in US dollars.
    #[serde(skip_serializing_if = "is_default")]
    pub cost: Option<f64>,
}

impl Limits {
    pub fn tasks_at_once(&self) -> usize {
        self.agents.unwrap_or(5)
    }

    pub fn tools_at_once(&self) -> usize {
        self.tools.unwrap_or(4)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SandboxSettings {
    /// Whether commands may open TCP connections. Default true.
    #[serde(
        deserialize_with = "lenient::switch",
        skip_serializing_if = "is_default"
    )]
    pub network: Option<bool>,
    /// More folders that commands may write.
    #[serde(deserialize_with = "lenient::list", skip_serializing_if = "is_default")]
    #[schemars(with = "lenient::Texts")]
    pub write: Vec<String>,
    /// Variables that commands get although they look like secrets.
    #[serde(deserialize_with = "lenient::list", skip_serializing_if = "is_default")]
    #[schemars(with = "lenient::Texts")]
    pub env: Vec<String>,
}

impl SandboxSettings {
    pub fn allows_network(&self) -> bool {
        self.network.unwrap_or(true)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Provider {
    /// Left out: the preset's, or `chat`.
    #[serde(skip_serializing_if = "is_default")]
    pub protocol: Option<Protocol>,
    /// With `/v1`, except for `messages`.
    #[serde(skip_serializing_if = "is_default")]
    pub base_url: Option<String>,
    /// The name of the variable that holds the key.
    #[serde(skip_serializing_if = "is_default")]
    pub api_key_env: Option<String>,
    /// How long the server may stay silent. Default 5m.
    #[serde(skip_serializing_if = "is_default")]
    pub idle_timeout: Option<Span>,
    /// `false` for a server that refuses `stream_options`.
    #[serde(
        deserialize_with = "lenient::switch",
        skip_serializing_if = "is_default"
    )]
    pub stream_options: Option<bool>,
    /// `true` for a server that refuses `max_tokens`.
    #[serde(
        deserialize_with = "lenient::switch",
        skip_serializing_if = "is_default"
    )]
    pub max_completion_tokens: Option<bool>,
    /// `false` for a server that refuses a JSON Schema.
    #[serde(
        deserialize_with = "lenient::switch",
        skip_serializing_if = "is_default"
    )]
    pub json_schema: Option<bool>,
    /// A header for the key, in place of `Authorization: Bearer`.
    #[serde(skip_serializing_if = "is_default")]
    pub key_header: Option<String>,
}

impl From<Provider> for ProviderConfig {
    fn from(provider: Provider) -> Self {
        Self {
            protocol: provider.protocol,
            base_url: provider.base_url,
            api_key_env: provider.api_key_env,
            idle_timeout: provider.idle_timeout.map(|span| span.0),
            stream_options: provider.stream_options,
            max_completion_tokens: provider.max_completion_tokens,
            json_schema: provider.json_schema,
            key_header: provider.key_header,
        }
    }
}
