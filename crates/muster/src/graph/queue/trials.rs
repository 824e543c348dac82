//! Running checks on a commit in the queue's worktree, and what their results mean.

use indexmap::IndexSet;
use muster_tools::lock;

use super::{MergeQueue, QUEUE_SLOT};
use crate::graph::worktree_checks::Checked;
use crate::store::StepKey;
use crate::store::records::{QueueRecord, Trial};
use crate::types::text::brief;
use crate::types::{Check, Halt};
use crate::workspace::Worktree;

impl Trial {
    fn result_of(&self, command: &str) -> Option<&Check> {
        self.checks.iter().find(|check| check.command == command)
    }

    fn has_run(&self, commands: &[String]) -> bool {
        commands
            .iter()
            .all(|command| self.result_of(command).is_some())
    }

    fn failure_among(&self, required: &[String]) -> Option<Failure> {
        if let Some(text) = &self.failed_setup {
            return Some(text.clone());
        }
        required
            .iter()
            .find_map(|command| self.result_of(command)?.failure())
    }
}

/// What failed, with its output.
pub(super) type Failure = String;

impl MergeQueue {
    async fn trials_of(&self, commit: &str) -> Result<(String, Vec<Trial>), Halt> {
        let tree = self.pool().await?.repository.git.tree_of(commit).await?;
        let trials = lock(&self.state)
            .trials
            .get(&tree)
            .cloned()
            .unwrap_or_default();
        Ok((tree, trials))
    }

    /// `label` is what events call it.
    pub(super) async fn check_in(
        &self,
        worktree: &Worktree,
        commit: &str,
        commands: &[String],
        label: &str,
    ) -> Result<Checked, Halt> {
        let workdir = self.check_out(worktree, commit, commit).await?;
        let checker = &self.services.checker;
        checker
            .set_up_and_check(worktree, &workdir, commit, label, commands)
            .await
    }

    pub(super) async fn try_out(
        &self,
        commit: &str,
        commands: &[String],
        label: &str,
    ) -> Result<Trial, Halt> {
        let (tree, earlier) = self.trials_of(commit).await?;
        let worktree = self.pool().await?.worktree(QUEUE_SLOT);
        if worktree.would_keep_stale_output(commit).await? {
            worktree.remove().await?;
        }
        let checked = self.check_in(&worktree, commit, commands, label).await?;
        for check in checked.checks.iter().filter(|check| check.passed) {
            let mut results = earlier
                .iter()
                .filter(|trial| trial.failed_setup.is_none())
                .filter_map(|trial| trial.result_of(&check.command));
            if results.any(|result| !result.passed) {
                let command = brief(&check.command, 200);
                self.services.risks.record(&format!(
                    "the check `{command}` is flaky: it failed and then passed on the same files"
                ));
            }
        }
        let trial = Trial {
            tree,
            checks: checked.checks,
            failed_setup: checked.failed_setup,
        };
        self.store(QueueRecord::Tried(trial.clone())).await;
        Ok(trial)
    }

    /// The run's checks that have passed on a commit.
    async fn passing_on(&self, commit: &str) -> Result<Vec<String>, Halt> {
        let commands = &self.services.team.checks;
        if commands.is_empty() {
            return Ok(Vec::new());
        }
        let (_, mut trials) = self.trials_of(commit).await?;
        if !trials.iter().any(|trial| trial.has_run(commands)) {
            trials.push(
                self.try_out(commit, commands, StepKey::run_checks("landing").as_str())
                    .await?,
            );
        }
        let has_passed = |command: &&String| {
            trials
                .iter()
                .filter_map(|trial| trial.result_of(command))
                .any(|check| check.passed)
        };
        Ok(commands.iter().filter(has_passed).cloned().collect())
    }

    /// Why `commit` may not follow `parent`: it fails one of `own`, or a run's check that `parent` passes.
    pub(super) async fn failure_of(
        &self,
        commit: &str,
        parent: &str,
        own: &[String],
    ) -> Result<Option<Failure>, Halt> {
        // Those that are not required run too, to learn when they become so.
        let commands: IndexSet<&String> = self.services.team.checks.iter().chain(own).collect();
        let commands: Vec<String> = commands.into_iter().cloned().collect();
        if commands.is_empty() || (commit == parent && own.is_empty()) {
            return Ok(None);
        }
        let mut required = own.to_vec();
        required.extend(self.passing_on(parent).await?);
        let (_, trials) = self.trials_of(commit).await?;
        if trials
            .last()
            .is_some_and(|last| last.has_run(&commands) && last.failure_among(&required).is_none())
        {
            return Ok(None);
        }
        let trial = self
            .try_out(commit, &commands, StepKey::run_checks("landing").as_str())
            .await?;
        Ok(trial.failure_among(&required))
    }
}
