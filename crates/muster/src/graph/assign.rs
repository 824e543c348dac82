//! Choosing an agent for a task that names none, at the moment when it starts.

use std::cell::LazyCell;
use std::collections::HashSet;

use crate::team::{Agent, Scheduler, Task, Team};
use crate::types::text::terms;

/// Lets `tests` meet `testing` without a dictionary.
fn stem(term: String) -> String {
    let shortened = ["ing", "ed", "es", "s", "e"]
        .iter()
        .find_map(|suffix| term.strip_suffix(suffix).filter(|stem| stem.len() >= 3));
    shortened.map_or_else(|| term.clone(), str::to_owned)
}

fn stems(text: &str) -> HashSet<String> {
    terms(text).into_iter().map(stem).collect()
}

/// An agent's terms, each set with its weight.
fn profile(agent: &Agent) -> [(HashSet<String>, usize); 3] {
    let role = format!(
        "{} {}",
        agent.name,
        agent.role.as_deref().unwrap_or_default()
    );
    [
        (stems(&agent.capabilities.join(" ")), 3),
        (stems(&role), 2),
        (stems(agent.instructions.as_deref().unwrap_or_default()), 1),
    ]
}

pub(super) struct Assigner<'a> {
    team: &'a Team,
    profiles: Vec<[(HashSet<String>, usize); 3]>,
    /// Running tasks, by the agent's index in the team.
    pub busy: Vec<usize>,
    /// Ties go to the agents in turn.
    turn: usize,
}

impl<'a> Assigner<'a> {
    /// `assigned` is how many tasks have been given out already.
    pub fn new(team: &'a Team, assigned: usize) -> Self {
        let matching = team
            .agents
            .iter()
            .filter(|_| team.scheduler == Scheduler::CapabilityMatch);
        Self {
            team,
            profiles: matching.map(profile).collect(),
            busy: vec![0; team.agents.len()],
            turn: assigned,
        }
    }

    /// The agent's index in the team.
    pub fn choose(&mut self, task: &Task) -> Option<usize> {
        let wanted = LazyCell::new(|| stems(&format!("{} {}", task.id, task.description)));
        let fit = |agent: usize| {
            let sets = self.profiles.get(agent).into_iter().flatten();
            sets.map(|(known, weight)| known.intersection(&wanted).count() * weight)
                .sum::<usize>()
        };
        let load = |agent: usize| {
            if self.team.scheduler == Scheduler::RoundRobin {
                0
            } else {
                self.busy[agent]
            }
        };
        let in_turn = (0..self.busy.len()).map(|nth| (self.turn + nth) % self.busy.len());
        let chosen = in_turn.min_by_key(|agent| (std::cmp::Reverse(fit(*agent)), load(*agent)))?;
        self.turn = chosen + 1;
        Some(chosen)
    }
}
