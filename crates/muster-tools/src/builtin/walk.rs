//! The files that a search covers: those that git would not ignore.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use ignore::DirEntry;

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

/// Folders, files and symlinks, in a fixed order.
fn entries_under(workspace: &Workspace, start: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    let mut walk = ignore::WalkBuilder::new(start);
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
    walk.filter_entry(|entry| entry.file_name() != ".git")
        .build()
        .flatten()
}

impl Workspace {
    /// The root and all in it that git would not ignore, in a fixed order. Symlinks are not followed.
    pub fn entries(&self) -> impl Iterator<Item = DirEntry> + use<> {
        entries_under(self, self.root())
    }

    /// The highest folder whose `.gitignore` applies to this one.
    pub fn top_of_ignore_files(&self) -> &Path {
        top_of_ignore_files(self.root())
    }
}

/// What a search meets, relative to the workspace.
pub(super) enum Entry {
    File(PathBuf),
    /// A symlink that may lead to files that are wanted. Following it could loop, or leave the workspace.
    Link(PathBuf),
}

/// What is under `start`, in a fixed order.
pub(super) fn files<'a>(
    workspace: &'a Workspace,
    start: Option<&str>,
    pattern: Option<&str>,
) -> Result<impl Iterator<Item = Entry> + use<'a>, ToolError> {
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
    Ok(entries_under(workspace, &start).filter_map(move |entry| {
        let path = entry.path().strip_prefix(workspace.root()).ok()?;
        let from_start = entry.path().strip_prefix(&start).ok()?;
        let wanted = |glob: &GlobMatcher| {
            [path, from_start, entry.path()]
                .iter()
                .any(|form| glob.is_match(form))
        };
        let is_wanted = matcher.as_ref().is_none_or(wanted);
        let kind = entry.file_type()?;
        if kind.is_symlink() {
            (is_wanted || entry.path().is_dir()).then(|| Entry::Link(path.to_owned()))
        } else {
            (is_wanted && kind.is_file()).then(|| Entry::File(path.to_owned()))
        }
    }))
}
