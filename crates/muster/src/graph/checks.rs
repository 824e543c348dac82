//! Checks: commands that the engine itself runs, in the sandbox, to see whether work is done.

use std::path::Path;
use std::time::{Duration, Instant};

use muster_tools::{Session, excerpt};
use serde::{Deserialize, Serialize};

use crate::run::{Change, Context};
use crate::types::text::brief;
use crate::{EventKind, Halt};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const OUTPUT_BYTES: usize = 8000;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Checked {
    pub command: String,
    pub passed: bool,
    pub output: String,
}

impl Checked {
    pub fn failure(&self) -> Option<String> {
        (!self.passed).then(|| format!("the check `{}` failed:\n{}", self.command, self.output))
    }
}

/// Whose checks these are, and where they run.
pub(crate) struct Checker<'a> {
    pub run: &'a Context,
    pub key: &'a str,
    pub task: &'a str,
    pub agent: &'a str,
    pub session: &'a Session,
    pub deadline: Option<Instant>,
}

impl Checker<'_> {
    /// Runs the check in this place of the list, unless its result is stored.
    pub async fn check(&self, place: usize, command: &str) -> Result<Checked, Halt> {
        let work = async {
            let (run, started) = (self.run, Instant::now());
            let timeout = self.deadline.map_or(DEFAULT_TIMEOUT, |deadline| {
                deadline.saturating_duration_since(started)
            });
            run.recorder.flush().await;
            let _armed = run.tripwire.arm();
            let (passed, output) = match self.session.run(command, Path::new("."), timeout).await {
                // Agents name files by relative paths, so that is how they should read of them.
                Ok(finished) => {
                    let root = format!("{}/", self.session.workspace.root().display());
                    (
                        finished.succeeded(),
                        run.resources
                            .without_keys(finished.describe())
                            .replace(&root, ""),
                    )
                }
                Err(error) => (false, format!("it did not start: {error}")),
            };
            run.check_tripwire();
            let event = EventKind::ToolCall {
                task: self.task.to_owned(),
                agent: self.agent.to_owned(),
                tool: "check".to_owned(),
                subject: brief(command, 120),
                is_error: !passed,
                duration_ms: started.elapsed().as_millis() as u64,
            };
            let checked = Checked {
                command: command.to_owned(),
                passed,
                output: excerpt(&output, OUTPUT_BYTES).into_owned(),
            };
            Ok((checked, Change::default().event(event)))
        };
        self.run
            .once(&format!("{}/check/{place}", self.key), work)
            .await
    }
}
