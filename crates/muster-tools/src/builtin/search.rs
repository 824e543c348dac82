//! `grep` and `glob`, in process, on the files that git would not ignore.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks};
use schemars::JsonSchema;
use serde::Deserialize;

use super::RESULT_BYTES;
use crate::{Call, Output, ToolError, Workspace};

const DEFAULT_MATCHES: usize = 100;
const MOST_FILES: usize = 1000;
const SHOWN_LINE_BYTES: usize = 400;
const LONGEST_LINE: usize = 16 << 20;

/// Find which files contain a regular expression.
#[derive(Deserialize, JsonSchema)]
pub(super) struct GrepParams {
    pattern: String,
    /// File or folder. Default: the workspace.
    path: Option<String>,
    /// Only files like `*.rs`.
    glob: Option<String>,
    max_results: Option<usize>,
}

/// List files that match a pattern such as `**/*.py`.
#[derive(Deserialize, JsonSchema)]
pub(super) struct GlobParams {
    pattern: String,
    /// Folder. Default: the workspace.
    path: Option<String>,
}

/// Result lines up to a count and a size.
struct Listing {
    text: String,
    room: usize,
    cut: bool,
}

impl Listing {
    fn new(room: usize) -> Self {
        Self {
            text: String::new(),
            room,
            cut: false,
        }
    }

    /// Says whether the search should go on.
    fn push(&mut self, line: &str) -> bool {
        self.cut = self.room == 0 || self.text.len() > RESULT_BYTES;
        if !self.cut {
            self.room -= 1;
            self.text.extend([line, "\n"]);
        }
        !self.cut
    }

    fn finish(self) -> Output {
        match self.cut {
            true => Output::text(self.text + "[cut: there are more; narrow the search]"),
            false if self.text.is_empty() => Output::text("No matches."),
            false => Output::text(self.text),
        }
    }
}

pub(super) fn grep(params: GrepParams, call: Call) -> Result<Output, ToolError> {
    let workspace = &call.session.workspace;
    let matcher = RegexMatcherBuilder::new()
        .multi_line(true)
        .crlf(!params.pattern.contains("\\r"))
        .line_terminator(Some(b'\n'))
        .build(&params.pattern)?;
    let mut searcher = SearcherBuilder::new()
        .binary_detection(BinaryDetection::quit(0))
        .heap_limit(Some(LONGEST_LINE))
        .build();
    let mut listing = Listing::new(
        params
            .max_results
            .filter(|most| *most > 0)
            .unwrap_or(DEFAULT_MATCHES),
    );
    for path in files(workspace, params.path.as_deref(), params.glob.as_deref())? {
        let Ok((file, _)) = workspace.open_file(&path) else {
            continue;
        };
        let found = sinks::Lossy(|number, line: &str| {
            let shown = part_that_matches(line, &matcher);
            Ok(listing.push(&format!("{}:{number}:{shown}", path.display())))
        });
        if let Err(error) = searcher.search_reader(&matcher, file, found) {
            listing.push(&format!(
                "[{} was not searched to its end: {error}]",
                path.display()
            ));
        }
        if listing.cut {
            break;
        }
    }
    Ok(listing.finish())
}

/// The start of a line, or the part around a match that lies further on.
fn part_that_matches<'a>(line: &'a str, matcher: &RegexMatcher) -> &'a str {
    if line.len() <= SHOWN_LINE_BYTES {
        return line.trim_end();
    }
    let late = matcher
        .find(line.as_bytes())
        .ok()
        .flatten()
        .filter(|found| found.end() > SHOWN_LINE_BYTES);
    let start = line.floor_char_boundary(late.map_or(0, |found| {
        found.start().saturating_sub(SHOWN_LINE_BYTES / 4)
    }));
    line[start..line.floor_char_boundary(start + SHOWN_LINE_BYTES)].trim_end()
}

pub(super) fn glob(params: GlobParams, call: Call) -> Result<Output, ToolError> {
    let mut listing = Listing::new(MOST_FILES);
    files(
        &call.session.workspace,
        params.path.as_deref(),
        Some(&params.pattern),
    )?
    .all(|path| listing.push(&path.to_string_lossy()));
    Ok(listing.finish())
}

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

/// The repository's root, unless it ignores the workspace: its rules would then hide every file.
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
fn files<'a>(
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
