//! Naming and claiming a folder under `runs/` in the workspace.

use std::io;
use std::path::Path;

use muster_tools::Workspace;

const MARK: &str = "# Written by muster run";
const SLUG_WORDS: usize = 6;
const SLUG_BYTES: usize = 40;

/// Letters and digits of any script joined by hyphens: safe as a folder, a branch and a shell word.
pub(crate) fn slug_of(text: &str) -> String {
    let lowered = text.to_lowercase();
    let words = lowered
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty());
    let slug = words.take(SLUG_WORDS).collect::<Vec<_>>().join("-");
    let slug = slug[..slug.floor_char_boundary(SLUG_BYTES)].trim_end_matches('-');
    if slug.is_empty() { "task" } else { slug }.to_owned()
}

/// The `.gitignore` of a folder that belongs to a run.
pub(super) fn mark_of(run: &str) -> String {
    format!("{MARK} {run}\n*\n")
}

pub(super) fn is_a_run_folder(folder: &Path) -> bool {
    std::fs::read_to_string(folder.join(".gitignore")).is_ok_and(|text| text.starts_with(MARK))
}

/// Makes the folder in one step with the run's mark in it, and says whether the folder is that run's.
pub(crate) fn claim_run_folder(
    workspace: &Workspace,
    run: &str,
    folder: &Path,
) -> io::Result<bool> {
    let mark = mark_of(run);
    if folder.symlink_metadata().is_err() {
        let draft = Path::new("runs").join(format!(".{run}"));
        workspace.write(&draft.join(".gitignore"), mark.as_bytes())?;
        let draft = workspace.root().join(draft);
        if let Err(error) = std::fs::rename(&draft, folder) {
            std::fs::remove_dir_all(&draft)?;
            return if folder.exists() {
                Ok(false)
            } else {
                Err(error)
            };
        }
    }
    Ok(std::fs::read_to_string(folder.join(".gitignore")).is_ok_and(|found| found == mark))
}

#[cfg(test)]
mod tests {
    use super::slug_of;

    #[test]
    fn any_text_gives_a_short_safe_slug() {
        assert_eq!(
            slug_of("Fix the ../../etc bug; rm -rf / now and more"),
            "fix-the-etc-bug-rm-rf"
        );
        assert_eq!(slug_of("--force @{x}.lock"), "force-x-lock");
        assert_eq!(slug_of("🎉 \0\n..."), "task");
        assert_eq!(
            slug_of(&"做一个应用".repeat(99)),
            "做一个应用做一个应用做一个"
        );
    }
}
