//! What a team's tool names stand for in this process.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use futures_util::future::join_all;
use muster_tools::{AnyTool, Effect, McpClient, lock};

use crate::team::Team;

/// A tool that an agent gets by listing an MCP server, or the tool under one of its spellings.
#[derive(Clone)]
pub(crate) struct Grant {
    pub tool: String,
    pub is_read_only: bool,
}

#[derive(Default)]
pub(crate) struct Toolbox {
    pub tools: HashMap<String, AnyTool>,
    pub grants: BTreeMap<String, Vec<Grant>>,
    pub servers: Mutex<Vec<McpClient>>,
}

impl Toolbox {
    /// The tools that one name in a team file stands for.
    pub fn granted_by<'a>(&'a self, listed: &'a str, only_reading: bool) -> Vec<&'a str> {
        let Some(grants) = self.grants.get(listed) else {
            let is_withheld = only_reading && self.may_write(listed);
            return if is_withheld {
                Vec::new()
            } else {
                vec![listed]
            };
        };
        let allowed = grants
            .iter()
            .filter(|grant| grant.is_read_only || !only_reading);
        allowed.map(|grant| grant.tool.as_str()).collect()
    }

    /// Whether a person has to allow each call of this tool.
    pub fn needs_approval(&self, team: &Team, tool: &str) -> bool {
        team.approve
            .iter()
            .any(|gated| self.granted_by(gated, false).contains(&tool))
    }

    pub fn changes_files(&self, tool: &str) -> bool {
        self.tools.get(tool).is_some_and(|tool| tool.changes_files)
    }

    pub fn may_write(&self, tool: &str) -> bool {
        self.tools
            .get(tool)
            .is_some_and(|tool| tool.effect != Effect::ReadOnly)
    }

    pub fn has_side_effects(&self) -> bool {
        self.tools.keys().any(|tool| self.may_write(tool))
    }

    pub async fn end_servers(&self) {
        let servers = std::mem::take(&mut *lock(&self.servers));
        join_all(servers.into_iter().map(McpClient::close)).await;
    }
}
