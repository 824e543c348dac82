//! What a team's model names stand for in this process.

use std::collections::HashMap;

use muster_model::{Endpoint, Health};

use crate::team::Agent;

pub(crate) struct Models {
    /// By the name that the team uses.
    pub endpoints: HashMap<String, Endpoint>,
    /// For agents that name none.
    default: Vec<String>,
    pub health: Health,
}

impl Models {
    pub fn new(endpoints: HashMap<String, Endpoint>, default: Vec<String>) -> Self {
        Self {
            endpoints,
            default,
            health: Health::default(),
        }
    }

    /// An agent's models, in their fallback order.
    pub fn of<'a>(&'a self, agent: &'a Agent) -> impl Iterator<Item = &'a Endpoint> {
        let names = if agent.model.is_empty() {
            &self.default
        } else {
            &agent.model
        };
        names.iter().filter_map(|name| self.endpoints.get(name))
    }

    /// The smallest window among an agent's models, so that a fallback can take a conversation over.
    pub fn smallest_window(&self, agent: &Agent) -> u64 {
        let windows = self.of(agent).map(|endpoint| endpoint.context_tokens);
        agent
            .context_tokens
            .map(u64::from)
            .or(windows.min())
            .unwrap_or_default()
    }

    /// The id of each model once, sorted.
    pub fn ids(&self) -> Vec<String> {
        let mut ids: Vec<String> = self
            .endpoints
            .values()
            .map(|endpoint| endpoint.id.clone())
            .collect();
        ids.sort();
        ids.dedup();
        ids
    }
}
