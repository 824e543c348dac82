//! Setting a worktree up, and running checks in it.

use muster_tools::output_excerpt;

use super::{CheckSite, Checker};
use crate::store::StepKey;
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
            });
        }
        let key = StepKey::unique("trial");
        let mut checks = self
            .check_all(&CheckSite::of_the_engine(&key, task, workdir), commands)
            .await?;
        if let Some(guess) = failed {
            for check in checks.iter_mut().filter(|check| !check.passed) {
                check.output.push_str(&format!("\n[{}]", guess.text));
            }
        }
        Ok(Checked {
            checks,
            failed_setup: None,
        })
    }
}

pub(crate) struct Checked {
    pub checks: Vec<Check>,
    pub failed_setup: Option<String>,
}
