//! Keeping two workers out of one conversation. A position of a log is written once, so a worker
//! that was given up for dead finds its next position taken.

use std::collections::HashSet;

use muster_journal::{Durability, JournalError, Write};
use tokio::sync::watch;

use crate::agent::{AgentLoop, Ask, Converse};
use crate::store::records::{ConversationRecord, Outcome};
use crate::store::{Committer, Log, RunStore, StepKey, WriteBatch};
use crate::types::Halt;

/// Commits for all of a worker's conversations in a run. Losing one must not stop the rest.
pub(super) struct FencedCommitter {
    store: RunStore,
    /// The logs that another worker has taken over.
    lost: watch::Sender<HashSet<String>>,
}

impl FencedCommitter {
    pub fn new(store: RunStore) -> Self {
        Self {
            store,
            lost: watch::Sender::default(),
        }
    }

    /// For an assignment that has come back to this worker.
    pub fn forget_losses(&self, step: &StepKey) {
        self.lost
            .send_modify(|logs| logs.retain(|log| !step.owns(log)));
    }

    /// Returns once another worker has taken over any log of this step.
    pub async fn loss_of(&self, step: &StepKey) {
        // The sender is part of `self`, so the channel cannot close.
        let _ = self
            .lost
            .subscribe()
            .wait_for(|logs| logs.iter().any(|log| step.owns(log)))
            .await;
    }

    fn is_lost(&self, write: &Write) -> bool {
        let lost = self.lost.borrow();
        write.entries.iter().any(|entry| lost.contains(&entry.key))
    }
}

#[async_trait::async_trait]
impl Committer for FencedCommitter {
    /// A loss is known before this returns, and so before anything that waits for the commit goes on.
    async fn commit(&self, writes: Vec<Write>, _: Durability) -> Result<Option<u64>, JournalError> {
        if !writes.iter().any(|write| self.is_lost(write)) {
            match self.store.commit(writes.clone(), Durability::Disk).await {
                Err(JournalError::Conflict) => {}
                committed => return committed,
            }
        }
        for write in writes {
            if self.is_lost(&write) {
                continue;
            }
            let logs: Vec<String> = write
                .entries
                .iter()
                .map(|entry| entry.key.clone())
                .collect();
            match self.store.commit(vec![write], Durability::Disk).await {
                Ok(_) => {}
                Err(JournalError::Conflict) => self.lost.send_modify(|lost| lost.extend(logs)),
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }
}

/// The built-in loop, after shutting out any worker that had the conversation before.
pub(super) struct FencedLoop(pub AgentLoop);

#[async_trait::async_trait]
impl Converse for FencedLoop {
    async fn converse(&self, ask: Ask<'_>) -> Result<Outcome, Halt> {
        let store = self.0.run.recorder.store();
        let log = Log::conversation(&ask.key);
        loop {
            let mut records = store.read(&log).await?;
            let next = records.len() as u32;
            if let Some(ConversationRecord::Ended(outcome)) = records.pop() {
                return Ok(outcome);
            }
            let writes = WriteBatch::default().record(&log, next, &ConversationRecord::TakenOver);
            match &ask.workdir.checkpoints {
                // Filling the worktree takes time, in which this worker may have been given up.
                Some(files) => files.commit_as_holder(&self.0.run.recorder, writes).await?,
                None if store.try_commit(writes, Durability::Process).await? => {}
                None => continue,
            }
            return self.0.converse_among(ask, self).await;
        }
    }
}
