//! The three steps that every flow is made of: ask an agent, run a graph, wait at a gate.

use std::sync::Arc;

use muster_journal::JournalError;
use serde_json::Value;

use crate::agent::{Ask, Outcome, Prompt, converse};
use crate::run::Context;
use crate::team::{quoted, suggestion};
use crate::{Agent, Decision, GateKind, Task, TaskReport, collaboration, graph};

/// Why a flow stops short: a pause at a gate, a failure or a cancellation. Pass it on with `?`.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Halt(pub(crate) Reason);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Reason {
    #[error("paused at a gate")]
    Paused,
    #[error("paused for the budget or a provider")]
    Stalled,
    #[error("given back by a worker")]
    HandedBack(crate::cluster::Progress),
    #[error("{0}")]
    Failed(String),
    #[error("{0}")]
    Cancelled(String),
    #[error(transparent)]
    Store(JournalError),
}

impl Halt {
    /// Ends the run as failed.
    pub fn failed(why: impl Into<String>) -> Self {
        Self(Reason::Failed(why.into()))
    }

    /// Ends the run as cancelled.
    pub fn cancelled(why: impl Into<String>) -> Self {
        Self(Reason::Cancelled(why.into()))
    }

    /// Whether the step only waits for a decision, and will be reached again.
    pub fn is_pause(&self) -> bool {
        matches!(
            self.0,
            Reason::Paused | Reason::Stalled | Reason::HandedBack(_)
        )
    }
}

/// What an agent answered.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Answer {
    /// As written.
    pub text: String,
    /// As JSON, where the agent has an output schema.
    pub structured: Option<Value>,
}

/// What a flow is written with.
///
/// Each step has a key, unique in the run, under which its result is stored. After a crash or a gate the flow
/// runs again from its first line, and finished steps return at once. So a flow must make the same steps from the
/// same results, and keep its side effects inside tools.
#[derive(Clone)]
pub struct Steps {
    pub(crate) run: Arc<Context>,
}

impl Steps {
    /// Has one of the team's agents work on `prompt` until it answers.
    pub async fn ask(
        &self,
        key: &str,
        agent: &str,
        prompt: impl Into<String>,
    ) -> Result<Answer, Halt> {
        self.ask_about(key, agent, Prompt::new(prompt)).await
    }

    /// Runs a task graph, each task with its checks and retries. A task that fails is in the reports.
    pub async fn graph(&self, key: &str, tasks: &[Task]) -> Result<Vec<TaskReport>, Halt> {
        graph::run_graph(&self.run, key, None, tasks).await
    }

    /// Gives a person's decision, and pauses the run until there is one.
    pub async fn gate(
        &self,
        key: &str,
        kind: GateKind,
        prompt: impl Into<String>,
    ) -> Result<Decision, Halt> {
        if kind.is_a_condition() {
            return Err(Halt::failed(format!(
                "only the engine opens {kind} gates, since a resume approves them"
            )));
        }
        self.run.gate(key, kind, || prompt.into())
    }

    /// With `approve: [rounds]`, a person decides whether the round after `ended` starts.
    pub(crate) fn between_rounds(&self, key: &str, ended: u32, result: &str) -> Result<(), Halt> {
        let prompt = || {
            format!(
                "Round {ended} is over:\n\n{}\n\nStart the next?",
                muster_tools::excerpt(result, 4000)
            )
        };
        if self.run.team.approves("rounds")
            && !self
                .run
                .gate(&format!("{key}/after/{ended}"), GateKind::Round, prompt)?
                .is_approval()
        {
            return Err(Halt::cancelled(format!("round {} was rejected", ended + 1)));
        }
        Ok(())
    }

    pub(crate) fn agent(&self, name: &str) -> Result<&Agent, Halt> {
        let unknown = || {
            format!(
                "the team has no agent {}; {}",
                quoted(name),
                suggestion(name, self.run.team.agent_names())
            )
        };
        self.run
            .team
            .find_agent(name)
            .ok_or_else(|| Halt::failed(unknown()))
    }

    pub(crate) async fn ask_about(
        &self,
        key: &str,
        agent: &str,
        prompt: Prompt,
    ) -> Result<Answer, Halt> {
        let agent = self.agent(agent)?;
        let outcome = self
            .converse(key, Tolerate::Nothing, || {
                Ask::new(&self.run, String::new(), key, agent, prompt.clone())
            })
            .await?;
        Ok(Answer {
            text: outcome.text,
            structured: outcome.structured,
        })
    }

    /// A failure ends the run, and `resume --retry-failed` then starts a fresh conversation for the step.
    pub(crate) async fn converse<'a>(
        &'a self,
        key: &str,
        tolerate: Tolerate,
        ask: impl Fn() -> Ask<'a>,
    ) -> Result<Outcome, Halt> {
        let mut conversation = key.to_owned();
        loop {
            let ask = Ask {
                key: conversation.clone(),
                ..ask()
            };
            let (agent, subject) = (ask.agent, ask.prompt.head().to_owned());
            self.run.delegate(&ask, &[]).await?;
            let outcome = converse(&self.run, ask).await?;
            self.run.places.end_sessions(&conversation).await;
            match &outcome.failure {
                None => {
                    collaboration::remember(&self.run, agent, key, &subject, &outcome.text, 0.5)
                        .await
                }
                Some(failure) if tolerate == Tolerate::TheAgentsFailure && !failure.by_provider => {
                }
                Some(_) if outcome.epoch < self.run.epoch => {
                    conversation = format!("{key}/retry/{}", outcome.epoch + 1);
                    continue;
                }
                Some(failure) => {
                    return Err(Halt::failed(format!(
                        "{} failed in {key}: {}",
                        agent.name, failure.message
                    )));
                }
            }
            return Ok(outcome);
        }
    }
}

/// Which failures of a conversation its flow deals with itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tolerate {
    Nothing,
    TheAgentsFailure,
}
