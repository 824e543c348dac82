//! The `mcp` section of a team file.

use std::collections::BTreeMap;

use muster_tools::sounds_secret;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::{As, DefaultOnNull};

use super::lenient::{self, Span, Texts, is_default};
use super::{Problem, Team, quoted};

/// An MCP server: a `command` to start, or a `url`. `${NAME}` stands for a variable.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct McpServer {
    /// Ignored, so that entries from other programs can be pasted.
    #[serde(rename = "type", skip_serializing)]
    _transport: Option<String>,
    /// The program. It runs outside the sandbox.
    #[serde(skip_serializing_if = "is_default")]
    pub command: Option<String>,
    /// Its arguments.
    #[serde(deserialize_with = "lenient::list", skip_serializing_if = "is_default")]
    #[schemars(with = "Texts")]
    pub args: Vec<String>,
    /// The variables that it gets besides PATH and HOME.
    #[serde(
        deserialize_with = "As::<DefaultOnNull>::deserialize",
        skip_serializing_if = "is_default"
    )]
    pub env: BTreeMap<String, String>,
    /// A streamable HTTP endpoint.
    #[serde(skip_serializing_if = "is_default")]
    pub url: Option<String>,
    /// Sent with each request to `url`.
    #[serde(
        deserialize_with = "As::<DefaultOnNull>::deserialize",
        skip_serializing_if = "is_default"
    )]
    pub headers: BTreeMap<String, String>,
    /// For each call. Default 2m.
    #[serde(skip_serializing_if = "is_default")]
    pub timeout: Option<Span>,
}

/// Each `${NAME}` or `${NAME:-default}` of a text: all inside the braces, the name, and the default.
pub(crate) fn placeholders(text: &str) -> impl Iterator<Item = (&str, &str, Option<&str>)> {
    let insides = text
        .split("${")
        .skip(1)
        .filter_map(|rest| Some(rest.split_once('}')?.0));
    insides.map(|inside| {
        inside
            .split_once(":-")
            .map_or((inside, inside, None), |(name, default)| {
                (inside, name, Some(default))
            })
    })
}

/// The password of an address such as `postgres://user:password@host`.
fn password_in(text: &str) -> Option<&str> {
    let (_scheme, rest) = text.split_once("://")?;
    let authority = rest.split('/').next()?;
    let (credentials, _host) = authority.split_once('@')?;
    let (_user, password) = credentials.split_once(':')?;
    Some(password)
}

fn variables_in(text: &str) -> impl Iterator<Item = &str> {
    placeholders(text).map(|(_, name, _)| name)
}

impl McpServer {
    fn texts(&self) -> impl Iterator<Item = &String> {
        self.command
            .iter()
            .chain(&self.args)
            .chain(&self.url)
            .chain(self.env.values())
            .chain(self.headers.values())
    }

    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.texts().flat_map(|text| variables_in(text))
    }

    pub fn required_variables(&self) -> impl Iterator<Item = &str> {
        self.texts()
            .flat_map(|text| placeholders(text))
            .filter(|(_, _, default)| default.is_none())
            .map(|(_, name, _)| name)
    }

    /// Names a secret that is written out.
    fn literal_secret(&self) -> Option<&str> {
        let in_maps = self
            .env
            .iter()
            .chain(&self.headers)
            .map(|(name, value)| (&**name, &**value));
        let after_flags = self
            .args
            .windows(2)
            .map(|pair| (&*pair[0], &*pair[1]))
            .chain(self.args.iter().filter_map(|word| word.split_once('=')));
        let is_literal = |value: &str| {
            value.len() >= 8 && !value.contains("${") && !value.starts_with(['/', '~', '.', '-'])
        };
        let mut named = in_maps.chain(after_flags.filter(|(flag, _)| flag.starts_with('-')));
        let in_an_address = self
            .texts()
            .any(|text| password_in(text).is_some_and(|password| !password.contains("${")))
            .then_some("password");
        named
            .find(|(name, value)| sounds_secret(name) && is_literal(value))
            .map(|(name, _)| name)
            .or(in_an_address)
    }

    /// The variables whose values must never be stored or shown.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let under_secret_names = self
            .env
            .iter()
            .chain(&self.headers)
            .filter(|(name, _)| sounds_secret(name));
        under_secret_names
            .flat_map(|(_, value)| variables_in(value))
            .chain(self.variables().filter(|name| sounds_secret(name)))
    }

    pub(super) fn check(&self, name: &str, tools: &[&str]) -> Result<(), Problem> {
        let problem = if name.is_empty() || name.contains("__") || tools.contains(&name) {
            "needs a name that has no `__` and is not a tool's".to_owned()
        } else if self.command.is_some() == self.url.is_some() {
            "needs either `command` or `url`".to_owned()
        } else if let Some(key) = self.literal_secret() {
            format!(
                "has the value of {} in the file, which would be stored with the run; write \"${{NAME}}\" to read a variable",
                quoted(key)
            )
        } else {
            return Ok(());
        };
        Err(Problem::at(
            &["mcp", name],
            format!("the MCP server {} {problem}", quoted(name)),
        ))
    }
}

impl Team {
    /// The server that `server` or `server__tool` names.
    pub(crate) fn server_of(&self, tool: &str) -> Option<(&String, &McpServer)> {
        self.mcp.iter().find(|(name, _)| {
            tool.strip_prefix(*name)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with("__"))
        })
    }
}
