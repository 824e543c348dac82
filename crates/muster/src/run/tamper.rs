//! Files in the workspace that decide what runs outside the sandbox.
//!
//! Landlock cannot fence off a part of the workspace, so changes to these are noticed instead of prevented.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use muster_tools::{digest, lock};

use super::Context;
use crate::team::DEFAULT_FILE;

const MOST_BYTES: u64 = 64 << 20;

/// The files at `path`: itself, or those in it.
fn files_at(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = path.read_dir() else { return vec![path.to_owned()] };
    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    files.sort();
    files
}

/// Cheap to take, and different after any write.
fn stamp(path: &Path) -> Vec<(u64, i64, i64)> {
    files_at(path)
        .iter()
        .filter_map(|file| file.metadata().ok())
        .map(|m| (m.ino(), m.ctime(), m.ctime_nsec()))
        .collect()
}

fn content_digest(path: &Path) -> String {
    let of_file = |file: &PathBuf| {
        let metadata = file.metadata().ok().filter(|metadata| metadata.is_file())?;
        let content = if metadata.len() <= MOST_BYTES { std::fs::read(file).ok()? } else { Vec::new() };
        Some(format!("{} {:o} {}\n", file.display(), metadata.mode() & 0o111, digest(content)))
    };
    digest(files_at(path).iter().filter_map(of_file).collect::<String>())
}

struct Watched {
    path: PathBuf,
    stamp: Vec<(u64, i64, i64)>,
    digest: String,
}

pub(crate) struct Tripwire {
    paths: Vec<PathBuf>,
    /// Taken before the first action that could change anything.
    watched: Mutex<Option<Vec<Watched>>>,
    trust: Trust,
}

impl Tripwire {
    pub fn set(workspace: &Path, definition: &super::Definition, home: &Path) -> Self {
        let mut paths = [DEFAULT_FILE, ".git/config", ".git/hooks"].map(|name| workspace.join(name)).to_vec();
        paths.extend(definition.team_file.clone().filter(|file| !paths.contains(file)));
        paths.extend(definition.team.agent_files.iter().map(|given| workspace.join(given)));
        Self { paths, watched: Mutex::default(), trust: Trust::of(workspace, home) }
    }

    /// Call before anything that may write.
    pub fn arm(&self) {
        let watch = |path: &PathBuf| Watched { path: path.clone(), stamp: stamp(path), digest: content_digest(path) };
        lock(&self.watched).get_or_insert_with(|| self.paths.iter().map(watch).collect());
    }
}

impl Context {
    pub fn check_tripwire(&self) {
        for watched in lock(&self.tripwire.watched).iter_mut().flatten() {
            let before = std::mem::replace(&mut watched.stamp, stamp(&watched.path));
            if before == watched.stamp || content_digest(&watched.path) == watched.digest {
                continue;
            }
            if watched.path == self.tripwire.trust.file {
                self.tripwire.trust.withdraw(&watched.digest);
            }
            let name = watched.path.strip_prefix(self.places.main.workspace.root()).unwrap_or(&watched.path);
            self.risk(&format!("{} changed during the run; read it before you next use it", name.display()));
        }
    }
}

/// Whether a workspace's `muster.yaml` may be used without being named. The mark is kept out of agents' reach.
pub(crate) struct Trust {
    pub file: PathBuf,
    mark: PathBuf,
}

impl Trust {
    pub fn of(workspace: &Path, home: &Path) -> Self {
        let mark = home.join(format!("changed-{:.16}", digest(workspace.as_os_str().as_encoded_bytes())));
        Self { file: workspace.join(DEFAULT_FILE), mark }
    }

    fn withdraw(&self, trusted_digest: &str) {
        // The run reports the risk even if the mark cannot be written.
        let _ = std::fs::write(&self.mark, trusted_digest);
    }

    /// A file that has been put back as it was is trusted again.
    pub fn holds(&self) -> bool {
        std::fs::read_to_string(&self.mark).map_or(true, |trusted| trusted == content_digest(&self.file))
    }

    pub fn restore(&self) {
        let _ = std::fs::remove_file(&self.mark);
    }
}
