//! The one path that every tool call takes: arguments, gate, intent, sandboxed run, result.
//!
//! A call is named by its conversation, turn and place in the stored reply. Calls finish in any order and
//! providers repeat their ids, so neither could name it.

use std::panic::AssertUnwindSafe;
use std::time::Instant;

use futures_util::{FutureExt, StreamExt, stream};
use muster_model::ToolCall;
use muster_tools::{AnyTool, Call, Effect, FileChange, Output, ToolError, excerpt};
use serde_json::{Map, Value};

use super::{AgentState, Ask, Conversation, Entry, Prompt, converse};
use crate::collaboration::{self, ASK_AGENT, Question};
use crate::run::Change;
use crate::team::{OnUnknown, quoted, suggestion};
use crate::types::text::brief;
use crate::{EventKind, GateKind, Halt};

const RESULT_BYTES: usize = 64_000;
const LEAST_RESULT_BYTES: usize = 1000;
const UNKNOWN_OUTCOME: &str = "The outcome of this call is unknown: the run was stopped while it ran, and it was not run \
    again. It may have done all, some or none of its work. Check before you repeat it.";

/// A call on its way to a result.
struct Pending<'a> {
    place: usize,
    call: &'a ToolCall,
    key: String,
    started: Instant,
}

/// Why a call ends without running.
enum Stopped {
    With(Output),
    Halted(Halt),
}

impl From<Halt> for Stopped {
    fn from(halt: Halt) -> Self {
        Self::Halted(halt)
    }
}

impl From<ToolError> for Stopped {
    fn from(error: ToolError) -> Self {
        Self::With(Output::error(error))
    }
}

