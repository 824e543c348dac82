//! Checking a commit on the bench: a worktree, with a temporary folder and caches, that only checks use.

use std::collections::BTreeMap;
use std::time::Instant;

use super::command::FailedSetup;
use super::{Judge, Trial};
use crate::types::disk::remove_folder;
use crate::types::text::brief;
use crate::types::{Check, CheckOutcome, Evidence, Halt};
use crate::workspace::Workdir;

fn changes_by_checks(files: &[String]) -> Option<String> {
    let names = brief(&files.join(", "), 1000);
    (!names.is_empty()).then(|| {
        format!("the checks changed files, and the branch does not have those changes: {names}")
    })
}

impl Judge {
    /// Puts a commit on the bench and sets it up. Unless it `is_warm`, nothing is left of earlier checks.
    pub(super) async fn open_bench(
        &self,
        commit: &str,
        branch: &str,
        label: &str,
        is_warm: bool,
    ) -> Result<(Workdir, Option<FailedSetup>), Halt> {
        let bench = self.pool().await?.bench();
        let scratch = self.scratch.join("bench");
        if !is_warm {
            remove_folder(scratch.clone()).await;
        }
        if !is_warm || bench.would_keep_stale_output(commit).await? {
            bench.remove().await?;
        }
        let workdir = self.open(&bench, commit, branch, commit).await?;
        let workdir = workdir.for_checks(&scratch);
        let failed = self.set_up(&bench, &workdir, commit, label).await?;
        Ok((workdir, failed))
    }

    /// On this machine's, or on that of whichever worker is free.
    pub(super) async fn check_on_a_bench(
        &self,
        commit: &str,
        branch: &str,
        files: &str,
        trial: &Trial<'_>,
        is_warm: bool,
    ) -> Result<Evidence, Halt> {
        let Some(bench) = &self.remote_bench else {
            return self.check_commit(commit, branch, trial, is_warm).await;
        };
        self.pool().await?.publish(commit).await?;
        bench.check((commit, branch), files, trial, is_warm).await
    }

    /// Runs every command, since a later one may need what an earlier one builds.
    pub async fn check_commit(
        &self,
        commit: &str,
        branch: &str,
        trial: &Trial<'_>,
        is_warm: bool,
    ) -> Result<Evidence, Halt> {
        let (workdir, failed) = self
            .open_bench(commit, branch, trial.label, is_warm)
            .await?;
        if let Some(FailedSetup {
            text,
            may_fail: false,
        }) = failed
        {
            let not_run =
                |command: &String| Check::new(command, CheckOutcome::CouldNotRun, text.clone());
            return Ok(Evidence {
                checks: trial.commands.iter().map(not_run).collect(),
                failed_setup: Some(text),
                ..Evidence::default()
            });
        }
        let bench = self.pool().await?.bench();
        let (mut checks, mut changed_files) = (Vec::new(), Vec::new());
        let (mut tests, started) = (BTreeMap::new(), Instant::now());
        for command in trial.commands {
            let (mut check, results, events) = self.run_check(&workdir, trial, command).await?;
            self.run.recorder.record(events);
            let failed_guess = failed.as_ref().map(|guess| guess.text.clone());
            let notes = failed_guess
                .into_iter()
                .chain(changes_by_checks(&changed_files));
            if !check.passed {
                check.output.extend(notes.map(|note| format!("\n[{note}]")));
            }
            checks.push(check);
            tests.extend(results.map(|results| (command.clone(), results)));
            // Or the next check would pass on files that the commit does not have.
            let modified = bench.modified_files().await?;
            if !modified.is_empty() {
                bench.reset(commit).await?;
                changed_files.extend(modified.iter().map(|path| path.display().to_string()));
            }
        }
        self.sessions.end(&trial.purpose.inner("checks")).await;
        if let Some(changes) = changes_by_checks(&changed_files).filter(|_| !trial.may_be_warm()) {
            self.run.risks.record(&changes);
        }
        Ok(Evidence {
            tests,
            seconds: Some(started.elapsed().as_secs()),
            ..Evidence::of(checks)
        })
    }
}
