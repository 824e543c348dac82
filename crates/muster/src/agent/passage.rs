//! A stored conversation as people read it.

use crate::Passage;
use muster_journal::{Journal, JournalError};

use super::Entry;
use crate::graph::Checked;
use crate::run::decode;

pub(crate) async fn passages(
    journal: &dyn Journal,
    run: &str,
    key: &str,
) -> Result<Vec<Passage>, JournalError> {
    let (mut passages, mut first_call) = (Vec::new(), 0);
    for entry in journal.log(run, &format!("talk/{key}")).await? {
        match decode(&entry.body)? {
            Entry::Opening { prompt: text, .. }
            | Entry::Said { text, .. }
            | Entry::Compacted { prompt: text, .. } => {
                passages.push(Passage::Prompt { text });
            }
            Entry::Reply { reply, .. } => {
                passages.extend(
                    (!reply.text.trim().is_empty()).then_some(Passage::Reply { text: reply.text }),
                );
                first_call = passages.len();
                let calls = reply.calls.into_iter();
                passages.extend(calls.map(|call| Passage::Call {
                    tool: call.name,
                    arguments: call.arguments,
                    result: None,
                    is_error: false,
                }));
            }
            Entry::Result {
                call,
                text,
                is_error: failed,
                ..
            } => {
                if let Some(Passage::Call {
                    result, is_error, ..
                }) = passages.get_mut(first_call + call)
                {
                    (*result, *is_error) = (Some(text), failed);
                }
            }
            Entry::Ended(outcome) => {
                passages.extend(outcome.failure.map(|failure| Passage::Failure {
                    text: failure.message,
                }))
            }
            _ => {}
        }
    }
    for entry in journal
        .logs_under(run, &format!("once/{key}/check/"))
        .await?
    {
        let Checked {
            command,
            passed,
            output,
        } = decode(&entry.body)?;
        passages.push(Passage::Check {
            command,
            passed,
            output,
        });
    }
    Ok(passages)
}