impl Conversation<'_> {
    /// Runs the calls of the last reply that have no result. One that waits at a gate holds up only those that
    /// must come after it.
    pub(super) async fn run_tools(&self) -> Result<(), Halt> {
        let calls: Vec<(usize, ToolCall)> = self.read(|transcript| {
            let open = transcript
                .open
                .calls
                .iter()
                .zip(&transcript.open.results)
                .enumerate();
            open.filter(|(_, (_, result))| result.is_none())
                .map(|(place, (call, _))| (place, call.clone()))
                .collect()
        });
        let needs_others = calls
            .iter()
            .any(|(_, call)| call.name == ASK_AGENT || self.run.gates_tool(&call.name));
        if self.read(|transcript| transcript.state) != AgentState::Waiting {
            self.move_to(if needs_others {
                AgentState::Waiting
            } else {
                AgentState::Acting
            });
        }
        // Models expect `write, then run` to happen in that order, so a file change runs alone, in its turn.
        let changes_files = |call: &ToolCall| {
            self.run
                .resources
                .tools
                .get(&call.name)
                .is_some_and(|tool| tool.changes_files)
        };
        let groups: Vec<_> = calls
            .chunk_by(|(_, left), (_, right)| !changes_files(left) && !changes_files(right))
            .collect();
        for group in groups {
            let mut paused = Ok(());
            self.run.recorder.flush().await;
            let settling: Vec<_> = group
                .iter()
                .map(|(place, call)| self.settle(*place, call))
                .collect();
            let mut settling =
                stream::iter(settling).buffer_unordered(self.run.team.limits.tools_at_once());
            while let Some(settled) = settling.next().await {
                match settled {
                    Err(halt) if halt.is_pause() => paused = Err(halt),
                    settled => settled?,
                }
            }
            paused?;
        }
        Ok(())
    }

    async fn settle(&self, place: usize, call: &ToolCall) -> Result<(), Halt> {
        let key = format!(
            "{}/turn/{}/call/{place}",
            self.ask.key,
            self.read(|transcript| transcript.turns)
        );
        let pending = Pending {
            place,
            call,
            key,
            started: Instant::now(),
        };
        match self.dispatch(&pending).await {
            Ok(()) => {}
            Err(Stopped::With(output)) => self.finish(&pending, output, Change::default()),
            Err(Stopped::Halted(halt)) => return Err(halt),
        }
        Ok(())
    }

    async fn dispatch(&self, pending: &Pending<'_>) -> Result<(), Stopped> {
        let name = &pending.call.name;
        let own = self.setup.tools.iter().map(|tool| tool.name.as_str());
        if !own.clone().any(|tool| tool == name) {
            let hint = if self.setup.tools.is_empty() {
                "you have no tools".to_owned()
            } else {
                suggestion(name, own)
            };
            return Err(
                ToolError::from(format!("there is no tool {}; {hint}", quoted(name))).into(),
            );
        }
        let arguments = arguments_of(pending.call)?;
        if self.run.gates_tool(name) {
            self.ask_permission(pending, &arguments)?;
        }
        match self.run.resources.tools.get(name) {
            Some(tool) => return self.run_tool(tool, pending, arguments).await,
            None if name == ASK_AGENT => {
                let answer = self.ask_teammate(pending, arguments).await?;
                self.finish(pending, answer, Change::default());
            }
            None => {
                self.run.refresh_blackboard().await?;
                let (text, change) =
                    collaboration::run_team_tool(self.run, &self.ask.agent.name, name, arguments)?;
                self.finish(pending, Output::text(text), change);
            }
        }
        Ok(())
    }

    fn describe(&self, call: &ToolCall, arguments: &Value) -> String {
        let shown = |(name, value): (&String, &Value)| {
            format!(
                "\n{name}: {}",
                value
                    .as_str()
                    .map_or_else(|| value.to_string(), str::to_owned)
            )
        };
        let arguments: String = arguments
            .as_object()
            .into_iter()
            .flatten()
            .map(shown)
            .collect();
        format!(
            "{} by {} in {}:{arguments}",
            call.name,
            self.ask.agent.name,
            quoted(self.ask.task)
        )
    }

    fn ask_permission(&self, pending: &Pending<'_>, arguments: &Value) -> Result<(), Stopped> {
        let decision = self.run.gate(&pending.key, GateKind::Tool, || {
            format!("Allow {}", self.describe(pending.call, arguments))
        })?;
        if decision.is_approval() {
            return Ok(());
        }
        let refusal = format!(
            "A person rejected this call, and it did not run. {}",
            decision.message.unwrap_or_default()
        );
        Err(Stopped::With(Output::error(refusal.trim_end())))
    }

    async fn run_tool(
        &self,
        tool: &AnyTool,
        pending: &Pending<'_>,
        arguments: Value,
    ) -> Result<(), Stopped> {
        if let Some((intents, change)) =
            self.read(|transcript| transcript.open.intents.get(&pending.place).cloned())
        {
            self.settle_cut_call(pending, &arguments, intents, change)?;
        }
        let call = Call::new(
            format!("{}/{}", self.run.id, pending.key),
            self.session.clone(),
        );
        let prepared = tool.prepare(arguments, call).await?;
        let has_side_effects = tool.effect == Effect::Once;
        let _armed = has_side_effects.then(|| self.run.tripwire.arm());
        if has_side_effects {
            self.record(
                Entry::Intent {
                    call: pending.place,
                    change: prepared.change,
                },
                Change::default(),
            );
            self.run.recorder.flush().await;
        }
        let result = AssertUnwindSafe(prepared.action)
            .catch_unwind()
            .await
            .unwrap_or_else(|_| Err("the tool crashed".into()));
        if has_side_effects {
            self.run.check_tripwire();
        }
        // The file stays locked until here, so that the next writer's intent is stored after this result.
        self.finish(
            pending,
            result.unwrap_or_else(Output::error),
            Change::default(),
        );
        drop(prepared.guard);
        Ok(())
    }

    /// For a call with an intent and no result. Returns `Ok` only where it should run now.
    fn settle_cut_call(
        &self,
        pending: &Pending<'_>,
        arguments: &Value,
        intents: u32,
        change: Option<FileChange>,
    ) -> Result<(), Stopped> {
        if let Some(change) = change {
            match self.session.workspace.digest_of(change.path.as_ref()) {
                Ok(now) if now.as_ref() == Some(&change.after) => {
                    let seen = self
                        .session
                        .version_of(change.path.as_ref())
                        .into_iter()
                        .collect();
                    return Err(Stopped::With(Output {
                        seen,
                        ..Output::text(format!("Wrote {}.", change.path))
                    }));
                }
                Ok(now) if now == change.before => return Ok(()),
                _ => {}
            }
        }
        let (call, mut result) = (
            self.describe(pending.call, arguments),
            UNKNOWN_OUTCOME.to_owned(),
        );
        if self.run.team.on_unknown == OnUnknown::Ask {
            let prompt = || {
                format!(
                    "The run was stopped during {call}\nIts outcome is unknown. Approve to run it again, or reject to tell the agent so."
                )
            };
            let decision = self.run.gate(
                &format!("{}/unknown/{intents}", pending.key),
                GateKind::UnknownOutcome,
                prompt,
            )?;
            if decision.is_approval() {
                return Ok(());
            }
            result.extend(
                decision
                    .message
                    .map(|message| format!(" A person adds: {message}")),
            );
        }
        let turn = self.read(|transcript| transcript.turns);
        self.run.risk(&format!(
            "unknown outcome: the run was stopped in turn {turn} during {}",
            brief(&call, 300)
        ));
        Err(Stopped::With(Output::error(result)))
    }

    /// A conversation inside this one. It takes no slot, so it cannot deadlock, and it replays like any other.
    async fn ask_teammate(
        &self,
        pending: &Pending<'_>,
        arguments: Value,
    ) -> Result<Output, Stopped> {
        let mut askers = self.ask.askers.clone();
        askers.push(&self.ask.agent.name);
        let (agent, question) = Question::read(arguments, &self.run.team, &askers)?;
        let prompt = Prompt::new(format!(
            "Your teammate {} asks you:\n\n{question}",
            self.ask.agent.name
        ));
        let ask = Ask {
            place: self.ask.place,
            has_the_budget_alone: self.ask.has_the_budget_alone,
            askers,
            ..Ask::new(self.run, pending.key.clone(), self.ask.task, agent, prompt)
        };
        let outcome = nested(self.run, ask).await?;
        self.run.places.end_sessions(&pending.key).await;
        Ok(match outcome.failure {
            Some(failure) => Output::error(format!(
                "{} could not answer: {}",
                agent.name, failure.message
            )),
            None => Output::text(outcome.text),
        })
    }

    fn finish(&self, pending: &Pending<'_>, output: Output, change: Change) {
        let Output {
            text,
            is_error,
            seen,
        } = output;
        // All the results of one reply must fit the window together.
        let share = self.prompt_room(self.window())
            / self.read(|transcript| transcript.open.calls.len()).max(1);
        let text = self.run.resources.without_keys(if text.is_empty() {
            "(no output)".to_owned()
        } else {
            text
        });
        let limit = share.clamp(LEAST_RESULT_BYTES, RESULT_BYTES);
        let text = if text.len() > limit {
            excerpt(&text, limit).into_owned()
        } else {
            text
        };
        self.session.remember_seen(&seen);
        let ((task, agent), tool) = (self.labels(), brief(&pending.call.name, 64));
        let duration_ms = pending.started.elapsed().as_millis() as u64;
        let event = EventKind::ToolCall {
            task,
            agent,
            tool,
            subject: subject_of(pending.call),
            is_error,
            duration_ms,
        };
        self.record(
            Entry::Result {
                call: pending.place,
                text,
                is_error,
                seen,
            },
            change.event(event),
        );
    }
}

