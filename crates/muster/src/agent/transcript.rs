//! A conversation as the journal holds it, and the state that its entries add up to.
//!
//! A live conversation changes only by applying the entry that it has just recorded, so a resumed one is the same.

use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

use muster_model::{Message, Reply, Stop, ToolCall, ToolResult};
use muster_tools::{FileChange, FileVersion};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::AgentState;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Entry {
    Opening {
        agent: String,
        prompt: String,
    },
    Said {
        text: String,
        why: Why,
    },
    Reply {
        model: String,
        reply: Reply,
        estimated: bool,
    },
    /// Stored before a call with side effects starts. `call` is its place in the last reply.
    Intent {
        call: usize,
        change: Option<FileChange>,
    },
    Result {
        call: usize,
        text: String,
        is_error: bool,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        seen: Vec<FileVersion>,
    },
    /// A fresh start from `prompt`, followed by the last `kept` messages.
    Compacted {
        prompt: String,
        kept: usize,
        window: u64,
    },
    /// The server refused the output cap, so its window is smaller than was assumed.
    Narrowed {
        window: u64,
    },
    Moved(AgentState),
    /// A worker took the conversation over.
    TakenUp,
    Ended(Outcome),
}

/// Why the engine spoke.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Why {
    GoOn,
    Repair,
    Warning,
    Mail,
}

/// How a conversation ended.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Outcome {
    /// The last answer, good or not.
    pub text: String,
    /// The first answer, where that was sent back for its form.
    pub draft: Option<String>,
    pub structured: Option<Value>,
    pub failure: Option<Failure>,
    /// Whether it ran a tool with side effects.
    pub acted: bool,
    /// The paths that it gave to the file tools to change.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub written: BTreeSet<String>,
    pub epoch: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub message: String,
    /// The provider turned the request down, so better instructions would not help.
    pub by_provider: bool,
}

/// The calls of the last reply, until all have results.
#[derive(Default)]
pub(super) struct OpenTurn {
    pub calls: Vec<ToolCall>,
    pub results: Vec<Option<ToolResult>>,
    /// For each call, how many intents it has, and the last one's change.
    pub intents: HashMap<usize, (u32, Option<FileChange>)>,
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
    pub entries: u32,
    pub messages: Vec<Message>,
    pub open: OpenTurn,
    pub state: AgentState,
    pub turns: u32,
    pub repairs: u32,
    pub draft: Option<String>,
    /// The text of the replies that the output cap cut, on the way to the present answer.
    pub cut_text: String,
    pub empty_replies: u32,
    /// How many turns running had the same calls and results.
    pub repeats: u32,
    last_turn: u64,
    pub counted: Option<Counted>,
    /// Set once an overflow has shown the assumed window to be too large.
    pub window: Option<u64>,
    pub acted: bool,
    pub written: BTreeSet<String>,
    pub outcome: Option<Outcome>,
}

impl Transcript {
    pub fn apply(&mut self, entry: Entry) {
        self.entries += 1;
        match entry {
            Entry::Opening { prompt, .. } => self.messages.push(Message::User(prompt)),
            Entry::Said { text, why } => self.said(text, why),
            Entry::Reply {
                model,
                reply,
                estimated,
            } => self.replied(model, reply, estimated),
            Entry::Intent { call, change } => {
                self.written
                    .extend(change.as_ref().map(|change| change.path.clone()));
                let intent = self.open.intents.entry(call).or_default();
                *intent = (intent.0 + 1, change);
                self.acted = true;
            }
            Entry::Result {
                call,
                text,
                is_error,
                ..
            } => self.answered(call, text, is_error),
            Entry::Compacted {
                prompt,
                kept,
                window,
            } => {
                self.messages.splice(
                    ..self.messages.len().saturating_sub(kept),
                    [Message::User(prompt)],
                );
                (self.counted, self.window) = (None, Some(window));
            }
            Entry::Narrowed { window } => self.window = Some(window),
            Entry::TakenUp => {}
            Entry::Moved(state) => self.state = state,
            Entry::Ended(outcome) => self.outcome = Some(outcome),
        }
    }

    /// The last reply's text, after that of the cut replies that it continues.
    pub fn answer(&self) -> String {
        let last = self
            .messages
            .iter()
            .rev()
            .find_map(|message| match message {
                Message::Assistant(reply) => Some(reply),
                _ => None,
            });
        let rest = last
            .filter(|reply| reply.stop != Stop::Cut)
            .map_or("", |reply| &reply.text);
        format!("{}{rest}", self.cut_text)
    }

    fn said(&mut self, text: String, why: Why) {
        if why == Why::Repair {
            self.repairs += 1;
            self.draft = self.draft.take().or_else(|| Some(self.answer()));
            self.cut_text.clear();
        }
        self.messages.push(Message::User(text));
    }

    fn replied(&mut self, model: String, reply: Reply, estimated: bool) {
        self.turns += 1;
        let is_empty = reply.calls.is_empty() && reply.text.trim().is_empty();
        self.empty_replies = if is_empty { self.empty_replies + 1 } else { 0 };
        match reply.stop {
            Stop::Cut => self.cut_text.push_str(&reply.text),
            _ if !reply.calls.is_empty() => self.cut_text.clear(),
            _ => {}
        }
        let (input, total, messages) = (
            reply.usage.input,
            reply.usage.total(),
            self.messages.len() + 1,
        );
        self.counted = (!estimated).then_some(Counted {
            model,
            input,
            total,
            messages,
        });
        self.open = OpenTurn {
            calls: reply.calls.clone(),
            results: vec![None; reply.calls.len()],
            intents: HashMap::new(),
        };
        self.messages.push(Message::Assistant(reply));
    }

    fn answered(&mut self, place: usize, text: String, is_error: bool) {
        let Some((slot, call)) = self
            .open
            .results
            .get_mut(place)
            .zip(self.open.calls.get(place))
        else {
            return;
        };
        *slot = Some(ToolResult::new(&call.id, text, is_error));
        if self.open.results.iter().any(Option::is_none) {
            return;
        }
        let OpenTurn { calls, results, .. } = std::mem::take(&mut self.open);
        let results: Vec<ToolResult> = results.into_iter().flatten().collect();
        let mut hasher = DefaultHasher::new();
        calls.iter().zip(&results).for_each(|(call, result)| {
            (&call.name, &call.arguments, &result.text).hash(&mut hasher)
        });
        let turn = hasher.finish();
        self.repeats = if turn == self.last_turn {
            self.repeats + 1
        } else {
            1
        };
        self.last_turn = turn;
        self.messages.push(Message::Results(results));
    }
}
