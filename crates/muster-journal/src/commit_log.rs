//! The debug event for a commit, which gives its size and time but none of its content.

use std::time::Instant;

use crate::Write;

pub(crate) fn log_commit(run: &str, writes: &[Write], started: Instant, stored: bool) {
    tracing::debug!(
        run,
        writes = writes.len(),
        bytes = writes.iter().map(body_bytes).sum::<usize>(),
        stored,
        duration = ?started.elapsed(),
        "commit"
    );
}

fn body_bytes(write: &Write) -> usize {
    let entries: usize = write.entries.iter().map(|entry| entry.body.len()).sum();
    let events: usize = write.events.iter().map(|event| event.body.len()).sum();
    entries + events
}
