//! The one path that every tool call takes: arguments, gate, intent, sandboxed run, result.

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::time::Instant;

use futures_util::{FutureExt, StreamExt, stream};
use muster_model::{ToolCall, ToolSpec};
use muster_tools::{AnyTool, Call, Effect, FileChange, Output, ToolError, unquote};
use serde_json::Value;

use super::add_tasks::{self, ADD_TASKS};
use super::calls::{Pending, Stopped, arguments_of, protection_refusal};
use super::conversation::Conversation;
use super::team_tools::run_team_tool;
use super::transcript::Intents;
use crate::runtime::MASK;
use crate::store::WriteBatch;
use crate::store::records::{AnswerForm, ConversationRecord};
use crate::team::OnUnknown;
use crate::team::tool_names::{ASK_AGENT, ASK_USER};
use crate::types::disk::off_thread;
use crate::types::text::{brief, quoted, suggestion};
use crate::types::{AgentState, Gate, GateKind, Halt, Pause, Reason};

/// Of a file that is about to be written over.
const SEARCHED_BYTES: u64 = 16 << 20;
const UNKNOWN_OUTCOME: &str = "The outcome of this call is unknown: the run was stopped while it ran, and it \
    was not run again. It may have done all, some or none of its work. Check before you repeat it.";

impl Conversation<'_> {
    /// Runs the calls of the last reply that have no result.
    pub(super) async fn run_tools(&self) -> Result<(), Halt> {
        self.ask.workdir.require_intact()?;
        let calls = self.read(|transcript| transcript.open.unanswered());
        if self.read(|transcript| transcript.state) != AgentState::Waiting {
            let waits = |call: &ToolCall| call.name == ASK_AGENT || self.may_need_a_person(call);
            match calls.iter().any(|(_, call)| waits(call)) {
                true => self.move_to(AgentState::Waiting),
                false => self.move_to(AgentState::Acting),
            }
        }
        // Models expect `write, then run` to happen in that order, so a file change runs alone.
        let runs_alone = |call: &ToolCall| self.tooling.toolbox.changes_files(&call.name);
        let groups: Vec<_> = calls
            .chunk_by(|(_, left), (_, right)| !runs_alone(left) && !runs_alone(right))
            .collect();
        for group in groups {
            self.run.recorder.flush().await;
            self.run_together(group).await?;
        }
        Ok(())
    }

    /// A call that meets a gate does not stop those beside it.
    async fn run_together(&self, calls: &[(usize, ToolCall)]) -> Result<(), Halt> {
        let settling = calls.iter().map(|(index, call)| self.settle(*index, call));
        let at_once = self.run.team.limits.tools_at_once();
        let mut settling = stream::iter(Vec::from_iter(settling)).buffer_unordered(at_once);
        let mut pause = Pause::default();
        let mut deferred = Ok(());
        while let Some(settled) = settling.next().await {
            match settled {
                Err(Halt(Reason::Paused(own))) => pause.merge(own),
                Err(Halt(Reason::Deferred(_))) => deferred = settled,
                settled => settled?,
            }
        }
        deferred?;
        if pause.gates.is_empty() {
            Ok(())
        } else {
            Err(Halt::paused(pause))
        }
    }

    async fn settle(&self, index: usize, call: &ToolCall) -> Result<(), Halt> {
        let turn = self.read(|transcript| transcript.turns);
        let pending = Pending {
            index,
            call,
            key: self.ask.key.tool_call(turn, index),
            started: Instant::now(),
        };
        match self.dispatch(&pending).await {
            Ok(()) => {}
            // It was cut, and may have changed files before that.
            Err(Stopped::With(output))
                if self.read(|transcript| transcript.open.intents.contains_key(&index)) =>
            {
                self.record_result_with_files(&pending, output).await?
            }
            Err(Stopped::With(output)) => {
                self.record_result(&pending, output, WriteBatch::default())
            }
            Err(Stopped::Halted(halt)) => return Err(halt),
        }
        Ok(())
    }

    async fn dispatch(&self, pending: &Pending<'_>) -> Result<(), Stopped> {
        let name = &pending.call.name;
        let spec = self.own_tool(name)?;
        let mut arguments = arguments_of(pending.call)?;
        unquote(&mut arguments, &spec.parameters);
        self.require_permission(pending, &arguments)?;
        if name == ADD_TASKS
            && let Some(AnswerForm::AnswerOrTasks(graph)) = &self.ask.form
        {
            let added = self.read(|transcript| {
                add_tasks::read_call(&arguments, graph, &transcript.added, &self.run.team)
            })?;
            let output = Output::text(format!("{} task(s) accepted.", added.len()));
            self.record_result_with_tasks(pending, output, added, WriteBatch::default());
            return Ok(());
        }
        match self.tooling.toolbox.tools.get(name) {
            Some(tool) => {
                let own = self.worktrees_own(name).await?;
                self.run_tool(own.as_ref().unwrap_or(tool), pending, arguments)
                    .await?;
            }
            None if name == ASK_USER => {
                let answer = self.ask_the_person(&pending.key, arguments)?;
                self.record_result(pending, answer, WriteBatch::default());
            }
            None if name == ASK_AGENT => {
                let answer = self.ask_teammate(&pending.key, arguments).await?;
                self.record_result(pending, answer, WriteBatch::default());
            }
            None => {
                let (output, writes) = self.run_team_tool(name, arguments).await?;
                self.record_result(pending, output, writes);
            }
        }
        Ok(())
    }

    /// The writes must be recorded before the next await.
    pub(super) async fn run_team_tool(
        &self,
        name: &str,
        arguments: Value,
    ) -> Result<(Output, WriteBatch), Stopped> {
        let blackboard = self.teamwork.messages.blackboard().await?;
        let (team, bus, agent) = (&self.run.team, &self.teamwork.bus, &self.ask.agent.name);
        let (text, writes) = run_team_tool(team, bus, blackboard, agent, name, arguments)?;
        Ok((Output::text(text), writes))
    }

    /// `None` unless it is an MCP server's, and this conversation has that server to itself.
    async fn worktrees_own(&self, tool: &str) -> Result<Option<AnyTool>, Stopped> {
        let server = self.tooling.toolbox.in_worktrees.get(tool);
        let Some((server, isolation)) = server.zip(self.ask.workdir.isolation.as_ref()) else {
            return Ok(None);
        };
        // Boxed, since every call would otherwise have room for a server's start.
        let started = Box::pin(server.tool(tool, isolation, &self.session)).await;
        started.map(Some).map_err(|why| {
            let why = self.run.secrets.redact(why);
            self.run.risks.record(&brief(&why, 1000));
            Stopped::refusal(why)
        })
    }

    fn own_tool(&self, name: &str) -> Result<&ToolSpec, ToolError> {
        if let Some(spec) = self.setup.tools.iter().find(|tool| tool.name == name) {
            return Ok(spec);
        }
        let own = self.setup.tools.iter().map(|tool| tool.name.as_str());
        let hint = if self.setup.tools.is_empty() {
            "you have no tools".to_owned()
        } else {
            suggestion(name, own)
        };
        Err(format!("there is no tool {}; {hint}", quoted(name)).into())
    }

    async fn run_tool(
        &self,
        tool: &AnyTool,
        pending: &Pending<'_>,
        arguments: Value,
    ) -> Result<(), Stopped> {
        if let Some(intents) =
            self.read(|transcript| transcript.open.intents.get(&pending.index).cloned())
        {
            // Boxed, since it is rare and every call would otherwise carry its state.
            Box::pin(self.settle_cut_call(pending, &arguments, intents)).await?;
        }
        let key = format!("{}/{}", self.run.id(), pending.key);
        self.refuse_to_mask_a_key(pending.call, &arguments)?;
        let call = Call::new(key, self.session.clone());
        let prepared = tool.prepare(arguments, call).await?;
        if let Some(FileChange { path, .. }) = &prepared.change
            && self.tooling.protection.covers(path.as_ref())
        {
            return Err(Stopped::refusal(protection_refusal(path)));
        }
        let mut watch = None;
        if tool.effect == Effect::Once {
            watch = Some(self.tooling.tamper_watch.arm(self.ask.workdir).await);
            let intent = ConversationRecord::Intent {
                call: pending.index,
                change: prepared.change,
            };
            self.note(intent);
            self.run.recorder.flush().await;
        }
        let result = AssertUnwindSafe(prepared.action).catch_unwind().await;
        let result = result.unwrap_or_else(|_| Err("the tool crashed".into()));
        let mut output = result.unwrap_or_else(Output::error);
        if let Some(watch) = &mut watch {
            output
                .text
                .push_str(&self.tooling.tamper_watch.end_action(watch));
        }
        match tool.effect {
            Effect::ReadOnly => self.record_result(pending, output, WriteBatch::default()),
            _ => self.record_result_with_files(pending, output).await?,
        }
        // The file was locked until here, so that the next writer's intent is stored after this result.
        drop(prepared.guard);
        if watch.is_some() {
            self.tooling.tamper_watch.look_at_the_tripwire().await;
        }
        Ok(())
    }

    /// An agent is shown a key's mask, and would write that over the key.
    fn refuse_to_mask_a_key(&self, call: &ToolCall, arguments: &Value) -> Result<(), Stopped> {
        let has_the_mask = arguments["content"]
            .as_str()
            .is_some_and(|text| text.contains(MASK));
        if call.name == "file_write"
            && has_the_mask
            && let Some(path) = arguments["path"].as_str()
            && let Some(text) = self.session.workspace.start_of(path, SEARCHED_BYTES)
            && self.run.secrets.redact(text.clone()) != text
        {
            return Err(Stopped::refusal(format!(
                "`{path}` has a key, which you were shown as {MASK}, so writing the whole file would destroy it. \
                 Nothing was written. Change the other lines with file_edit, or append with bash."
            )));
        }
        Ok(())
    }

    /// For a call with an intent and no result. Returns `Ok` only where it should run now.
    async fn settle_cut_call(
        &self,
        pending: &Pending<'_>,
        arguments: &Value,
        intents: Intents,
    ) -> Result<(), Stopped> {
        if let Some(change) = intents.last_change {
            let files = self.session.workspace.clone();
            let file = PathBuf::from(&change.path);
            match off_thread(move || files.digest_of(&file)).await {
                Ok(Some(now)) if now == change.after => {
                    let mut output = Output::text(format!("Wrote {}.", change.path));
                    output.seen = Vec::from_iter(self.session.version_of(change.path.as_ref()));
                    return Err(Stopped::With(output));
                }
                Ok(now) if now == change.before => return Ok(()),
                _ => {}
            }
        }
        let call = self.describe(pending.call, arguments);
        let mut result = UNKNOWN_OUTCOME.to_owned();
        if self.run.team.on_unknown == OnUnknown::Ask {
            let describe = |gate: &mut Gate| {
                gate.task = Some(self.ask.task.to_owned());
                gate.prompt = format!(
                    "The run was stopped during {call}\nIts outcome is unknown. \
                     Approve to run it again, or reject to tell the agent so."
                );
            };
            let gate = pending.key.unknown_outcome(intents.count);
            let gates = &self.run.gates;
            let decision = gates.pass_with(&gate, GateKind::UnknownOutcome, describe)?;
            if decision.is_approval() {
                self.pass_on_note(&gate, pending.call, decision.message);
                return Ok(());
            }
            if let Some(message) = decision.message {
                result.push_str(&format!(" A person adds: {message}"));
            }
        }
        let turn = self.read(|transcript| transcript.turns);
        let call = brief(&call, 300);
        let risk = format!("unknown outcome: the run was stopped in turn {turn} during {call}");
        self.run.risks.record(&risk);
        Err(Stopped::refusal(result))
    }
}
