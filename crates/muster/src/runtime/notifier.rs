//! Running the `notify` command. A run never waits for it.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use muster_model::Environment;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};
use tokio::sync::Semaphore;

use super::Risks;
use crate::types::text::brief;
use crate::types::{EventKind, RunStatus};

const TIME_LIMIT: Duration = Duration::from_secs(30);
/// A wide graph can open thousands of gates at once.
const MOST_GATE_NOTICES_AT_ONCE: usize = 4;
const MESSAGE_CHARS: usize = 400;

pub(crate) struct Notifier {
    command: String,
    environment: Environment,
    run: String,
    title: String,
    gate_notices: Arc<Semaphore>,
}

impl Notifier {
    pub fn new(command: &str, environment: &Environment, run: &str, title: &str) -> Self {
        Self {
            command: command.to_owned(),
            environment: environment.clone(),
            run: run.to_owned(),
            title: title.to_owned(),
            gate_notices: Arc::new(Semaphore::new(MOST_GATE_NOTICES_AT_ONCE)),
        }
    }

    pub fn observe(&self, event: &EventKind, risks: &Arc<Risks>) {
        if let EventKind::Run { status, .. } = event
            && status.has_ended()
        {
            self.announce_the_end(*status);
        }
        if let Some(gate) = event.opened_gate()
            && let Ok(permit) = self.gate_notices.clone().try_acquire_owned()
        {
            let news = format!("waits at a {} gate: {}", gate.kind, gate.prompt);
            let started = self.start(RunStatus::Paused, &news);
            let risks = risks.clone();
            tokio::spawn(async move {
                if let Err(why) = wait_for(started).await {
                    risks.record(&format!("the `notify` command {why}"));
                }
                drop(permit);
            });
        }
    }

    pub fn announce_the_end(&self, status: RunStatus) {
        let started = self.start(status, &format!("ended as {status}: {}", self.title));
        tokio::spawn(wait_for(started));
    }

    /// In a group of its own and with none of muster's streams, so that it can outlive muster.
    fn start(&self, status: RunStatus, news: &str) -> std::io::Result<Child> {
        let message = brief(&format!("Run {} {news}", self.run), MESSAGE_CHARS);
        Command::new("/bin/sh")
            .args(["-c", &self.command])
            .env_clear()
            .envs(self.environment.iter())
            .env(
                "MUSTER_MESSAGE",
                message.replace(char::is_control, "\u{fffd}"),
            )
            .env("MUSTER_RUN", &self.run)
            .env("MUSTER_STATUS", status.to_string())
            // It runs unconfined, so not in the workspace, where agents could change what it loads.
            .current_dir(self.environment.get("HOME").unwrap_or("/"))
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
    }
}

async fn wait_for(started: std::io::Result<Child>) -> Result<(), String> {
    let mut child = started.map_err(|error| format!("did not start: {error}"))?;
    match muster_clock::timeout(TIME_LIMIT, child.wait()).await {
        Ok(Ok(status)) if !status.success() => Err(format!("failed ({status})")),
        Ok(_) => Ok(()),
        Err(_) => {
            if let Some(group) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
                // It may have ended just now.
                let _ = kill_process_group(group, Signal::KILL);
            }
            Err(format!("was stopped after {TIME_LIMIT:?}"))
        }
    }
}
