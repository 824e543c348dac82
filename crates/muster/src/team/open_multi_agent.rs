//! The shapes of open-multi-agent's files, read into muster's own.

use serde::Deserialize;

use super::{Agent, Problem, Team, lenient};

/// Its `team` key.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct InnerTeam {
    #[serde(rename = "name")]
    _name: Option<String>,
    #[serde(deserialize_with = "lenient::agents")]
    agents: Vec<Agent>,
    shared_memory: Option<bool>,
    max_concurrency: Option<usize>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Orchestrator {
    default_model: Option<String>,
    default_provider: Option<String>,
    max_concurrency: Option<usize>,
    max_token_budget: Option<u64>,
}

fn add_provider(models: &mut [String], provider: &str) {
    let provider = provider.replace("azure-openai", "azure");
    for model in models {
        if !model.starts_with(&format!("{provider}/")) {
            *model = format!("{provider}/{model}");
        }
    }
}

impl Team {
    /// muster's own keys win where a file has both.
    pub(super) fn take_up_open_multi_agent_keys(&mut self) -> Result<(), Problem> {
        let inner = self.inner_team.take().unwrap_or_default();
        let orchestrator = self.orchestrator.take().unwrap_or_default();
        self.agents.extend(inner.agents);
        self.shared_memory = self.shared_memory.or(inner.shared_memory);
        self.limits.tokens = self.limits.tokens.or(orchestrator.max_token_budget);
        self.limits.agents = self
            .limits
            .agents
            .or(self.max_concurrency.take())
            .or(inner.max_concurrency)
            .or(orchestrator.max_concurrency);
        if self.model.is_empty() {
            self.model.extend(orchestrator.default_model);
        }
        let default_provider = orchestrator.default_provider;
        for agent in self.agents.iter_mut().chain([&mut self.coordinator]) {
            let own = agent.provider.take();
            if own.is_some() && agent.model.is_empty() {
                let message =
                    "`provider` needs a `model` beside it; or write `model: provider/model`";
                return Err(Problem::at(&["agents", &agent.name, "provider"], message));
            }
            if let Some(provider) = own.as_ref().or(default_provider.as_ref()) {
                add_provider(&mut agent.model, provider);
            }
        }
        if let Some(provider) = &default_provider {
            add_provider(&mut self.model, provider);
        }
        Ok(())
    }
}
