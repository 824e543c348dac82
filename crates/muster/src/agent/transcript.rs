//! The state that a conversation's records add up to.
//!
//! A live conversation changes only by applying the record that it has just stored, so a resumed one
//! is the same.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

use muster_model::{Image, Message, Reply, Stop, ToolCall, ToolResult};
use muster_tools::FileChange;

use super::outside_progress::Progress;
use super::reasoning;
use crate::store::records::{ConversationRecord, Extras, Outcome, OutsideRecord, Why};
use crate::team::AddedTask;
use crate::types::AgentState;

/// The times that one call was about to start.
#[derive(Clone, Default)]
pub(super) struct Intents {
    pub count: u32,
    pub last_change: Option<FileChange>,
}

/// The calls of the last reply, until all have results.
#[derive(Default)]
pub(super) struct OpenTurn {
    pub calls: Vec<ToolCall>,
    pub results: Vec<Option<ToolResult>>,
    /// By the call's index.
    pub intents: HashMap<usize, Intents>,
}

impl OpenTurn {
    /// Each call that has no result, with its index.
    pub fn unanswered(&self) -> Vec<(usize, ToolCall)> {
        let calls = self.calls.iter().enumerate();
        let unanswered = calls.filter(|(index, _)| self.results[*index].is_none());
        unanswered
            .map(|(index, call)| (index, call.clone()))
            .collect()
    }
}

/// What the provider last counted.
#[derive(Clone)]
pub(super) struct Counted {
    pub model: String,
    pub input: u64,
    pub total: u64,
    /// The messages that `total` covers.
    pub messages: usize,
}

#[derive(Default)]
pub(super) struct Transcript {
    pub records: u32,
    pub messages: Vec<Message>,
    /// Whether it has had its prompt. Messages from an earlier run may come before that.
    pub is_opened: bool,
    pub open: OpenTurn,
    pub state: AgentState,
    pub turns: u32,
    pub repairs: u32,
    pub draft: Option<String>,
    /// The text of the replies that the output cap cut, on the way to the present answer.
    pub cut_text: String,
    /// How much of that came after the end of some thinking, and so is none.
    cut_answer_bytes: usize,
    pub empty_replies: u32,
    /// How often it has written a call as text since its last real one.
    pub calls_in_text: u32,
    /// How many turns in a row had the same calls and results.
    pub repeats: u32,
    last_turn: u64,
    pub counted: Option<Counted>,
    /// Set once an overflow has shown the assumed window to be too large.
    pub window: Option<u64>,
    /// Whether its commands had left processes running, when its last call ended.
    pub has_background: bool,
    pub must_hear_of_lost_background: bool,
    pub must_hear_of_relocation: bool,
    /// Each message that brought a person's words. Each earns a turn.
    pub guidance: Vec<String>,
    pub guidance_ids: HashSet<String>,
    pub extras: Extras,
    /// The nested project notes that it has been shown since its last compaction.
    pub notes: Vec<PathBuf>,
    pub added: Vec<AddedTask>,
    pub acted: bool,
    pub written: BTreeSet<String>,
    pub outside: Option<Box<Progress>>,
    pub outcome: Option<Outcome>,
}

impl Transcript {
    pub fn apply(&mut self, record: ConversationRecord) {
        self.records += 1;
        match record {
            ConversationRecord::Inherited(messages) => {
                self.messages.extend(messages.into_iter().map(Into::into));
            }
            ConversationRecord::Opening { prompt, extras, .. } => {
                self.is_opened = true;
                self.extras = extras;
                self.messages.push(Message::User(prompt));
            }
            ConversationRecord::Told { text, why } => self.told(text, why),
            ConversationRecord::CallFailed { .. } | ConversationRecord::TakenOver => {}
            ConversationRecord::Outside(record) => {
                self.turns += u32::from(matches!(record, OutsideRecord::Called));
                self.acted |= matches!(record, OutsideRecord::Tool { .. });
                self.outside.get_or_insert_default().apply(record);
            }
            ConversationRecord::Guided { text, ids } => self.guided(text, ids),
            ConversationRecord::Reply {
                model,
                reply,
                estimated,
                ends_thinking,
            } => self.replied(model, reply, estimated, ends_thinking),
            ConversationRecord::Intent { call, change } => {
                self.written
                    .extend(change.as_ref().map(|change| change.path.clone()));
                let intents = self.open.intents.entry(call).or_default();
                intents.count += 1;
                intents.last_change = change;
                self.acted = true;
            }
            ConversationRecord::Result {
                call,
                text,
                is_error,
                background,
                notes,
                added,
                images,
                ..
            } => {
                self.notes.extend(notes);
                self.added.extend(added);
                self.has_background = background;
                self.answered(call, text, is_error, images);
            }
            ConversationRecord::BackgroundLost => {
                self.has_background = false;
                self.must_hear_of_lost_background = true;
            }
            ConversationRecord::Relocated => {
                self.has_background = false;
                self.must_hear_of_relocation = true;
            }
            ConversationRecord::Compacted {
                prompt,
                kept,
                window,
            } => {
                let older = ..self.messages.len().saturating_sub(kept);
                self.messages.splice(older, [Message::User(prompt)]);
                self.counted = None;
                self.notes.clear();
                self.window = Some(window);
            }
            ConversationRecord::Narrowed { window } => self.window = Some(window),
            ConversationRecord::ReasoningDropped => reasoning::drop_from(&mut self.messages),
            ConversationRecord::Moved(state) => self.state = state,
            ConversationRecord::Ended(outcome) => self.outcome = Some(outcome),
        }
    }

