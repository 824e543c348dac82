//! Starting the MCP servers that a run's agents use.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use muster_model::Environment;
use muster_tools::{McpClient, McpLaunch};

use super::Shared;
use crate::Error;
use crate::flows::players;
use crate::run::{Definition, Grant, Resources};
use crate::team::{Agent, McpServer, placeholders, quoted, suggestion};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

/// The servers that some agent of this job lists.
pub(super) fn servers_in_use(
    Definition { flow, team, .. }: &Definition,
) -> BTreeMap<&String, &McpServer> {
    players(flow, team)
        .into_iter()
        .flat_map(Agent::tool_names)
        .filter_map(|tool| team.server_of(tool))
        .collect()
}

fn launch(server: &McpServer, environment: &Environment, workspace: &Path) -> McpLaunch {
    let filled = |text: &String| {
        placeholders(text).fold(text.clone(), |text, (inside, name, default)| {
            text.replace(
                &format!("${{{inside}}}"),
                environment.get(name).or(default).unwrap_or_default(),
            )
        })
    };
    let word = |text: &String| environment.expand_home(&filled(text)).display().to_string();
    let pairs = |map: &BTreeMap<String, String>| {
        map.iter()
            .map(|(name, value)| (name.clone(), filled(value)))
            .collect::<Vec<_>>()
    };
    let basics = ["PATH", "HOME"]
        .into_iter()
        .filter_map(|name| Some((name.to_owned(), environment.get(name)?.to_owned())));
    match &server.url {
        Some(url) => McpLaunch::Url {
            url: filled(url),
            headers: pairs(&server.headers),
        },
        None => McpLaunch::Command {
            words: server
                .command
                .iter()
                .chain(&server.args)
                .map(word)
                .collect(),
            variables: basics.chain(pairs(&server.env)).collect(),
            folder: workspace.to_owned(),
        },
    }
}

impl Shared {
    /// Adds the servers and their tools to `resources`.
    pub(super) async fn start_servers(
        &self,
        definition: &Definition,
        workspace: &Path,
        resources: &mut Resources,
    ) -> Result<(), Error> {
        let (team, servers) = (&definition.team, servers_in_use(definition));
        let starting = servers.iter().map(|(name, server)| {
            McpClient::connect(
                name,
                launch(server, &self.environment, workspace),
                server.timeout.map_or(DEFAULT_TIMEOUT, |span| span.0),
            )
        });
        for (name, started) in servers
            .keys()
            .zip(futures_util::future::join_all(starting).await)
        {
            let failed = |why| {
                Error::Mcp(format!(
                    "the MCP server {} did not start: {}",
                    quoted(name),
                    resources.without_keys(why)
                ))
            };
            let mut client = started.map_err(failed)?;
            resources.grants.entry((*name).clone()).or_default();
            for offered in client.tools.drain(..) {
                let grant = Grant {
                    tool: offered.tool.name.clone(),
                    is_read_only: offered.is_read_only,
                };
                for spelling in
                    std::collections::HashSet::from([name, &offered.full_name, &grant.tool])
                {
                    resources
                        .grants
                        .entry(spelling.clone())
                        .or_default()
                        .push(grant.clone());
                }
                resources.tools.insert(grant.tool, offered.tool);
            }
            muster_tools::lock(&resources.servers).push(client);
        }
        let listed = players(&definition.flow, team)
            .into_iter()
            .flat_map(Agent::tool_names);
        let is_missing = |tool: &&str| {
            team.server_of(tool)
                .is_some_and(|(server, _)| servers.contains_key(server))
                && !resources.grants.contains_key(*tool)
        };
        match listed
            .chain(team.approve.iter().map(String::as_str))
            .find(is_missing)
        {
            Some(tool) => Err(Error::Mcp(format!(
                "there is no MCP tool {}; {}",
                quoted(tool),
                suggestion(tool, resources.grants.keys().map(String::as_str))
            ))),
            None => Ok(()),
        }
    }
}
