//! What a definition's names stand for in this process.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use muster_model::Endpoint;
use muster_tools::{AnyTool, McpClient, lock};

/// A tool that an agent gets by listing an MCP server, or the tool under one of its spellings.
#[derive(Clone)]
pub(crate) struct Grant {
    pub tool: String,
    pub is_read_only: bool,
}

#[derive(Default)]
pub(crate) struct Resources {
    /// By the name that the team uses.
    pub endpoints: HashMap<String, Endpoint>,
    pub tools: HashMap<String, AnyTool>,
    pub grants: BTreeMap<String, Vec<Grant>>,
    pub servers: Mutex<Vec<McpClient>>,
    /// The values of the provider keys, and of the MCP servers' secrets.
    pub keys: Vec<String>,
}

impl Resources {
    /// The tools that one name in a team file stands for.
    pub fn granted_by<'a>(&'a self, listed: &'a str, only_reading: bool) -> Vec<&'a str> {
        let Some(grants) = self.grants.get(listed) else {
            return vec![listed];
        };
        grants
            .iter()
            .filter(|grant| grant.is_read_only || !only_reading)
            .map(|grant| grant.tool.as_str())
            .collect()
    }

    /// Takes keys out of text that is about to be stored or shown.
    pub fn without_keys(&self, mut text: String) -> String {
        for key in &self.keys {
            if text.contains(key) {
                text = text.replace(key, "[key]");
            }
        }
        text
    }

    pub async fn end_servers(&self) {
        let servers = std::mem::take(&mut *lock(&self.servers));
        futures_util::future::join_all(servers.into_iter().map(McpClient::close)).await;
    }
}
