//! Setting a worktree up, and running checks in it.

use muster_tools::output_excerpt;

use super::{CheckSite, Checker};
use crate::store::StepKey;
use crate::types::text::brief;
use crate::types::{Check, Halt};
use crate::workspace::{Workdir, Worktree};

const SETUP_OUTPUT_BYTES: usize = 3000;

pub(crate) struct FailedSetup {
    pub text: String,
    pub is_inferred: bool,
}

impl Checker {
    /// Installs what `files`, which the worktree holds, need and it lacks.
    pub async fn set_up(
        &self,
        worktree: &Worktree,
        workdir: &Workdir,
        files: &str,
        task: &str,
    ) -> Result<Option<FailedSetup>, Halt> {
        let setup = worktree.setup_for(files).await?;
        if setup.commands.is_empty() {
            return Ok(None);
        }
        let key = StepKey::unique("setup");
        let site = CheckSite::of_the_engine(&key, task, workdir);
        let mut failure = None;
        for command in &setup.commands {
            let ran = self.run_setup(&site, command).await?;
            if !ran.passed {
                let output = output_excerpt(&ran.output, SETUP_OUTPUT_BYTES);
                let text = match setup.is_inferred {
                    true => format!(
                        "muster guessed that `{command}` installs the dependencies, and it failed. `worktrees.setup` in the team file replaces the guess:\n{output}"
                    ),
                    false => format!("`{command}` of `worktrees.setup` failed:\n{output}"),
                };
                failure = Some(FailedSetup {
                    text,
                    is_inferred: setup.is_inferred,
                });
                break;
            }
        }
        self.sessions.end(&key).await;
        worktree
            .after_setup(files, failure.is_some() && !setup.is_inferred)
            .await?;
        Ok(failure)
    }

    /// Sets up a worktree that holds `commit`, and runs every command. A failed setup fails them all,
    /// unless it was a guess.
    ///
    /// None is taken from the store, since a later one may need what an earlier one builds.
    pub async fn set_up_and_check(
        &self,
        worktree: &Worktree,
        workdir: &Workdir,
        commit: &str,
        task: &str,
        commands: &[String],
    ) -> Result<Checked, Halt> {
        let failed = self.set_up(worktree, workdir, commit, task).await?;
        if let Some(FailedSetup {
            text,
            is_inferred: false,
        }) = failed
        {
            let not_run = |command: &String| Check {
                command: command.clone(),
                passed: false,
                output: text.clone(),
            };
            return Ok(Checked {
                checks: commands.iter().map(not_run).collect(),
                failed_setup: Some(text),
                changed_files: Vec::new(),
            });
        }
        let key = StepKey::unique("trial");
        let site = CheckSite::of_the_engine(&key, task, workdir);
        let mut checked = Checked::default();
        for (index, command) in commands.iter().enumerate() {
            let mut check = self.check(&site, index, command).await?;
            if !check.passed {
                let notes = [
                    failed.as_ref().map(|guess| guess.text.clone()),
                    checked.changes(),
                ];
                for note in notes.into_iter().flatten() {
                    check.output.push_str(&format!("\n[{note}]"));
                }
            }
            checked.checks.push(check);
            // Or the next check would pass on files that the commit does not have.
            let modified = worktree.modified_files().await?;
            if !modified.is_empty() {
                worktree.reset(commit).await?;
                checked
                    .changed_files
                    .extend(modified.iter().map(|path| path.display().to_string()));
            }
        }
        self.sessions.end(&key).await;
        Ok(checked)
    }
}

#[derive(Default)]
pub(crate) struct Checked {
    pub checks: Vec<Check>,
    pub failed_setup: Option<String>,
    changed_files: Vec<String>,
}

impl Checked {
    /// A sentence, where checks wrote to tracked files.
    pub fn changes(&self) -> Option<String> {
        let names = brief(&self.changed_files.join(", "), 1000);
        (!names.is_empty()).then(|| {
            format!("the checks changed files, and the branch does not have those changes: {names}")
        })
    }
}
