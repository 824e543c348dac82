//! Whether a workspace's `muster.yaml` may be used without being named.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use muster_tools::digest;

use crate::team::DEFAULT_FILE;

const MOST_BYTES: u64 = 64 << 20;

/// The files at `path`: itself, or those in it.
pub(super) fn files_at(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = path.read_dir() else {
        return vec![path.to_owned()];
    };
    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    files.sort();
    files
}

pub(super) fn content_digest(path: &Path) -> String {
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

pub(crate) struct Trust {
    pub file: PathBuf,
    /// Out of agents' reach. The first line of each file in it is a digest that the team file once had.
    marks: PathBuf,
}

impl Trust {
    pub fn of(workspace: &Path, home: &Path) -> Self {
        let name = format!("{:.16}", digest(workspace.as_os_str().as_encoded_bytes()));
        Self {
            file: workspace.join(DEFAULT_FILE),
            marks: home.join("trust").join(name),
        }
    }

    pub(super) fn mark_path(&self, name: &str) -> PathBuf {
        self.marks.join(name)
    }

    pub(super) fn write_mark(&self, name: &str, digests: &str) {
        // The run reports a change that it sees even if no mark can be written.
        let _ = std::fs::create_dir_all(&self.marks)
            .and_then(|()| std::fs::write(self.mark_path(name), digests));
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
