//! A stored conversation as people read it.

use muster_journal::JournalError;

use super::records::ConversationRecord;
use super::{Log, Logs, RunStore, StepKey};
use crate::types::{Check, Passage};

pub(crate) async fn read_passages(
    store: &RunStore,
    key: &StepKey,
) -> Result<Vec<Passage>, JournalError> {
    let mut passages = Vec::new();
    // Where the calls of the last reply start among the passages.
    let mut first_call = 0;
    for record in store.read(&Log::conversation(key)).await? {
        match record {
            ConversationRecord::Opening { prompt: text, .. }
            | ConversationRecord::Told { text, .. }
            | ConversationRecord::Compacted { prompt: text, .. } => {
                passages.push(Passage::Prompt { text })
            }
            ConversationRecord::Guided { text, .. } => passages.push(Passage::Guidance { text }),
            ConversationRecord::CallFailed { model, error } => {
                passages.push(Passage::FailedCall { model, error });
            }
            ConversationRecord::Reply { reply, .. } => {
                if !reply.text.trim().is_empty() {
                    passages.push(Passage::Reply { text: reply.text });
                }
                first_call = passages.len();
                passages.extend(reply.calls.into_iter().map(|call| Passage::Call {
                    tool: call.name,
                    arguments: call.arguments,
                    result: None,
                    is_error: false,
                }));
            }
            ConversationRecord::Result {
                call,
                text,
                is_error: failed,
                ..
            } => {
                if let Some(Passage::Call {
                    result, is_error, ..
                }) = passages.get_mut(first_call + call)
                {
                    *result = Some(text);
                    *is_error = failed;
                }
            }
            ConversationRecord::Ended(outcome) => {
                if let Some(failure) = outcome.failure {
                    passages.push(Passage::Failure {
                        text: failure.message,
                    });
                }
            }
            _ => {}
        }
    }
    for stored in store.read_all(&Logs::checks(key)).await? {
        let Check {
            command,
            passed,
            output,
        } = stored.record;
        passages.push(Passage::Check {
            command,
            passed,
            output,
        });
    }
    Ok(passages)
}
