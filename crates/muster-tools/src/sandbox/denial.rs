//! Telling from a command's output that the sandbox refused it a write. No system reports that to muster.

use std::path::{Component, Path, PathBuf};

use rustix::fs::Access;

use super::Sandbox;

/// Landlock gives `EACCES`, and Seatbelt `EPERM`.
const DENIALS: [&str; 3] = [
    "permission denied",
    "operation not permitted",
    "accessdeniedexception",
];
/// Rust programs name the path this many lines above the cause.
const LINES_TO_THE_CAUSE: usize = 3;

/// Whether a line of output says that access was refused.
pub fn reads_as_denial(line: &str) -> bool {
    let line = line.to_lowercase();
    DENIALS.iter().any(|words| line.contains(words))
}

/// The last one first, since a message starts with the program's name.
fn paths_in(line: &str) -> impl Iterator<Item = &str> {
    let is_quoted = line.contains(['\'', '"', '`', '‘']);
    let parts = line.rsplit(move |c| ":'\"`‘’".contains(c) || (c == ' ' && !is_quoted));
    parts
        .map(str::trim)
        .filter(|part| part.starts_with('/') || part.starts_with("../"))
}

/// With links followed as far as it exists, and that part of it.
fn resolve(path: &Path) -> Option<(PathBuf, PathBuf)> {
    path.ancestors().find_map(|start| {
        let existing = start.canonicalize().ok()?;
        let rest = path.strip_prefix(start).ok()?.components();
        let names = rest.filter(|part| matches!(part, Component::Normal(_)));
        Some((existing.components().chain(names).collect(), existing))
    })
}

impl Sandbox {
    /// The path that a command in `folder` was kept from writing, where opening it to commands would help.
    pub fn refused_write(&self, output: &str, folder: &Path) -> Option<PathBuf> {
        if !self.policy.enforced {
            return None;
        }
        let lines: Vec<&str> = output.lines().collect();
        let denials = (0..lines.len()).filter(|index| reads_as_denial(lines[*index]));
        let messages = denials.flat_map(|index| {
            let above = if lines[index].contains("(os error") {
                LINES_TO_THE_CAUSE
            } else {
                0
            };
            lines[index.saturating_sub(above)..=index].iter().rev()
        });
        let mut paths = messages.flat_map(|line| paths_in(line)).peekable();
        paths.peek()?;
        let unopened = self.open_already_or_never();
        paths.find_map(|path| {
            let (path, existing) = resolve(&folder.join(path))?;
            let can = |access| rustix::fs::access(&existing, access).is_ok();
            let is_a_program = existing.is_file() && can(Access::EXEC_OK);
            let would_help =
                can(Access::WRITE_OK) && !unopened.iter().any(|other| path.starts_with(other));
            (would_help && !is_a_program).then_some(path)
        })
    }

    /// Whether a folder holds no place for credentials or settings, as the user's home and `~/.config` do.
    pub fn could_open(&self, folder: &Path) -> bool {
        let places = self.policy.hidden_places();
        let mut guarded = places.iter().filter_map(|place| resolve(place));
        !guarded.any(|(place, _)| place.starts_with(folder))
    }

    fn open_already_or_never(&self) -> Vec<PathBuf> {
        let mut paths = self.policy.hidden_paths();
        paths.extend(
            self.policy
                .writable_paths()
                .flat_map(|path| path.canonicalize()),
        );
        paths.extend(self.checkout.iter().map(|checkout| checkout.folder.clone()));
        paths.extend(["/dev", "/proc", "/sys"].map(PathBuf::from));
        paths
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Policy;

    #[test]
    fn the_path_is_found_in_common_messages_unless_opening_it_would_not_help() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let [work, state] = ["work", "state"].map(|name| root.join(name));
        for folder in [&work, &state] {
            std::fs::create_dir(folder).unwrap();
        }
        let sandbox = Sandbox::new(Policy {
            enforced: true,
            writable: vec![work.clone()],
            state,
            ..Policy::default()
        });
        let cases = [
            ("bash: line 1: ROOT/a: Permission denied", Some("a")),
            ("touch: ROOT/a: Operation not permitted", Some("a")),
            (
                "/bin/sh: 1: cannot create ../a: Permission denied",
                Some("a"),
            ),
            (
                "mkdir: cannot create directory ‘ROOT/a b’: Permission denied",
                Some("a b"),
            ),
            (
                "PermissionError: [Errno 13] Permission denied: 'ROOT/a/b'",
                Some("a/b"),
            ),
            (
                "Error: EACCES: permission denied, mkdir 'ROOT/a'",
                Some("a"),
            ),
            (
                "error: failed to create `ROOT/a`\n\nCaused by:\n  Permission denied (os error 13)",
                Some("a"),
            ),
            ("cat: ROOT/state/journal.db: Permission denied", None),
            ("/bin/sh: 1: ROOT/work/script: Permission denied", None),
            ("git@example.com: Permission denied (publickey).", None),
            ("wrote ROOT/a", None),
        ];

        for (message, expected) in cases {
            let output = message.replace("ROOT", root.to_str().unwrap());
            let expected = expected.map(|name| root.join(name));
            assert_eq!(sandbox.refused_write(&output, &work), expected, "{message}");
        }
    }
}
