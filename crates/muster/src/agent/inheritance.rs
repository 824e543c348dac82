//! What a follow-up's agents know of the runs before it.

use muster_model::{Message, Reply, ToolResult};

use super::transcript::Transcript;
use crate::store::records::{ConversationRecord, EarlierRun, InheritedMessage, InheritedResult};
use crate::types::Prompt;
use crate::types::text::brief;

/// Each is a section, which is cut to fit the window. Older runs share one.
const RUNS_IN_FULL: usize = 4;

/// The record with which a new conversation goes on from these, as far as compaction had kept them.
pub(crate) fn inherit(records: Vec<ConversationRecord>) -> ConversationRecord {
    let mut transcript = Transcript::default();
    for record in records {
        transcript.apply(record);
    }
    if !transcript.open.calls.is_empty() {
        transcript.messages.pop();
    }
    let inherited = transcript.messages.into_iter().filter_map(|message| {
        Some(match message {
            Message::User(text) => InheritedMessage::User(text),
            // Without its reasoning, whose signature is bound to the earlier system prompt.
            Message::Assistant(earlier) => {
                let mut reply = Reply::text(earlier.text);
                reply.calls = earlier.calls;
                InheritedMessage::Assistant(reply)
            }
            Message::Results(results) => {
                InheritedMessage::Results(results.into_iter().map(Into::into).collect())
            }
            _ => return None,
        })
    });
    ConversationRecord::Inherited(inherited.collect())
}

impl From<ToolResult> for InheritedResult {
    fn from(result: ToolResult) -> Self {
        Self {
            call_id: result.call_id,
            text: result.text,
            is_error: result.is_error,
            images: result.images,
        }
    }
}

impl From<InheritedMessage> for Message {
    fn from(message: InheritedMessage) -> Self {
        let result_of = |stored: InheritedResult| {
            let mut result = ToolResult::new(stored.call_id, stored.text, stored.is_error);
            result.images = stored.images;
            result
        };
        match message {
            InheritedMessage::User(text) => Self::User(text),
            InheritedMessage::Assistant(reply) => Self::Assistant(reply),
            InheritedMessage::Results(results) => {
                Self::Results(results.into_iter().map(result_of).collect())
            }
        }
    }
}

/// For a conversation that has the last run's own messages, which do not say how that ended.
pub(super) fn with_last_failure(prompt: Prompt, history: &[EarlierRun]) -> Prompt {
    let failure = history.last().and_then(|last| last.failure.as_deref());
    prompt.section(
        "Your work so far was not accepted",
        failure.unwrap_or_default(),
    )
}

pub(super) fn with_history(mut prompt: Prompt, history: &[EarlierRun]) -> Prompt {
    let (older, newer) = history.split_at(history.len().saturating_sub(RUNS_IN_FULL));
    for (age, run) in newer.iter().rev().enumerate() {
        let title = match age {
            0 => "Background: the run that this one follows up, which is over",
            _ => "Background: the run before that",
        };
        prompt = prompt
            .section(title, account_of(run))
            .section("What its tasks reported", &run.results);
    }
    let line = |run: &EarlierRun| {
        let ending = run.failure.as_ref().unwrap_or(&run.answer);
        format!("- {} → {}\n", brief(&run.goal, 300), brief(ending, 200))
    };
    prompt.section(
        "Background: still earlier runs, oldest first",
        older.iter().map(line).collect::<String>(),
    )
}

fn account_of(run: &EarlierRun) -> String {
    let parts = [
        ("Its goal", run.goal.as_str()),
        ("The person added", &run.guidance),
        (
            "It was not done",
            run.failure.as_deref().unwrap_or_default(),
        ),
        ("Files that it changed", &run.changed_files),
        ("Its answer", &run.answer),
    ];
    let given = parts.iter().filter(|(_, text)| !text.is_empty());
    given
        .map(|(label, text)| format!("{label}: {text}\n"))
        .collect()
}
