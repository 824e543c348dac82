//! Landing work. Those that wait together are checked together, and a batch that fails is split.

use muster_tools::lock;

use super::MergeQueue;
use crate::store::StepKey;
use crate::store::records::{KeptTask, LandedTask, QueueRecord, Refusal};
use crate::types::Halt;

pub(super) struct Candidate {
    /// Of the conversation that made it.
    pub key: StepKey,
    pub task: String,
    /// The tip that it was made on.
    pub start: String,
    /// `None` where it changed nothing.
    pub commit: Option<String>,
    pub checks: Vec<String>,
}

/// Candidates as they would land, one on top of the other.
struct Stack {
    head: String,
    /// Each with its commit there.
    candidates: Vec<(Candidate, Option<String>)>,
    /// They conflict with one that has not landed yet, and may never.
    deferred: Vec<Candidate>,
}

impl MergeQueue {
    pub(super) async fn land(&self, candidate: Candidate) -> Result<Result<(), Refusal>, Halt> {
        let key = candidate.key.clone();
        let verdict = || lock(&self.state).verdicts.get(&key).cloned();
        if verdict().is_none() {
            lock(&self.waiting).push(candidate);
            // Whoever has the turn lands all that wait, so this one may be settled when its own comes.
            let _turn = self.turn.lock().await;
            if verdict().is_none() {
                let batch = std::mem::take(&mut *lock(&self.waiting));
                self.land_batch(batch).await?;
            }
        }
        verdict().ok_or_else(|| Halt::failed("the merge queue stopped before this task's turn"))
    }

    /// Starts the branch with the commits that a rerun keeps, which are stacked on the base already.
    pub async fn take_over(&self, kept: &[KeptTask]) -> Result<(), Halt> {
        if kept.is_empty() || !lock(&self.state).landed.is_empty() {
            return Ok(());
        }
        let landed = |kept: &KeptTask| LandedTask {
            key: StepKey::main_graph().attempt(&kept.id, 0),
            task: kept.id.clone(),
            commit: kept.commit.clone().filter(|_| kept.is_on_the_branch),
        };
        let tasks: Vec<LandedTask> = kept.iter().map(landed).collect();
        let last_commit = tasks.iter().rev().find_map(|task| task.commit.clone());
        let tip = last_commit.unwrap_or_else(|| self.tip());
        self.store(QueueRecord::Landed { tip, tasks }).await;
        self.move_branch().await
    }

    async fn land_batch(&self, batch: Vec<Candidate>) -> Result<(), Halt> {
        let mut batches = vec![batch];
        while let Some(batch) = batches.pop() {
            let tip = self.tip();
            let Stack {
                head,
                candidates,
                deferred,
            } = self.stack(&tip, batch).await?;
            if !deferred.is_empty() {
                batches.push(deferred);
            }
            if candidates.is_empty() {
                continue;
            }
            let checks: Vec<String> = candidates
                .iter()
                .flat_map(|(candidate, _)| candidate.checks.clone())
                .collect();
            let Some(failure) = self.failure_of(&head, &tip, &checks).await? else {
                self.accept(head, candidates).await?;
                continue;
            };
            let mut failed: Vec<Candidate> = candidates
                .into_iter()
                .map(|(candidate, _)| candidate)
                .collect();
            if let [culprit] = failed.as_slice() {
                let refusal = self.blame(culprit, &tip, failure).await?;
                self.refuse(culprit, refusal).await;
            } else {
                batches.push(failed.split_off(failed.len() / 2));
                batches.push(failed);
            }
        }
        Ok(())
    }

    async fn stack(&self, tip: &str, batch: Vec<Candidate>) -> Result<Stack, Halt> {
        let repository = &self.pool().await?.repository;
        let mut stack = Stack {
            head: tip.to_owned(),
            candidates: Vec::new(),
            deferred: Vec::new(),
        };
        for candidate in batch {
            let mut commit = candidate.commit.clone();
            if let Some(work) = candidate
                .commit
                .as_ref()
                .filter(|_| candidate.start != stack.head)
            {
                let merged = repository.merge(&stack.head, work).await?;
                if merged.conflicts.is_some() {
                    if stack.head == tip {
                        self.refuse(&candidate, Refusal::Conflict).await;
                    } else {
                        stack.deferred.push(candidate);
                    }
                    continue;
                }
                let message = repository.git.message_of(work).await?;
                commit = repository
                    .commit(&merged.tree, &stack.head, &message)
                    .await?;
            }
            if let Some(commit) = &commit {
                stack.head.clone_from(commit);
            }
            stack.candidates.push((candidate, commit));
        }
        Ok(stack)
    }

    async fn accept(
        &self,
        tip: String,
        candidates: Vec<(Candidate, Option<String>)>,
    ) -> Result<(), Halt> {
        let landed = |(Candidate { key, task, .. }, commit)| LandedTask { key, task, commit };
        let tasks = candidates.into_iter().map(landed).collect();
        self.store(QueueRecord::Landed { tip, tasks }).await;
        self.move_branch().await
    }

    async fn refuse(&self, candidate: &Candidate, refusal: Refusal) {
        self.store(QueueRecord::Refused {
            key: candidate.key.clone(),
            refusal,
        })
        .await;
    }

    /// Whether the work is at fault, or only its meeting with what has landed since it began.
    async fn blame(
        &self,
        candidate: &Candidate,
        tip: &str,
        failure: String,
    ) -> Result<Refusal, Halt> {
        let Some(work) = candidate.commit.as_ref().filter(|_| candidate.start != tip) else {
            return Ok(Refusal::Failed(failure));
        };
        Ok(
            match self
                .failure_of(work, &candidate.start, &candidate.checks)
                .await?
            {
                Some(_) => Refusal::Failed(failure),
                None => Refusal::BrokenByMerge(failure),
            },
        )
    }
}
