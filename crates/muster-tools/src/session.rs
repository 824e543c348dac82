//! What one conversation has in the workspace: its processes, and its knowledge of the files.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::processes::Processes;
use crate::{Finished, Sandbox, Workspace, lock};

/// A file as it stood at one moment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileVersion {
    path: String,
    stamp: String,
}

impl FileVersion {
    /// Relative to the workspace.
    pub fn path(&self) -> &Path {
        self.path.as_ref()
    }
}

impl FileVersion {
    pub(crate) fn new(path: &Path, stamp: String) -> Self {
        Self {
            path: path.to_string_lossy().into_owned(),
            stamp,
        }
    }
}

/// One conversation's use of a workspace. Dropping it kills the processes that it started.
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
        self.workspace.require_present()?;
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

    /// Whether a process that one of its commands left behind is alive now. Only Linux can tell.
    pub fn background_processes(&self) -> bool {
        self.processes.any_alive()
    }

    /// Records the versions of files that a tool's result showed the agent.
    pub fn remember_seen(&self, versions: &[FileVersion]) {
        let mut seen = lock(&self.seen);
        for version in versions {
            seen.insert(PathBuf::from(&version.path), version.stamp.clone());
        }
    }

    /// The file's present version, if it exists.
    pub fn version_of(&self, path: &Path) -> Option<FileVersion> {
        Some(FileVersion::new(path, self.workspace.stamp(path)?))
    }

    /// Whether the file has changed since this conversation last saw it.
    pub(crate) fn is_stale(&self, path: &Path) -> bool {
        lock(&self.seen)
            .get(path)
            .is_some_and(|seen| self.workspace.stamp(path).is_some_and(|now| now != *seen))
    }

    /// The files that are still as this conversation saw them.
    pub(crate) fn unchanged_files(&self) -> Vec<FileVersion> {
        lock(&self.seen)
            .iter()
            .filter(|(path, stamp)| self.workspace.stamp(path).as_ref() == Some(stamp))
            .map(|(path, stamp)| FileVersion::new(path, stamp.clone()))
            .collect()
    }

    /// Those of `before` that changed during this conversation's own command, and not by another's file tool.
    pub(crate) fn changed_by_own_command(&self, before: &[FileVersion]) -> Vec<FileVersion> {
        let changed = before
            .iter()
            .filter_map(|old| self.version_of(old.path.as_ref()).filter(|now| now != old));
        changed
            .filter(|now| {
                !self
                    .workspace
                    .was_written_by_a_file_tool(now.path.as_ref(), &now.stamp)
            })
            .collect()
    }
}
