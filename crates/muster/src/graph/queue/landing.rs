//! Landing work. Those that wait together are checked together, and a batch that fails is split.

use std::time::Duration;

use muster_tools::lock;

use super::MergeQueue;
use crate::store::StepKey;
use crate::store::records::{KeptTask, LandedTask, LandingRefusal, QueueRecord};
use crate::types::{Assessment, Halt, TestEvidence};

/// Work that waits to land.
pub(super) struct Entry {
    /// Of the conversation that made it.
    pub key: StepKey,
    pub task: String,
    /// The tip that it was made on.
    pub start: String,
    /// `None` where it changed nothing.
    pub commit: Option<String>,
    pub checks: Vec<String>,
    /// What its timeout leaves for each of them.
    pub time_left: Option<Duration>,
    /// The evidence on which the reviewer approved it, if that has happened.
    pub approval: Option<TestEvidence>,
}

/// An entry with its commit in a stack.
pub(super) type Stacked = (Entry, Option<String>);
/// What the tests say of work that landed, or why it did not.
pub(super) type Decision = Result<Option<Assessment>, LandingRefusal>;

/// Entries as they would land, one on top of the other.
struct Stack {
    head: String,
    entries: Vec<Stacked>,
    /// They conflict with one that has not landed yet, and may never.
    deferred: Vec<Entry>,
}

impl MergeQueue {
    pub(super) fn verdict_on(&self, key: &StepKey) -> Option<Decision> {
        lock(&self.state).verdicts.get(key).cloned()
    }

    pub(super) async fn land(&self, entry: Entry) -> Result<Decision, Halt> {
        let key = entry.key.clone();
        lock(&self.waiting).push(entry);
        // Whoever has the turn lands all that wait, so this one may be settled when its own comes.
        let _turn = self.turn.lock().await;
        if self.verdict_on(&key).is_none() {
            if !self.has_a_branch() {
                self.open_branch().await?;
            }
            let batch = std::mem::take(&mut *lock(&self.waiting));
            self.land_batch(batch).await?;
        }
        self.verdict_on(&key)
            .ok_or_else(|| Halt::failed("the merge queue stopped before this task's turn"))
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
            assessment: kept.assessment.as_deref().cloned(),
        };
        let tasks: Vec<LandedTask> = kept.iter().map(landed).collect();
        let last_commit = tasks.iter().rev().find_map(|task| task.commit.clone());
        let tip = last_commit.unwrap_or_else(|| self.tip());
        self.store(QueueRecord::Landed { tip, tasks }).await;
        self.move_branch().await
    }

    async fn land_batch(&self, batch: Vec<Entry>) -> Result<(), Halt> {
        let mut batches = vec![batch];
        while let Some(batch) = batches.pop() {
            let tip = self.tip();
            let Stack {
                head,
                entries,
                deferred,
            } = self.stack(&tip, batch).await?;
            if !deferred.is_empty() {
                batches.push(deferred);
            }
            if entries.is_empty() {
                continue;
            }
            let stacked: Vec<&Entry> = entries.iter().map(|(entry, _)| entry).collect();
            let failure = self.judge_landing(&head, &stacked).await?.failure();
            if failure.is_none() {
                if let Some(assessments) = self.assess(&tip, &head, &entries).await? {
                    batches.push(self.accept_or_hold(head, entries, assessments).await?);
                    continue;
                }
                self.judge.distrust_bench().await;
            }
            let mut failed: Vec<Entry> = entries.into_iter().map(|(entry, _)| entry).collect();
            if let ([culprit], Some(failure)) = (failed.as_slice(), failure) {
                let refusal = self.blame(culprit, &tip, failure).await?;
                self.refuse(&culprit.key, refusal).await;
            } else {
                batches.push(failed.split_off(failed.len() / 2));
                batches.push(failed);
            }
        }
        Ok(())
    }

    async fn stack(&self, tip: &str, batch: Vec<Entry>) -> Result<Stack, Halt> {
        let pool = self.pool().await?;
        let repository = &pool.repository;
        let mut stack = Stack {
            head: tip.to_owned(),
            entries: Vec::new(),
            deferred: Vec::new(),
        };
        for entry in batch {
            let mut commit = entry.commit.clone();
            if let Some(work) = entry.commit.as_ref().filter(|_| entry.start != stack.head) {
                let merged = repository.merge(&stack.head, work).await?;
                if merged.conflicts.is_some() {
                    if stack.head == tip {
                        self.refuse_for_a_conflict(&entry, &merged.conflicted_files)
                            .await?;
                    } else {
                        stack.deferred.push(entry);
                    }
                    continue;
                }
                let message = repository.git.message_of(work).await?;
                commit = repository
                    .commit(&merged.tree, &stack.head, &message)
                    .await?;
            }
            if let Some(unsigned) = commit.take() {
                stack.head = repository.for_a_branch(unsigned).await?;
                commit = Some(stack.head.clone());
                if commit != entry.commit {
                    pool.pin(&pool.bench(), &stack.head).await?;
                }
            }
            stack.entries.push((entry, commit));
        }
        Ok(stack)
    }

    /// Lands the stack, unless some of it needs a review. Then it gives back the rest, to be stacked without that.
    async fn accept_or_hold(
        &self,
        tip: String,
        stack: Vec<Stacked>,
        assessments: Vec<Assessment>,
    ) -> Result<Vec<Entry>, Halt> {
        let assessed = stack.into_iter().zip(assessments);
        let (held, rest): (Vec<_>, Vec<_>) =
            assessed.partition(|(_, assessment)| self.needs_a_review(assessment));
        if held.is_empty() {
            let landed = |((Entry { key, task, .. }, commit), assessment)| LandedTask {
                key,
                task,
                commit,
                assessment: Some(assessment),
            };
            let tasks = rest.into_iter().map(landed).collect();
            self.pool().await?.publish(&tip).await?;
            self.store(QueueRecord::Landed { tip, tasks }).await;
            return self.move_branch().await.map(|()| Vec::new());
        }
        self.judge.distrust_bench().await;
        for ((entry, _), assessment) in held {
            self.refuse(&entry.key, LandingRefusal::Unapproved(assessment.into()))
                .await;
        }
        Ok(rest.into_iter().map(|((entry, _), _)| entry).collect())
    }

    pub(super) async fn refuse(&self, key: &StepKey, refusal: LandingRefusal) {
        let key = key.clone();
        self.store(QueueRecord::Refused {
            key,
            refusal,
            detail: None,
        })
        .await;
    }

    /// Whether the work is at fault, or only its meeting with what has landed since it began.
    async fn blame(
        &self,
        entry: &Entry,
        tip: &str,
        failure: String,
    ) -> Result<LandingRefusal, Halt> {
        let Some(work) = entry.commit.as_ref().filter(|_| entry.start != tip) else {
            return Ok(LandingRefusal::Failed(failure));
        };
        let purpose = StepKey::landing(entry.key.inner("alone"));
        let alone = self
            .judge_work(work, &entry.start, &[entry], purpose)
            .await?;
        Ok(match alone.passed() {
            true => LandingRefusal::BrokenByMerge(failure),
            false => LandingRefusal::Failed(failure),
        })
    }
}
