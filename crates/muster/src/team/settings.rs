//! The smaller sections of a team file.

use muster_model::{Protocol, ProviderConfig};
use serde::{Deserialize, Serialize};

use super::lenient::{self, Span, is_default};

/// How ready tasks are ordered, and how those that name no agent get one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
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

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OnUnknown {
    #[default]
    Tell,
    Ask,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "limits: keys such as `agents` and `tokens`")]
pub(crate) struct Limits {
    #[serde(skip_serializing_if = "is_default")]
    pub agents: Option<usize>,
    #[serde(skip_serializing_if = "is_default")]
    pub tools: Option<usize>,
    #[serde(skip_serializing_if = "is_default")]
    pub tokens: Option<u64>,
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

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "keys such as `network` and `write` (only --no-sandbox turns it off)"
)]
pub(crate) struct SandboxSettings {
    #[serde(skip_serializing_if = "is_default")]
    pub network: Option<bool>,
    #[serde(deserialize_with = "lenient::list", skip_serializing_if = "is_default")]
    pub write: Vec<String>,
    #[serde(deserialize_with = "lenient::list", skip_serializing_if = "is_default")]
    pub env: Vec<String>,
}

impl SandboxSettings {
    pub fn allows_network(&self) -> bool {
        self.network.unwrap_or(true)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a provider: keys such as `base_url` and `api_key_env`")]
pub(crate) struct Provider {
    #[serde(skip_serializing_if = "is_default")]
    pub protocol: Option<Protocol>,
    #[serde(skip_serializing_if = "is_default")]
    pub base_url: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub api_key_env: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub idle_timeout: Option<Span>,
    #[serde(skip_serializing_if = "is_default")]
    pub stream_options: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_completion_tokens: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub json_schema: Option<bool>,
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
