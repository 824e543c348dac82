//! What one conversation has in the workspace: its processes, and its knowledge of the files.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::processes::Processes;
use crate::{Finished, Sandbox, Workspace, lock};

/// That an agent saw a file as it stood at some moment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sighting {
    path: String,
    stamp: String,
}

/// One conversation's hold on a workspace. Dropping it kills the processes that it started.
pub struct Session {
    /// Where it works.
    pub workspace: Arc<Workspace>,
    sandbox: Arc<Sandbox>,
    processes: Processes,
    seen: Mutex<HashMap<PathBuf, String>>,
}

impl Session {
    /// A session that has started nothing and seen nothing.
    pub fn new(workspace: Arc<Workspace>, sandbox: Arc<Sandbox>) -> Self {
        Self {
            workspace,
            sandbox,
            processes: Processes::default(),
            seen: Mutex::default(),
        }
    }

    /// Runs a shell command in the sandbox. What it leaves in the background lives until the session ends.
    pub async fn run(
        &self,
        command: &str,
        folder: &Path,
        timeout: Duration,
    ) -> io::Result<Finished> {
        self.processes
            .run(
                &self.sandbox,
                command,
                &self.workspace.root().join(folder),
                timeout,
            )
            .await
    }

    /// Kills what its commands left running, and waits until it is gone.
    pub async fn end(&self) {
        self.processes.end().await;
    }

    /// Takes in what a tool's result showed the agent.
    pub fn note(&self, sightings: &[Sighting]) {
        lock(&self.seen).extend(
            sightings
                .iter()
                .map(|seen| (PathBuf::from(&seen.path), seen.stamp.clone())),
        );
    }

    /// A file as it stands now.
    pub fn sight(&self, path: &Path) -> Option<Sighting> {
        Some(Self::sighting(path, self.workspace.stamp(path)?))
    }

    pub(crate) fn sighting(path: &Path, stamp: String) -> Sighting {
        Sighting {
            path: path.to_string_lossy().into_owned(),
            stamp,
        }
    }

    /// Whether the file has changed since this conversation last saw it.
    pub(crate) fn is_stale(&self, path: &Path) -> bool {
        lock(&self.seen)
            .get(path)
            .is_some_and(|seen| self.workspace.stamp(path).is_some_and(|now| now != *seen))
    }

    /// The files that still stand as this conversation saw them.
    pub(crate) fn current(&self) -> Vec<Sighting> {
        let seen = lock(&self.seen);
        let current = seen
            .iter()
            .filter(|(path, stamp)| self.workspace.stamp(path).as_ref() == Some(stamp));
        current
            .map(|(path, stamp)| Self::sighting(path, stamp.clone()))
            .collect()
    }

    /// Those of `before` that changed during this conversation's own command, and not by another's file tool.
    pub(crate) fn changed_by_own_command(&self, before: &[Sighting]) -> Vec<Sighting> {
        let changed = before
            .iter()
            .filter_map(|old| self.sight(old.path.as_ref()).filter(|now| now != old));
        changed
            .filter(|now| {
                !self
                    .workspace
                    .was_written_by_a_file_tool(now.path.as_ref(), &now.stamp)
            })
            .collect()
    }
}
