//! The notes that a project keeps for agents: `AGENTS.md`, or `CLAUDE.md` in a folder that has none.

use std::path::{Path, PathBuf};

use muster_tools::Workspace;

use crate::runtime::Risks;

const NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
const NESTED_BYTES: u64 = 8000;

/// The notes of `folder`, which is relative to `files`.
fn file_in(files: &Workspace, folder: &Path) -> Option<PathBuf> {
    NAMES
        .iter()
        .map(|name| folder.join(name))
        .find(|file| files.root().join(file).exists())
}

fn section(files: &Workspace, file: &Path, title: &str, limit: u64) -> Option<String> {
    let text = files.start_of(file.to_str()?, limit)?;
    let may_be_cut = text.len() as u64 >= limit / 10 * 9;
    let ending = if may_be_cut {
        "\n[it may go on; read the file for the rest]"
    } else {
        ""
    };
    Some(match text.trim() {
        "" => String::new(),
        text => format!("\n\n## {title}\n{text}{ending}"),
    })
}

/// The notes from the repository's root down to the workspace, in about `limit` bytes together.
pub(super) fn opening_notes(workspace: &Workspace, limit: u64, risks: &Risks) -> String {
    let repository = Workspace::open(workspace.top_of_ignore_files());
    let top = repository.as_ref().unwrap_or(workspace);
    let inside = workspace
        .root()
        .strip_prefix(top.root())
        .unwrap_or(Path::new(""));
    let mut left = limit;
    let mut sections = Vec::new();
    // From the workspace upwards, so that the nearest notes are the last to be cut.
    for (levels_up, folder) in inside.ancestors().enumerate() {
        let Some(file) = file_in(top, folder) else {
            continue;
        };
        let name = format!(
            "{}{}",
            "../".repeat(levels_up),
            file.file_name().unwrap_or_default().display()
        );
        match section(top, &file, &format!("The project's {name}"), left) {
            Some(text) => {
                left = left.saturating_sub(text.len() as u64);
                sections.push(text);
            }
            None => risks.record(&format!(
                "{name} was left out, because it is not a UTF-8 text file inside the project"
            )),
        }
    }
    sections.reverse();
    sections.concat()
}

/// The notes in the folders between the workspace and `file` that are not among `shown`, and their text.
pub(super) fn nested_notes(
    workspace: &Workspace,
    file: &Path,
    shown: &[PathBuf],
) -> (Vec<PathBuf>, String) {
    let folders = file
        .ancestors()
        .skip(1)
        .filter(|folder| !folder.as_os_str().is_empty());
    let mut new: Vec<PathBuf> = folders
        .filter_map(|folder| file_in(workspace, folder))
        .collect();
    new.retain(|notes| !shown.contains(notes));
    new.reverse();
    let unread = new.iter().filter(|notes| *notes != file);
    let text_of = |notes: &PathBuf| {
        let title = format!(
            "Not part of that file: the project's notes for its folder, from {}",
            notes.display()
        );
        section(workspace, notes, &title, NESTED_BYTES)
    };
    let text = unread.filter_map(text_of).collect();
    (new, text)
}
