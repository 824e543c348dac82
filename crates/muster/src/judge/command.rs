//! Running one command of the engine's own: a check, or the setup before it.

use std::path::Path;
use std::time::{Duration, Instant};

use muster_tools::{Exit, Finished, failing_at_any_line, output_excerpt};

use super::runners::Kit;
use super::{Judge, Trial};
use crate::git::halt_for;
use crate::store::{StepKey, WriteBatch};
use crate::types::disk::off_thread;
use crate::types::text::brief;
use crate::types::{Check, CheckOutcome, EventKind, Halt, TestResults, names_of_tests};
use crate::workspace::{Workdir, Worktree};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const OUTPUT_BYTES: usize = 8000;
const SETUP_OUTPUT_BYTES: usize = 3000;

pub(crate) struct FailedSetup {
    pub text: String,
    /// A guess may fail where the checks would pass all the same.
    pub may_fail: bool,
}

/// Whether a check looks at its tests' failure itself, as one does that asks for a failing test.
pub(super) fn allows_for_failures(command: &str) -> bool {
    ["||", "! ", "$?", "grep"]
        .iter()
        .any(|sign| command.contains(sign))
}

fn call_event(tool: &str, task: &str, agent: &str, ran: &Check, duration_ms: u64) -> WriteBatch {
    WriteBatch::default().event(EventKind::ToolCall {
        task: task.to_owned(),
        agent: agent.to_owned(),
        tool: tool.to_owned(),
        subject: brief(&ran.command, 120),
        is_error: !ran.passed,
        duration_ms,
    })
}

impl Judge {
    /// Runs a check in the session of its trial's purpose. Gives it with its tests, and the events that tell of it.
    pub(super) async fn run_check(
        &self,
        workdir: &Workdir,
        trial: &Trial<'_>,
        command: &str,
    ) -> Result<(Check, Option<TestResults>, WriteBatch), Halt> {
        let session = trial.purpose.inner("checks");
        let timeout = (trial.time_left)(command);
        let kit = Kit::make(workdir.sandbox.temp_folder(), self.source.git.environment());
        let kit = kit
            .map_err(|error| halt_for("a check's temporary folder", error))?
            .focused_on(trial.focus);
        let (mut check, duration_ms) = self
            .run_command(&session, workdir, command, timeout, Some(&kit))
            .await?;
        let (own_command, folder) = (command.to_owned(), workdir.root().to_owned());
        let reading = off_thread(move || Ok(kit.results(&own_command, &folder)));
        let mut tests = reading.await.unwrap_or_default();
        if let Some(tests) = &mut tests
            && check.passed
            && !tests.failed.is_empty()
            && !allows_for_failures(command)
        {
            tests.is_masked = true;
            let names = self
                .run
                .secrets
                .redact_for_others(names_of_tests(&tests.failed));
            let output = format!(
                "{}\n[It exited with 0, but these tests failed: {names}]",
                check.output
            );
            check = Check::new(command, CheckOutcome::Failed, output);
        }
        let writes = call_event("check", trial.label, trial.agent, &check, duration_ms);
        let writes = writes.event(EventKind::Check {
            task: trial.label.to_owned(),
            command: command.to_owned(),
            outcome: check.outcome,
            duration_ms,
            for_tasks: (trial.tasks_behind)(command),
        });
        Ok((check, tests, writes))
    }

    /// Installs what `files`, which the worktree holds, need and it lacks.
    pub async fn set_up(
        &self,
        worktree: &Worktree,
        workdir: &Workdir,
        files: &str,
        label: &str,
    ) -> Result<Option<FailedSetup>, Halt> {
        let setup = worktree.setup_for(files).await?;
        if setup.commands.is_empty() {
            return Ok(None);
        }
        let (session, is_inferred) = (StepKey::unique("setup"), setup.is_inferred);
        // A worker has its dependencies from nowhere else.
        let may_fail = is_inferred && self.site.is_none();
        let mut failure = None;
        for command in &setup.commands {
            let (ran, duration_ms) = self
                .run_command(&session, workdir, command, None, None)
                .await?;
            let event = call_event("setup", label, "muster", &ran, duration_ms);
            self.run.recorder.record(event);
            if !ran.passed {
                let output = output_excerpt(&ran.output, SETUP_OUTPUT_BYTES);
                let text = match is_inferred {
                    true => format!(
                        "muster guessed that `{command}` installs the dependencies, and it failed. `worktrees.setup` in the team file replaces the guess:\n{output}"
                    ),
                    false => format!("`{command}` of `worktrees.setup` failed:\n{output}"),
                };
                failure = Some(FailedSetup { text, may_fail });
                break;
            }
        }
        self.sessions.end(&session).await;
        let must_run_again = failure.is_some() && !may_fail;
        worktree.after_setup(files, must_run_again).await?;
        Ok(failure)
    }

    /// Gives what came of it, and how many milliseconds it took.
    pub(super) async fn run_command(
        &self,
        session: &StepKey,
        workdir: &Workdir,
        command: &str,
        timeout: Option<Duration>,
        kit: Option<&Kit>,
    ) -> Result<(Check, u64), Halt> {
        workdir.require_intact()?;
        let started = Instant::now();
        let watch = self.tamper_watch.arm(workdir).await;
        let isolation = workdir.isolation.as_deref();
        let localized = isolation.map(|isolation| isolation.localize(command));
        let script = failing_at_any_line(localized.as_deref().unwrap_or(command));
        let script = kit.map_or(script.clone(), |kit| kit.in_front_of(&script));
        let session = self.sessions.open(session, workdir);
        let timeout = timeout.unwrap_or(DEFAULT_TIMEOUT);
        let mut finished = session.run(&script, Path::new("."), timeout).await;
        if let (
            Ok(Finished {
                exit: Exit::TimedOut(_),
                output,
            }),
            Some(kit),
        ) = (&mut finished, kit)
        {
            output.push_str(&kit.output_held_back());
        }
        self.tamper_watch.look_after(watch).await;
        let outcome = match finished.as_ref().map(|finished| &finished.exit) {
            Ok(Exit::Status(0)) => CheckOutcome::Passed,
            Ok(Exit::TimedOut(_)) => CheckOutcome::TimedOut,
            // The shell's statuses for a program that may not be run, and for one that is not found.
            Ok(Exit::Status(126 | 127)) | Err(_) => CheckOutcome::CouldNotRun,
            Ok(_) => CheckOutcome::Failed,
        };
        let output = match finished {
            Ok(finished) => self.run.secrets.redact_for_others(finished.describe()),
            Err(error) => format!("it did not start: {error}"),
        };
        // Agents name files by relative paths, so that is how they should read of them.
        let mut output = output.replace(&format!("{}/", workdir.root().display()), "");
        if outcome != CheckOutcome::Passed {
            if let Some(hint) = isolation.and_then(|isolation| isolation.hint_for(&output)) {
                output.extend(["\n", hint]);
            }
            output.push_str(&self.run.risks.note_denials(workdir, &session, &output));
        }
        self.run.risks.note_refused_hosts(&session);
        let output = output_excerpt(&output, OUTPUT_BYTES).into_owned();
        let duration_ms = started.elapsed().as_millis() as u64;
        Ok((Check::new(command, outcome, output), duration_ms))
    }
}
