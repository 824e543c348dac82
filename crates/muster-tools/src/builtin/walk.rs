//! The files that a search covers: those that git would not ignore.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use crate::{ToolError, Workspace};

/// As in `.gitignore`, a pattern with no slash matches a name at any depth.
fn matcher(pattern: &str) -> Result<GlobMatcher, ToolError> {
    let pattern = if pattern.contains('/') {
        pattern.trim_start_matches("./").to_owned()
    } else {
        format!("**/{pattern}")
    };
    Ok(GlobBuilder::new(&pattern)
        .literal_separator(true)
        .build()?
        .compile_matcher())
}

/// The highest folder whose `.gitignore` applies: the repository's root, unless the repository ignores the
/// workspace, when its rules would hide every file.
fn top_of_ignore_files(root: &Path) -> &Path {
    let Some(top) = root.ancestors().find(|folder| folder.join(".git").exists()) else {
        return root;
    };
    let hides_it = |folder: &Path| {
        let (rules, _) = ignore::gitignore::Gitignore::new(folder.join(".gitignore"));
        rules
            .matched_path_or_any_parents(
                root.strip_prefix(folder).unwrap_or(root).join("any"),
                true,
            )
            .is_ignore()
    };
    if root
        .ancestors()
        .skip(1)
        .filter(|folder| folder.starts_with(top))
        .any(hides_it)
    {
        root
    } else {
        top
    }
}

/// The files under `start`, relative to the workspace and in a fixed order. Symlinks are not followed.
pub(super) fn files<'a>(
    workspace: &'a Workspace,
    start: Option<&str>,
    pattern: Option<&str>,
) -> Result<impl Iterator<Item = PathBuf> + use<'a>, ToolError> {
    let given = start.unwrap_or(".");
    let start: PathBuf = workspace
        .root()
        .join(workspace.resolve(given)?)
        .components()
        .collect();
    if !start.exists() {
        return Err(format!("`{given}` does not exist").into());
    }
    let matcher = pattern
        .filter(|pattern| !pattern.is_empty())
        .map(matcher)
        .transpose()?;
    let mut walk = ignore::WalkBuilder::new(&start);
    walk.hidden(false)
        .require_git(false)
        .parents(false)
        .git_global(false)
        .sort_by_file_path(Path::cmp);
    let top = top_of_ignore_files(workspace.root());
    for folder in start
        .ancestors()
        .skip(1)
        .filter(|folder| folder.starts_with(top))
    {
        walk.current_dir(folder)
            .add_ignore(folder.join(".gitignore"));
    }
    let entries = walk
        .filter_entry(|entry| entry.file_name() != ".git")
        .build()
        .flatten();
    Ok(entries
        .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
        .filter_map(move |entry| {
            let path = entry.path().strip_prefix(workspace.root()).ok()?;
            let from_start = entry.path().strip_prefix(&start).ok()?;
            let wanted = |glob: &GlobMatcher| {
                [path, from_start, entry.path()]
                    .iter()
                    .any(|form| glob.is_match(form))
            };
            matcher.as_ref().is_none_or(wanted).then(|| path.to_owned())
        }))
}
