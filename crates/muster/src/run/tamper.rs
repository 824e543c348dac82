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
    let Ok(entries) = path.read_dir() else {
        return vec![path.to_owned()];
    };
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
        let content = if metadata.len() <= MOST_BYTES {
            std::fs::read(file).ok()?
        } else {
            Vec::new()
        };
        Some(format!(
            "{} {:o} {}\n",
            file.display(),
            metadata.mode() & 0o111,
            digest(content)
        ))
    };
    digest(
        files_at(path)
            .iter()
            .filter_map(of_file)
            .collect::<String>(),
    )
}

struct Watched {
    path: PathBuf,
    /// None where only the content can tell.
    stamp: Option<Vec<(u64, i64, i64)>>,
    digest: String,
}

#[derive(Default)]
struct Watch {
    /// Taken before the first action that could change anything.
    files: Vec<Watched>,
    actions_under_way: usize,
}

pub(crate) struct Tripwire {
    paths: Vec<PathBuf>,
    watch: Mutex<Watch>,
    trust: Trust,
    /// Holds the digests while an action is under way, so that they outlive a kill.
    mark: PathBuf,
}

impl Tripwire {
    pub fn set(run: &str, workspace: &Path, definition: &super::Definition, home: &Path) -> Self {
        let mut paths = [DEFAULT_FILE, ".git/config", ".git/hooks"]
            .map(|name| workspace.join(name))
            .to_vec();
        paths.extend(
            definition
                .team_file
                .clone()
                .filter(|file| !paths.contains(file)),
        );
        paths.extend(
            definition
                .team
                .agent_files
                .iter()
                .map(|given| workspace.join(given)),
        );
        let trust = Trust::of(workspace, home);
        let mark = trust.marks.join(run);
        let left_by_a_kill = std::fs::read_to_string(&mark).unwrap_or_default();
        let watched = |(path, digest): (&PathBuf, &str)| Watched {
            path: path.clone(),
            stamp: None,
            digest: digest.into(),
        };
        let files = paths
            .iter()
            .zip(left_by_a_kill.lines())
            .map(watched)
            .collect();
        Self {
            paths,
            watch: Mutex::new(Watch {
                files,
                ..Watch::default()
            }),
            trust,
            mark,
        }
    }

    /// Hold this through anything that may write.
    pub fn arm(&self) -> Armed<'_> {
        let mut watch = lock(&self.watch);
        if watch.files.is_empty() {
            let watched = |path: &PathBuf| Watched {
                path: path.clone(),
                stamp: Some(stamp(path)),
                digest: content_digest(path),
            };
            watch.files = self.paths.iter().map(watched).collect();
        }
        watch.actions_under_way += 1;
        if watch.actions_under_way == 1 {
            self.trust.mark(
                &self.mark,
                &watch
                    .files
                    .iter()
                    .map(|file| &*file.digest)
                    .collect::<Vec<_>>()
                    .join("\n"),
            );
        }
        Armed(self)
    }
}

pub(crate) struct Armed<'a>(&'a Tripwire);

impl Drop for Armed<'_> {
    fn drop(&mut self) {
        let mut watch = lock(&self.0.watch);
        watch.actions_under_way -= 1;
        if watch.actions_under_way == 0 {
            let _ = std::fs::remove_file(&self.0.mark);
        }
    }
}

impl Context {
    pub fn check_tripwire(&self) {
        for watched in &mut lock(&self.tripwire.watch).files {
            let before = watched.stamp.replace(stamp(&watched.path));
            if before == watched.stamp || content_digest(&watched.path) == watched.digest {
                continue;
            }
            if watched.path == self.tripwire.trust.file {
                self.tripwire
                    .trust
                    .mark(&self.tripwire.trust.marks.join("changed"), &watched.digest);
            }
            let name = watched
                .path
                .strip_prefix(self.places.main.workspace.root())
                .unwrap_or(&watched.path);
            self.risk(&format!(
                "{} changed during the run; read it before you next use it",
                name.display()
            ));
        }
    }
}

/// Whether a workspace's `muster.yaml` may be used without being named.
pub(crate) struct Trust {
    pub file: PathBuf,
    /// Out of agents' reach. Each file in it starts with a line that has the digest that was trusted.
    marks: PathBuf,
}

impl Trust {
    pub fn of(workspace: &Path, home: &Path) -> Self {
        let marks = home.join("trust").join(format!(
            "{:.16}",
            digest(workspace.as_os_str().as_encoded_bytes())
        ));
        Self {
            file: workspace.join(DEFAULT_FILE),
            marks,
        }
    }

    fn mark(&self, mark: &Path, digests: &str) {
        // The run reports a change that it sees even if no mark can be written.
        let _ = std::fs::create_dir_all(&self.marks).and_then(|()| std::fs::write(mark, digests));
    }

    /// A file that is as it was is trusted again, and so are later edits of it.
    pub fn holds(&self) -> bool {
        let mut marks = files_at(&self.marks)
            .into_iter()
            .filter_map(|mark| std::fs::read_to_string(mark).ok());
        let holds = marks.all(|mark| {
            mark.lines()
                .next()
                .is_none_or(|was| was == content_digest(&self.file))
        });
        if holds {
            self.restore();
        }
        holds
    }

    pub fn restore(&self) {
        let _ = std::fs::remove_dir_all(&self.marks);
    }
}
