//! A server's process, which ends however muster ends.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use muster_process::ProcessGroup;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use crate::lock;

/// Through the shell, whose log names a program that is missing, and which runs a script with no `#!`.
const LAUNCH_SCRIPT: &str = "exec \"$@\"";
const LOG_BYTES: usize = 600;

/// The end of what a server wrote to standard error, which says why it stopped.
#[derive(Clone, Default)]
pub(super) struct Log(Arc<Mutex<Vec<u8>>>);

impl Log {
    pub async fn clear(&self) {
        self.ending().await;
        lock(&self.0).clear();
    }

    /// A sentence to add to an error, or nothing where the log is empty.
    pub async fn ending(&self) -> String {
        // The log has a pipe of its own, so its last lines may arrive after the server's exit is seen.
        tokio::time::sleep(Duration::from_millis(50)).await;
        let text = String::from_utf8_lossy(&lock(&self.0)).trim().to_owned();
        if text.is_empty() {
            text
        } else {
            format!(". Its last words: {text}")
        }
    }
}

pub(super) struct Process {
    child: Child,
    group: ProcessGroup,
}

impl Process {
    pub fn start(
        words: &[String],
        variables: Vec<(String, String)>,
        folder: &Path,
        log: &Log,
    ) -> io::Result<(Self, ChildStdout, ChildStdin)> {
        if !folder.is_dir() {
            let message = format!("{} is no folder", folder.display());
            return Err(io::Error::other(message));
        }
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", LAUNCH_SCRIPT, "sh"])
            .args(words)
            .env_clear()
            .envs(variables)
            .current_dir(folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let (group, mut child) = ProcessGroup::spawn(&mut command)?;
        let mut errors = child.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let log = log.clone();
        tokio::spawn(async move {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = errors.read(&mut buffer).await {
                let mut kept = lock(&log.0);
                kept.extend_from_slice(&buffer[..count]);
                let older = kept.len().saturating_sub(LOG_BYTES);
                kept.drain(..older);
            }
        });
        let (output, input) = child
            .stdout
            .take()
            .zip(child.stdin.take())
            .ok_or(io::ErrorKind::BrokenPipe)?;
        Ok((Self { child, group }, output, input))
    }

    pub async fn end(mut self) {
        let _ = tokio::time::timeout(Duration::from_secs(1), self.child.wait()).await;
        drop(self.group);
        let _ = tokio::time::timeout(Duration::from_secs(2), self.child.wait()).await;
    }
}