/// Boxed behind a named type, because the loop that it starts can come back here.
fn nested<'a>(
    run: &'a crate::run::Context,
    ask: Ask<'a>,
) -> futures_util::future::BoxFuture<'a, Result<super::Outcome, Halt>> {
    Box::pin(converse(run, ask))
}

fn arguments_of(call: &ToolCall) -> Result<Value, ToolError> {
    if call.arguments.trim().is_empty() {
        return Ok(Value::Object(Map::new()));
    }
    let parsed = serde_json::from_str::<Map<String, Value>>(&call.arguments);
    parsed.map(Value::Object).map_err(|error| {
        format!(
            "the arguments are not a valid JSON object: {}",
            brief(&error.to_string(), 200)
        )
        .into()
    })
}

/// The argument that tells a person most about a call.
fn subject_of(call: &ToolCall) -> String {
    let arguments = arguments_of(call).unwrap_or_default();
    let telling = ["command", "pattern", "path", "agent", "to", "topic", "key"]
        .iter()
        .find_map(|name| arguments[name].as_str());
    brief(telling.unwrap_or_default(), 120)
}

pub(super) fn in_brief(calls: &[ToolCall]) -> String {
    let first = calls
        .first()
        .map(|call| brief(&format!("{} {}", call.name, subject_of(call)), 120));
    let others = calls
        .len()
        .checked_sub(2)
        .map(|more| format!(" (and {} more)", more + 1));
    first.into_iter().chain(others).collect()
}
