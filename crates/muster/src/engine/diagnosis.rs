//! Whether this machine is ready to run a team.

use muster_tools::sandbox_support;
use serde::Serialize;

use super::servers::servers_in_use;
use super::{Engine, Inspection, Shared};
use crate::store::records::Definition;
use crate::team::Team;
use crate::types::Error;
use crate::types::text::quoted;

/// How one thing stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FindingStatus {
    /// As it should be.
    Works,
    /// Runs can do without it.
    Limited,
    /// Runs will fail.
    Broken,
}

/// One line of a diagnosis.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What was looked at.
    pub subject: String,
    /// How it stands.
    pub status: FindingStatus,
    /// What was seen. It never holds a key.
    pub detail: String,
    /// What mends it.
    pub remedy: Option<String>,
}

impl Finding {
    fn new(
        subject: &str,
        seen: Result<String, String>,
        status: FindingStatus,
        remedy: &str,
    ) -> Self {
        let subject = subject.to_owned();
        match seen {
            Ok(detail) => Self {
                subject,
                status: FindingStatus::Works,
                detail,
                remedy: None,
            },
            Err(detail) => Self {
                subject,
                status,
                detail,
                remedy: Some(remedy.to_owned()),
            },
        }
    }
}

impl Engine {
    /// Checks the store, the sandbox, the keys and the team, and starts its MCP servers and outside agents. No model is called.
    pub async fn diagnose(&self, team: Team) -> Vec<Finding> {
        let shared = &self.0;
        let store = shared
            .journal
            .verify()
            .await
            .map(|()| format!("sound; state is in {}", shared.home.display()));
        let configured = shared.with_config(team.clone());
        let catalog = shared.catalog(configured.as_ref().unwrap_or(&team), &shared.workspace);
        let set: Vec<&str> = catalog
            .key_variables()
            .filter(|name| shared.environment.get(name).is_some())
            .collect();
        let keys = if set.is_empty() {
            Err("no provider's key is set".to_owned())
        } else {
            Ok(set.join(", "))
        };
        let mut programs = Vec::new();
        // An invalid team has none.
        if let Ok(definition) = shared.define_for_any_goal(team.clone()).await {
            programs = shared.try_servers(&definition).await;
            for seen in shared.greet_outside_agents(&definition).await {
                let remedy = "install it, or mend its `acp`";
                programs.push(Finding::new(
                    "outside agent",
                    seen,
                    FindingStatus::Broken,
                    remedy,
                ));
            }
        }
        let inspection = self.inspect(team).await;
        let settings = inspection.iter().flat_map(|found| &found.settings);
        let settings: Vec<Finding> = settings
            .map(|setting| {
                Finding::new("setting", Ok(setting.to_string()), FindingStatus::Works, "")
            })
            .collect();
        let team_remedy = match (&configured, &inspection) {
            (Err(_), _) => "mend that file",
            (_, Err(Error::NoModel { .. })) => "set a provider's key, or name a local model",
            (_, Err(Error::Model(_))) => "set up that model, or name another",
            (_, Err(Error::Team(_))) => "mend the team file",
            _ => "mend that",
        };
        let team = inspection.map(describe_valid_team);
        let mut findings = vec![
            Finding::new(
                "store",
                store.map_err(|error| shared.store_error(error).to_string()),
                FindingStatus::Broken,
                "restore it, or set MUSTER_HOME to another folder",
            ),
            Finding::new(
                "sandbox",
                shared.try_sandbox(),
                FindingStatus::Limited,
                "use macOS, or Linux 6.2 or later with Landlock, or turn the sandbox off and approve each command",
            ),
            Finding::new(
                "keys",
                keys,
                FindingStatus::Limited,
                "set one, such as ANTHROPIC_API_KEY, or use a local model",
            ),
            Finding::new(
                "team",
                team.map_err(|error| error.to_string()),
                FindingStatus::Broken,
                team_remedy,
            ),
        ];
        findings.extend(settings);
        findings.extend(programs);
        findings
    }

    /// Makes at most five tiny calls to a model, outside any budget. `team` supplies its `providers`.
    pub async fn probe(&self, team: &Team, model: &str) -> Result<Vec<Finding>, Error> {
        let team = &self.0.with_config(team.clone())?;
        let catalog = self.0.catalog(team, &self.0.workspace);
        let endpoint = self.0.endpoint(&catalog, team, &team.coordinator, model)?;
        let secrets = self.0.secrets(&catalog, team);
        let finding = |probed: muster_model::Probed| {
            let status = if probed.is_essential {
                FindingStatus::Broken
            } else {
                FindingStatus::Limited
            };
            let (problem, remedy) = probed.problem.unzip();
            let seen = problem.map_or(Ok(endpoint.id.clone()), |problem| {
                Err(secrets.redact(problem))
            });
            Finding::new(probed.ability, seen, status, &remedy.unwrap_or_default())
        };
        Ok(muster_model::probe(&endpoint)
            .await
            .into_iter()
            .map(finding)
            .collect())
    }
}

fn describe_valid_team(team: Inspection) -> String {
    let models: Vec<String> = team.models.into_iter().map(|(model, _)| model).collect();
    if models.is_empty() {
        return "valid, and muster itself calls no model".to_owned();
    }
    format!("valid, on {}", models.join(", "))
}

impl Shared {
    /// Starts each MCP server that an agent lists, and ends it again.
    async fn try_servers(&self, definition: &Definition) -> Vec<Finding> {
        let team = &definition.team;
        let secrets = self.secrets(&self.catalog(team, &self.workspace), team);
        let mut findings = Vec::new();
        for (name, server) in servers_in_use(definition) {
            let seen = match self.connect(name, server, &self.workspace).await {
                Ok(client) => {
                    let tools = client.tools.len();
                    client.close().await;
                    Ok(format!("{} started, with {tools} tool(s)", quoted(name)))
                }
                Err(why) => Err(format!(
                    "{} did not start: {}",
                    quoted(name),
                    secrets.redact(why)
                )),
            };
            let remedy = "mend its entry under `mcp`";
            findings.push(Finding::new(
                "MCP server",
                seen,
                FindingStatus::Broken,
                remedy,
            ));
        }
        findings
    }

    fn try_sandbox(&self) -> Result<String, String> {
        let support = sandbox_support(true, &self.home)?;
        let mut seen = match sandbox_support(false, &self.home) {
            Ok(_) => "confines writes, and the network where a team asks".to_owned(),
            Err(why) => format!("confines writes; {why}"),
        };
        if !support.has_terminals() {
            seen.push_str(". This system allows no mount namespace, so pseudo-terminals and shared memory need `sandbox.write`");
        }
        Ok(seen)
    }
}
