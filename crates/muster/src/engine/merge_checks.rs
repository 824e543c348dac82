//! Checking what a merge would give, where that is not what the run has checked.

use std::sync::Arc;

use indexmap::IndexSet;

use super::Engine;
use super::live_run::{Wiring, load_judge};
use super::stored_run::StoredRun;
use crate::judge::{Candidate, Judge, Trial};
use crate::store::{Log, StepKey};
use crate::types::{Error, Evidence, Halt};
use crate::workspace::remove_temporary_files;

const LABEL: &str = "checks/merge";

impl StoredRun {
    /// Those that passed on `tree`, where the run left its branch. A run that failed has others too.
    async fn passing_checks(&self, tree: &str) -> Result<Vec<String>, Error> {
        let records = self.store.read(&Log::evidence(tree)).await?.into_iter();
        let on_the_tree = records.flat_map(|record| record.evidence.checks);
        let at_the_end = self
            .control
            .ending
            .iter()
            .flat_map(|ending| ending.checks.clone());
        let passed = at_the_end.chain(on_the_tree).filter(|check| check.passed);
        let commands: IndexSet<String> = passed.map(|check| check.command).collect();
        let of_tasks = self.task_checks().await?;
        let still_counts = |command: &String| {
            self.definition.team.checks().contains(command)
                || self.definition.default_check.as_ref() == Some(command)
                || of_tasks.contains(command)
        };
        Ok(commands.into_iter().filter(still_counts).collect())
    }
}

impl Engine {
    /// What the run's checks say of `merged`. There are none to run if it has the files of `checked`.
    pub(super) async fn check_merge(
        &self,
        run: &StoredRun,
        checked: &str,
        merged: &str,
    ) -> Result<Evidence, Error> {
        let (core, git, id) = (&self.0, &run.source.git, &run.row.id);
        let tree = git.tree_of(checked).await?;
        let commands = run.passing_checks(&tree).await?;
        if commands.is_empty() || git.tree_of(merged).await? == tree {
            return Ok(Evidence::default());
        }
        let _claim = core.claim(id).await?;
        let (row, (definition, _)) = (core.find(id).await?, core.stored(id).await?);
        let secrets = core.secrets(
            &core.catalog(&definition.team, git.folder()),
            &definition.team,
        );
        let wiring = Wiring {
            hooks: core.hooks.clone(),
            ..Wiring::new(Arc::new(run.store.clone()))
        };
        let judge = load_judge(self, &row, definition, secrets, wiring).await?;
        let branch = git.current_branch().await;
        let branch = branch.as_deref().unwrap_or("muster");
        let checking = check_and_clear_up(&judge, merged, branch, &commands);
        let evidence = tokio::select! {
            evidence = checking => evidence,
            error = judge.run.recorder.keep_writing(&|_| ()) => return Err(error.into()),
        };
        remove_temporary_files(&core.home, id).await;
        evidence.map_err(|halt| {
            Error::Repository(format!(
                "nothing was merged, since the checks could not run: {halt}"
            ))
        })
    }
}

async fn check_and_clear_up(
    judge: &Judge,
    commit: &str,
    branch: &str,
    commands: &[String],
) -> Result<Evidence, Halt> {
    let pool = judge.pool().await?;
    pool.pin(&pool.bench(), commit).await?;
    // Each merge asks afresh, since the person may have mended what lies outside the commit.
    let trial = Trial::new(StepKey::unique("merge"), LABEL, commands);
    let evidence = judge
        .judge(Candidate::Commit { commit, branch }, &trial)
        .await;
    judge.sessions.end_all().await;
    judge.remove_worktrees().await;
    judge.run.recorder.flush().await;
    evidence
}
