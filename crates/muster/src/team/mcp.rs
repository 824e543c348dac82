//! The `mcp` section of a team file.

use std::collections::BTreeMap;

use muster_tools::sounds_secret;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::lenient::{self, Span, Texts, is_default};
use super::{Fault, Team, quoted};

/// An MCP server: a `command` to start, or a `url`. `${NAME}` stands for a variable.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct McpServer {
    /// The program. It runs outside the sandbox.
    #[serde(skip_serializing_if = "is_default")]
    pub command: Option<String>,
    /// Its arguments.
    #[serde(deserialize_with = "lenient::list", skip_serializing_if = "is_default")]
    #[schemars(with = "Texts")]
    pub args: Vec<String>,
    /// The variables that it gets besides PATH and HOME.
    #[serde(deserialize_with = "lenient::or_default", skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    /// A streamable HTTP endpoint.
    #[serde(skip_serializing_if = "is_default")]
    pub url: Option<String>,
    /// Sent with each request to `url`.
    #[serde(deserialize_with = "lenient::or_default", skip_serializing_if = "is_default")]
    pub headers: BTreeMap<String, String>,
    /// For each call. Default 2m.
    #[serde(skip_serializing_if = "is_default")]
    pub timeout: Option<Span>,
}

/// The names inside each `${…}` of a text.
pub(crate) fn variables_in(text: &str) -> impl Iterator<Item = &str> {
    text.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0))
}

impl McpServer {
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        let texts = self.command.iter().chain(&self.args).chain(&self.url);
        texts.chain(self.env.values()).chain(self.headers.values()).flat_map(|text| variables_in(text))
    }

    /// The variables whose values must never be stored or shown.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let under_secret_names = self.env.iter().chain(&self.headers).filter(|(name, _)| sounds_secret(name));
        under_secret_names
            .flat_map(|(_, value)| variables_in(value))
            .chain(self.variables().filter(|name| sounds_secret(name)))
    }

    pub(super) fn check(&self, name: &str, tools: &[&str]) -> Result<(), Fault> {
        let is_literal_secret =
            |(key, value): &(&String, &String)| sounds_secret(key) && value.len() >= 8 && !value.contains("${");
        let problem = if name.is_empty() || name.contains("__") || tools.contains(&name) {
            "needs a name that has no `__` and is not a tool's".to_owned()
        } else if self.command.is_some() == self.url.is_some() {
            "needs either `command` or `url`".to_owned()
        } else if self.url.as_deref().and_then(|url| url.split('/').nth(2)).is_some_and(|host| host.contains('@')) {
            "has a password in its `url`, which would be stored with the run; use `headers`".to_owned()
        } else if let Some((key, _)) = self.env.iter().chain(&self.headers).find(is_literal_secret) {
            format!(
                "has the value of {} in the file, which would be stored with the run; write \"${{NAME}}\" to read a variable",
                quoted(key)
            )
        } else {
            return Ok(());
        };
        Err(Fault::at(&["mcp", name], format!("the MCP server {} {problem}", quoted(name))))
    }
}

impl Team {
    /// The server that `server` or `server__tool` names.
    pub(crate) fn server_of(&self, tool: &str) -> Option<(&String, &McpServer)> {
        self.mcp
            .iter()
            .find(|(name, _)| tool.strip_prefix(*name).is_some_and(|rest| rest.is_empty() || rest.starts_with("__")))
    }
}