    /// The last reply's text, after that of the cut replies that it continues.
    pub fn answer(&self) -> String {
        let mut messages = self.messages.iter().rev();
        let last = messages.find_map(|message| match message {
            Message::Assistant(reply) => Some(reply),
            _ => None,
        });
        let rest = last
            .filter(|reply| self.turns > 0 && reply.stop != Stop::Cut)
            .map_or("", |reply| &reply.text);
        format!("{}{rest}", self.cut_text)
    }

    /// The tool calls that it is making, or waits to make.
    pub fn current_calls(&self) -> &[ToolCall] {
        self.outside
            .as_ref()
            .map_or(&self.open.calls, |outside| &outside.open_tools)
    }

    /// Whether it has ever made a real tool call.
    pub fn has_called_a_tool(&self) -> bool {
        self.repeats > 0
    }

    fn told(&mut self, text: String, why: Why) {
        if why == Why::Repair {
            self.repairs += 1;
            self.draft = self.draft.take().or_else(|| Some(self.answer()));
            self.forget_cut_text();
        }
        if why == Why::CallInText {
            self.calls_in_text += 1;
            self.forget_cut_text();
        }
        if why == Why::BackgroundLost {
            self.must_hear_of_lost_background = false;
        }
        if why == Why::Relocated {
            self.must_hear_of_relocation = false;
        }
        self.messages.push(Message::User(text));
    }

    fn guided(&mut self, text: String, ids: Vec<String>) {
        if matches!(self.messages.last(), Some(Message::Assistant(_))) {
            self.draft = None;
            self.forget_cut_text();
        }
        self.guidance_ids.extend(ids);
        self.guidance.push(text.clone());
        self.messages.push(Message::User(text));
    }

    fn forget_cut_text(&mut self) {
        self.cut_text.clear();
        self.cut_answer_bytes = 0;
    }

    fn replied(&mut self, model: String, reply: Reply, estimated: bool, ends_thinking: bool) {
        self.turns += 1;
        let is_empty = reply.calls.is_empty() && reply.text.trim().is_empty();
        self.empty_replies = if is_empty { self.empty_replies + 1 } else { 0 };
        if ends_thinking {
            self.cut_text.truncate(self.cut_answer_bytes);
        }
        match reply.stop {
            Stop::Cut => self.cut_text.push_str(&reply.text),
            _ if !reply.calls.is_empty() => {
                self.forget_cut_text();
                self.calls_in_text = 0;
            }
            _ => {}
        }
        if ends_thinking {
            self.cut_answer_bytes = self.cut_text.len();
        }
        let counted = Counted {
            model,
            input: reply.usage.input,
            total: reply.usage.total(),
            messages: self.messages.len() + 1,
        };
        self.counted = (!estimated).then_some(counted);
        self.open = OpenTurn {
            calls: reply.calls.clone(),
            results: vec![None; reply.calls.len()],
            intents: HashMap::new(),
        };
        self.messages.push(Message::Assistant(reply));
    }

    fn answered(&mut self, index: usize, text: String, is_error: bool, images: Vec<Image>) {
        let slot = self.open.results.get_mut(index);
        let Some((slot, call)) = slot.zip(self.open.calls.get(index)) else {
            return;
        };
        let mut result = ToolResult::new(&call.id, text, is_error);
        result.images = images;
        *slot = Some(result);
        if self.open.results.iter().any(Option::is_none) {
            return;
        }
        let OpenTurn { calls, results, .. } = std::mem::take(&mut self.open);
        let results: Vec<ToolResult> = results.into_iter().flatten().collect();
        let mut hasher = DefaultHasher::new();
        for (call, result) in calls.iter().zip(&results) {
            (&call.name, &call.arguments, &result.text).hash(&mut hasher);
        }
        let turn = hasher.finish();
        if turn != self.last_turn {
            self.repeats = 0;
        }
        self.repeats += 1;
        self.last_turn = turn;
        self.messages.push(Message::Results(results));
    }
}

/// The bytes of the messages from `start` on.
pub(super) fn size_of(messages: &[Message], start: usize) -> u64 {
    messages.iter().skip(start).map(Message::size).sum()
}

pub(super) fn is_a_reply(message: &Message) -> bool {
    matches!(message, Message::Assistant(_))
}
