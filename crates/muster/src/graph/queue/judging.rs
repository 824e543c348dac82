//! What the queue asks the judge: of the base, of work that is to land, and of the finished branch.

use std::collections::HashSet;
use std::time::Duration;

use indexmap::IndexSet;
use muster_tools::lock;

use super::MergeQueue;
use super::landing::Entry;
use crate::judge::{Candidate, Trial};
use crate::store::StepKey;
use crate::store::records::{EvidenceRecord, StartRecord};
use crate::types::{Evidence, Halt};

const LABEL: &str = "checks/landing";

impl MergeQueue {
    pub async fn start(&self) -> Result<StartRecord, Halt> {
        let base = Candidate::Commit {
            commit: self.base(),
            branch: &self.branch(),
        };
        // Copying the ignored files is most of the wait for the first model call, and the bench needs them too.
        let (start, ()) = tokio::join!(self.judge.start(base), self.judge.fill_a_worktree_ahead());
        let start = start?;
        self.judge.warn_of_the_checkout().await?;
        Ok(start)
    }

    async fn judge_commit(&self, commit: &str, trial: &Trial<'_>) -> Result<Evidence, Halt> {
        let branch = &self.branch();
        self.judge
            .judge(Candidate::Commit { commit, branch }, trial)
            .await
    }

    pub(super) async fn known_of(&self, commit: &str) -> Result<Vec<EvidenceRecord>, Halt> {
        let tree = self.pool().await?.repository.git.tree_of(commit).await?;
        self.judge.evidence_of(&tree).await
    }

    /// All evidence on a commit of the branch, which covers the run's checks.
    pub(super) async fn baseline_of(&self, commit: &str) -> Result<Vec<Evidence>, Halt> {
        let commands = &self.run.checks;
        let known = self.known_of(commit).await?.into_iter();
        let mut known: Vec<Evidence> = known.map(|record| record.evidence).collect();
        if !commands.is_empty() && !known.iter().any(|evidence| evidence.covers(commands)) {
            let branch = &self.branch();
            let label = if commit == self.base() {
                "checks/start"
            } else {
                LABEL
            };
            known.push(
                self.judge
                    .baseline(Candidate::Commit { commit, branch }, label)
                    .await?,
            );
        }
        Ok(known)
    }

    pub async fn evidence_before(&self) -> Result<Vec<Evidence>, Halt> {
        let _turn = self.turn.lock().await;
        self.baseline_of(self.base()).await
    }

    /// Those of the run, and the entries' own.
    pub(super) fn commands_for(&self, entries: &[&Entry]) -> Vec<String> {
        let own = entries.iter().flat_map(|entry| &entry.checks);
        let commands: IndexSet<&String> = self.run.checks.iter().chain(own).collect();
        commands.into_iter().cloned().collect()
    }

    /// The evidence on whether `commit`, the work of `entries`, may follow `parent`: it has to pass their
    /// own checks, and those of the run that `parent` passes. Of the others, the tests that `parent` passes count.
    pub(super) async fn judge_work(
        &self,
        commit: &str,
        parent: &str,
        entries: &[&Entry],
        purpose: StepKey,
    ) -> Result<Evidence, Halt> {
        let commands = self.commands_for(entries);
        // Those that may fail run too, to learn when they no longer may.
        let mut lenient = self.run.checks.to_vec();
        lenient.retain(|command| entries.iter().all(|entry| !entry.checks.contains(command)));
        if commands.is_empty() || (commit == parent && lenient.len() == commands.len()) {
            return Ok(Evidence::default());
        }
        let before = self.baseline_of(parent).await?;
        let last = self
            .known_of(commit)
            .await?
            .pop()
            .map(|record| record.evidence);
        let last = last
            .filter(|last| last.covers(&commands))
            .map(|last| last.only(&commands).forgiving(&lenient, &before));
        if let Some(passed) = last.filter(Evidence::passed) {
            return Ok(passed);
        }
        let time_left = |command: &str| -> Option<Duration> {
            let owners = entries
                .iter()
                .filter(|entry| entry.checks.iter().any(|own| own == command));
            owners.filter_map(|entry| entry.time_left).min()
        };
        let tasks_behind = |command: &str| -> Vec<String> {
            let has_it = |checks: &[String]| checks.iter().any(|own| own == command);
            let bound = entries
                .iter()
                .filter(|entry| has_it(&self.run.checks) || has_it(&entry.checks));
            bound.map(|entry| entry.task.clone()).collect()
        };
        let trial = Trial {
            time_left: &time_left,
            tasks_behind: &tasks_behind,
            is_incremental: !self.is_the_last(entries),
            ..Trial::new(purpose, LABEL, &commands)
        };
        let evidence = self
            .judge_commit(commit, &trial)
            .await?
            .only(&commands)
            .forgiving(&lenient, &before);
        if evidence.passed() && self.tip() == parent {
            self.judge.trust_bench().await;
        }
        Ok(evidence)
    }

