//! What a team's model names stand for in this process.

use std::collections::HashMap;

use muster_model::{Endpoint, Health};

use super::Refusals;
use crate::team::Agent;

/// For an outside agent with its own login, whose model muster does not know.
const UNKNOWN_WINDOW: u64 = 128_000;
const SMALL_WINDOW: u64 = 16_384;

pub(crate) struct Models {
    /// By the name that the team uses.
    pub endpoints: HashMap<String, Endpoint>,
    /// For agents that name none.
    default: Vec<String>,
    pub health: Health,
    pub refusals: Refusals,
}

impl Models {
    pub fn new(endpoints: HashMap<String, Endpoint>, default: Vec<String>) -> Self {
        Self {
            endpoints,
            default,
            health: Health::default(),
            refusals: Refusals::default(),
        }
    }

    /// The names of an agent's models, in their fallback order.
    pub fn names_of<'a>(agent: &'a Agent, default: &'a [String], is_retry: bool) -> &'a [String] {
        if agent.has_its_own_login() {
            &[]
        } else if is_retry && !agent.retry_model.is_empty() {
            &agent.retry_model
        } else if agent.model.is_empty() {
            default
        } else {
            &agent.model
        }
    }

    pub fn of<'a>(
        &'a self,
        agent: &'a Agent,
        is_retry: bool,
    ) -> impl Iterator<Item = &'a Endpoint> {
        let names = Self::names_of(agent, &self.default, is_retry);
        names.iter().filter_map(|name| self.endpoints.get(name))
    }

    /// The smallest window among an agent's models, so that a fallback can take a conversation over.
    pub fn smallest_window(&self, agent: &Agent, is_retry: bool) -> u64 {
        let windows = self
            .of(agent, is_retry)
            .map(|endpoint| endpoint.context_tokens);
        agent
            .context_tokens
            .map(u64::from)
            .or(windows.min())
            .unwrap_or(UNKNOWN_WINDOW)
    }

    /// Such an agent gets the short form of muster's own prompts.
    pub fn has_a_small_window(&self, agent: &Agent) -> bool {
        self.smallest_window(agent, false) <= SMALL_WINDOW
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
