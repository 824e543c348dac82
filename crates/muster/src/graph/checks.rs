//! Checks: commands that the engine itself runs, in the sandbox, to see whether work is done.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use muster_tools::output_excerpt;

use crate::runtime::{DurableSteps, Risks, Secrets, TamperWatch, WorkClock};
use crate::store::{Change, Log, Recorder, StepKey};
use crate::types::text::brief;
use crate::types::{Check, EventKind, Halt};
use crate::workspace::{Sessions, Workdir};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const OUTPUT_BYTES: usize = 8000;

/// Whose checks these are, and where they run.
pub(crate) struct CheckSite<'a> {
    /// The step whose session they share.
    pub key: &'a StepKey,
    pub task: &'a str,
    pub agent: &'a str,
    pub workdir: &'a Workdir,
    pub clock: Option<&'a WorkClock<'a>>,
}

impl<'a> CheckSite<'a> {
    /// For checks that follow no conversation.
    pub fn of_the_engine(key: &'a StepKey, task: &'a str, workdir: &'a Workdir) -> Self {
        Self {
            key,
            task,
            agent: "muster",
            workdir,
            clock: None,
        }
    }

    fn event(&self, tool: &str, check: &Check, started: Instant) -> Change {
        Change::default().event(EventKind::ToolCall {
            task: self.task.to_owned(),
            agent: self.agent.to_owned(),
            tool: tool.to_owned(),
            subject: brief(&check.command, 120),
            is_error: !check.passed,
            duration_ms: started.elapsed().as_millis() as u64,
        })
    }
}

pub(crate) struct Checker {
    pub recorder: Arc<Recorder>,
    pub steps: Arc<DurableSteps>,
    pub sessions: Arc<Sessions>,
    pub tamper_watch: Arc<TamperWatch>,
    pub secrets: Arc<Secrets>,
    pub risks: Arc<Risks>,
}

impl Checker {
    /// Runs every command in a session of their own, whether or not those before it pass.
    pub async fn check_all(
        &self,
        site: &CheckSite<'_>,
        commands: &[String],
    ) -> Result<Vec<Check>, Halt> {
        let mut checks = Vec::new();
        for (index, command) in commands.iter().enumerate() {
            checks.push(self.check(site, index, command).await?);
        }
        self.sessions.end(site.key).await;
        Ok(checks)
    }

    /// Runs the check with this index in its list, unless its result is stored.
    pub async fn check(
        &self,
        site: &CheckSite<'_>,
        index: usize,
        command: &str,
    ) -> Result<Check, Halt> {
        let work = async {
            let started = Instant::now();
            let check = self.run(site, command).await?;
            let event = site.event("check", &check, started);
            Ok((check, event))
        };
        self.steps.once(&Log::check(site.key, index), work).await
    }

    /// Only an event tells of it.
    pub(super) async fn run_setup(
        &self,
        site: &CheckSite<'_>,
        command: &str,
    ) -> Result<Check, Halt> {
        let started = Instant::now();
        let ran = self.run(site, command).await?;
        self.recorder.record(site.event("setup", &ran, started));
        Ok(ran)
    }

    async fn run(&self, site: &CheckSite<'_>, command: &str) -> Result<Check, Halt> {
        site.workdir.require_intact()?;
        let _armed = self.tamper_watch.arm().await;
        let timeout = site.clock.map_or(DEFAULT_TIMEOUT, WorkClock::left);
        let session = self.sessions.open(site.key, site.workdir);
        let isolation = site.workdir.isolation.as_deref();
        let localized = isolation.map(|isolation| isolation.localize(command));
        let finished = session
            .run(
                localized.as_deref().unwrap_or(command),
                Path::new("."),
                timeout,
            )
            .await;
        self.tamper_watch.look().await;
        let output = match &finished {
            Ok(finished) => self.secrets.redact(finished.describe()),
            Err(error) => format!("it did not start: {error}"),
        };
        // Agents name files by relative paths, so that is how they should read of them.
        let mut output = output.replace(&format!("{}/", site.workdir.root().display()), "");
        let passed = finished.is_ok_and(|finished| finished.succeeded());
        if let Some(hint) = isolation
            .filter(|_| !passed)
            .and_then(|isolation| isolation.hint_for(&output))
        {
            output.extend(["\n", hint]);
        }
        if !passed {
            let hint = self.risks.note_denial(site.workdir, &output);
            output.push_str(&hint);
        }
        Ok(Check {
            command: command.to_owned(),
            passed,
            output: output_excerpt(&output, OUTPUT_BYTES).into_owned(),
        })
    }
}
