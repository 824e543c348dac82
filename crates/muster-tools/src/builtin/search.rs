//! `grep` and `glob`, in process, on the files that git would not ignore.

use std::io;
use std::path::{Path, PathBuf};

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use schemars::JsonSchema;
use serde::Deserialize;

use super::RESULT_BYTES;
use super::walk::{Entry, files};
use crate::{Call, Output, ToolError};

const DEFAULT_MATCHES: usize = 100;
const MOST_CONTEXT_LINES: usize = 100;
const MOST_FILES: usize = 1000;
const SHOWN_LINKS: usize = 5;
const SHOWN_LINE_BYTES: usize = 400;
const LONGEST_LINE: usize = 16 << 20;

/// Find which files contain a regular expression.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub(super) struct GrepParams {
    pattern: String,
    /// File or folder. Default: the workspace.
    path: Option<String>,
    /// Only files like `*.rs`.
    glob: Option<String>,
    max_results: Option<usize>,
    /// Lines around each match.
    context: Option<usize>,
    ignore_case: Option<bool>,
    files_only: Option<bool>,
}

/// List files that match a pattern such as `**/*.py`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub(super) struct GlobParams {
    pattern: String,
    /// Folder. Default: the workspace.
    path: Option<String>,
}

/// Result lines up to a count and a size.
struct Listing {
    text: String,
    lines_left: usize,
    cut: bool,
    skipped_links: Vec<PathBuf>,
}

impl Listing {
    fn new(lines_left: usize) -> Self {
        Self {
            text: String::new(),
            lines_left,
            cut: false,
            skipped_links: Vec::new(),
        }
    }

    /// Says whether the search should go on.
    fn push(&mut self, line: &str) -> bool {
        self.cut = self.lines_left == 0 || self.text.len() > RESULT_BYTES;
        if !self.cut {
            self.lines_left -= 1;
            self.text.extend([line, "\n"]);
        }
        !self.cut
    }

    /// As [`Self::push`], for a line that is no result of its own.
    fn push_context(&mut self, line: &str) -> bool {
        self.cut = self.text.len() > RESULT_BYTES;
        if !self.cut {
            self.text.extend([line, "\n"]);
        }
        !self.cut
    }

    /// Its path if it is a file. A link is noted.
    fn file_of(&mut self, entry: Entry) -> Option<PathBuf> {
        match entry {
            Entry::File(path) => Some(path),
            Entry::Link(path) => {
                self.skipped_links.push(path);
                None
            }
        }
    }

    fn finish(self) -> Output {
        let text = if self.cut {
            self.text + "[cut: there are more; narrow the search]"
        } else if self.text.is_empty() {
            "No matches.".to_owned()
        } else {
            self.text
        };
        if self.skipped_links.is_empty() {
            return Output::text(text);
        }
        let shown = self.skipped_links.iter().take(SHOWN_LINKS);
        let shown: Vec<_> = shown.map(|path| path.to_string_lossy()).collect();
        Output::text(format!(
            "{}\n[{} symlink(s) not followed: {}. Give one as `path` to search it]",
            text.trim_end(),
            self.skipped_links.len(),
            shown.join(", ")
        ))
    }
}

/// Lists what is found in one file, as `grep -n` does.
struct Found<'a> {
    path: &'a Path,
    matcher: &'a RegexMatcher,
    files_only: bool,
    listing: &'a mut Listing,
}

impl Found<'_> {
    fn line(&self, number: Option<u64>, bytes: &[u8], separator: char) -> String {
        let line = String::from_utf8_lossy(bytes);
        let shown = part_that_matches(&line, self.matcher);
        let number = number.unwrap_or_default();
        format!(
            "{}{separator}{number}{separator}{shown}",
            self.path.display()
        )
    }
}

impl Sink for Found<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        if self.files_only {
            self.listing.push(&self.path.to_string_lossy());
            return Ok(false);
        }
        let line = self.line(found.line_number(), found.bytes(), ':');
        Ok(self.listing.push(&line))
    }

    fn context(&mut self, _: &Searcher, near: &SinkContext<'_>) -> io::Result<bool> {
        let line = self.line(near.line_number(), near.bytes(), '-');
        Ok(self.listing.push_context(&line))
    }

    fn context_break(&mut self, _: &Searcher) -> io::Result<bool> {
        Ok(self.listing.push_context("--"))
    }
}

pub(super) fn grep(params: GrepParams, call: Call) -> Result<Output, ToolError> {
    let workspace = &call.session.workspace;
    let matcher = RegexMatcherBuilder::new()
        .multi_line(true)
        .case_insensitive(params.ignore_case == Some(true))
        .crlf(!params.pattern.contains("\\r"))
        .line_terminator(Some(b'\n'))
        .build(&params.pattern)?;
    let files_only = params.files_only == Some(true);
    let context = params
        .context
        .filter(|_| !files_only)
        .unwrap_or_default()
        .min(MOST_CONTEXT_LINES);
    let mut searcher = SearcherBuilder::new()
        .before_context(context)
        .after_context(context)
        .binary_detection(BinaryDetection::quit(0))
        .heap_limit(Some(LONGEST_LINE))
        .build();
    let mut listing = Listing::new(
        params
            .max_results
            .filter(|most| *most > 0)
            .unwrap_or(DEFAULT_MATCHES),
    );
    for entry in files(workspace, params.path.as_deref(), params.glob.as_deref())? {
        let Some(path) = listing.file_of(entry) else {
            continue;
        };
        let Ok((file, _)) = workspace.open_file(&path) else {
            continue;
        };
        let found = Found {
            path: &path,
            matcher: &matcher,
            files_only,
            listing: &mut listing,
        };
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
    let workspace = &call.session.workspace;
    for entry in files(workspace, params.path.as_deref(), Some(&params.pattern))? {
        if let Some(path) = listing.file_of(entry)
            && !listing.push(&path.to_string_lossy())
        {
            break;
        }
    }
    Ok(listing.finish())
}