    /// As [`Self::judge_work`] on the tip. Before one task pays for a failure, the checks run once more.
    pub(super) async fn judge_landing(
        &self,
        commit: &str,
        entries: &[&Entry],
    ) -> Result<Evidence, Halt> {
        let last = entries.last().map(|entry| entry.key.as_str());
        let (tip, purpose) = (self.tip(), StepKey::landing(last.unwrap_or_default()));
        let evidence = self
            .judge_work(commit, &tip, entries, purpose.clone())
            .await?;
        if evidence.passed() || evidence.has_timed_out() || entries.len() > 1 {
            return Ok(evidence);
        }
        self.judge_work(commit, &tip, entries, purpose.inner("again"))
            .await
    }

    /// Says which tasks have not ended, or `None` where they are too many to land together.
    pub fn expect(&self, tasks: Option<Vec<String>>) {
        *lock(&self.expected) = tasks;
    }

    /// Whether no work is to come after this. It is then checked on an empty bench, which spares the final check.
    fn is_the_last(&self, entries: &[&Entry]) -> bool {
        let state = lock(&self.state);
        let is_here = |task: &String| {
            entries.iter().any(|entry| entry.task == *task)
                || state.landed.iter().any(|landed| landed.task == *task)
        };
        lock(&self.expected)
            .as_ref()
            .is_some_and(|tasks| tasks.iter().all(is_here))
    }

    /// A tip that passed on an empty bench as it landed is not checked again, unless the run is being retried.
    pub async fn judge_the_tip(&self, trial: &Trial<'_>) -> Result<Evidence, Halt> {
        let _turn = self.turn.lock().await;
        if self.has_a_branch() {
            self.move_branch().await?;
        }
        if trial.commands.is_empty() {
            return Ok(Evidence::default());
        }
        let last = self.known_of(&self.tip()).await?.pop();
        let as_it_landed =
            last.filter(|record| record.is_fresh && record.label == LABEL && self.run.epoch == 0);
        match as_it_landed.map(|record| record.evidence) {
            Some(evidence) if evidence.passed() && evidence.covers(trial.commands) => {
                Ok(evidence.only(trial.commands))
            }
            _ => self.judge_commit(&self.tip(), trial).await,
        }
    }

    /// The task whose commit made `task`'s check fail, if that is one of its `dependants`.
    pub async fn dependant_that_broke(
        &self,
        command: &String,
        task: &str,
        dependants: &HashSet<&str>,
    ) -> Result<Option<String>, Halt> {
        let landed = lock(&self.state).landed.clone();
        let later = landed
            .iter()
            .skip_while(|landed| landed.task != task)
            .skip(1);
        let later: Vec<(&str, &String)> = later
            .filter_map(|landed| Some((&*landed.task, landed.commit.as_ref()?)))
            .collect();
        let is_a_dependant = |(task, _): &(&str, &String)| dependants.contains(task);
        let trial = Trial::new(
            StepKey::new("blame"),
            "checks/blame",
            std::slice::from_ref(command),
        );
        // The check passed before the first of the suspects, and fails after the last.
        let mut suspects = later.as_slice();
        while suspects.iter().any(is_a_dependant) && !suspects.iter().all(is_a_dependant) {
            let (earlier, rest) = suspects.split_at(suspects.len() / 2);
            let Some((_, commit)) = earlier.last() else {
                break;
            };
            let passes = self.judge_commit(commit, &trial).await?.passed();
            suspects = if passes { rest } else { earlier };
        }
        let culprit = suspects.first().filter(|suspect| is_a_dependant(suspect));
        Ok(culprit.map(|(task, _)| (*task).to_owned()))
    }
}
