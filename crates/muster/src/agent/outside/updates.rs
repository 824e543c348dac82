//! What an agent reports during a turn, turned into records and events. Kinds that muster does not know are skipped.

use muster_tools::{excerpt, output_excerpt};
use serde_json::Value;

use super::tool_call::ReportedCall;
use super::turn::{Exchange, Stopped};
use crate::agent::calls::tool_call;
use crate::store::WriteBatch;
use crate::store::records::{ConversationRecord, OutsideRecord};
use crate::types::AgentState;

const TEXT_BYTES: usize = 4 << 20;
const STORED_BYTES: usize = 30_000;
const MOST_OPEN_CALLS: usize = 256;

impl Exchange<'_, '_> {
    pub(super) async fn take_update(&mut self, update: &Value) -> Result<(), Stopped> {
        match update["sessionUpdate"].as_str().unwrap_or_default() {
            "agent_message_chunk" => {
                self.add_text(update["content"]["text"].as_str().unwrap_or_default())
            }
            "tool_call" => self.take_tool_update(update).await,
            // A call that muster refused has ended already.
            "tool_call_update" if self.is_open(update) => self.take_tool_update(update).await,
            _ => Ok(()),
        }
    }

    fn is_open(&self, update: &Value) -> bool {
        let id = update["toolCallId"].as_str().unwrap_or_default();
        self.open_call(id).is_some()
    }

    fn open_call(&self, id: &str) -> Option<&ReportedCall> {
        self.agent.turn.as_ref()?.tools.get(id)
    }

    fn add_text(&mut self, text: &str) -> Result<(), Stopped> {
        if let Some(turn) = &mut self.agent.turn {
            turn.text.push_str(text);
            if turn.text.len() > TEXT_BYTES {
                return Err(Stopped::Failed("wrote over 4 MiB in one reply".to_owned()));
            }
            self.conversation.show_text(text);
        }
        Ok(())
    }

    async fn take_tool_update(&mut self, update: &Value) -> Result<(), Stopped> {
        let Some(id) = self.note_tool_call(update) else {
            return Err(Stopped::Failed(format!(
                "has over {MOST_OPEN_CALLS} tool calls open"
            )));
        };
        let ending = |call: &ReportedCall| Some((call.has_failed()?, call.result()));
        let Some((has_failed, result)) = self.open_call(&id).and_then(ending) else {
            return Ok(());
        };
        let conversation = self.conversation;
        let mut files = conversation.checkpoint().await?;
        self.end_tool_call(&id, result, has_failed, conversation.writes_of(&mut files));
        drop(files);
        // muster sees no model call of such an agent, but one follows each tool call.
        if self.acp.own_login {
            self.conversation.note_outside(OutsideRecord::Called);
            self.before_a_model_call().await?;
        }
        Ok(())
    }

    /// What it said before a tool call began or ended is no part of its answer.
    fn store_text(&mut self) {
        let conversation = self.conversation;
        let turn = self.agent.turn.as_mut();
        let text = turn.map(|turn| std::mem::take(&mut turn.text));
        if let Some(text) = text.filter(|text| !text.trim().is_empty()) {
            let text = conversation.run.secrets.redact(text);
            conversation.note_risks_in(&text);
            conversation.note_outside(OutsideRecord::Text(text));
        }
    }

    /// Gives the call's id, unless no turn has room for it.
    pub(super) fn note_tool_call(&mut self, update: &Value) -> Option<String> {
        let conversation = self.conversation;
        let root = conversation.ask.workdir.root();
        if !self.is_open(update) {
            self.store_text();
        }
        let turn = self.agent.turn.as_mut();
        let open = &mut turn
            .filter(|turn| turn.tools.len() <= MOST_OPEN_CALLS)?
            .tools;
        let id = update["toolCallId"].as_str().unwrap_or_default().to_owned();
        let call = open.entry(id.clone()).or_insert_with(ReportedCall::new);
        call.update(update, root);
        let mut arguments = call.arguments(root);
        for value in arguments.values_mut() {
            if let Value::String(text) = value {
                *text = excerpt(text, STORED_BYTES).into_owned();
            }
        }
        let tool = call.tool().unwrap_or("tool").to_owned();
        let secrets = &conversation.run.secrets;
        let arguments = secrets.redact(Value::Object(arguments).to_string());
        let as_stored = tool_call(id.clone(), tool.clone(), arguments.clone());
        if !conversation.progress(|progress| progress.open_tools.contains(&as_stored)) {
            conversation.note_outside(OutsideRecord::Tool {
                id: id.clone(),
                tool,
                arguments,
            });
            // The state's event names the call, which only now may be known.
            conversation.move_to(AgentState::Thinking);
            self.show_state();
        }
        Some(id)
    }

    pub(super) fn end_tool_call(
        &mut self,
        id: &str,
        result: String,
        is_error: bool,
        files: WriteBatch,
    ) {
        self.store_text();
        let conversation = self.conversation;
        let stored = conversation.progress(|progress| {
            let mut open = progress.open_tools.iter();
            open.find(|call| call.id == id).cloned()
        });
        let turn = self.agent.turn.as_mut();
        let ended = turn.and_then(|turn| Some((turn.tools.remove(id)?, stored?, turn)));
        let Some((reported, stored, turn)) = ended else {
            return conversation.run.recorder.record(files);
        };
        turn.has_used_a_tool = true;
        let event = conversation.call_ended(&stored, is_error, reported.started);
        let text = conversation.run.secrets.redact(result);
        let text = output_excerpt(&text, STORED_BYTES).into_owned();
        let record = OutsideRecord::ToolEnded {
            id: id.to_owned(),
            text,
            is_error,
        };
        conversation.record(ConversationRecord::Outside(record), files.event(event));
        self.show_state();
    }
}
