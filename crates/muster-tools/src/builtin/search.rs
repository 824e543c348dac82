//! `grep` and `glob`, in process, on the files that git would not ignore.

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks};
use schemars::JsonSchema;
use serde::Deserialize;

use super::RESULT_BYTES;
use super::walk::files;
use crate::{Call, Output, ToolError};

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
    lines_left: usize,
    cut: bool,
}

impl Listing {
    fn new(lines_left: usize) -> Self {
        Self {
            text: String::new(),
            lines_left,
            cut: false,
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

    fn finish(self) -> Output {
        if self.cut {
            Output::text(self.text + "[cut: there are more; narrow the search]")
        } else if self.text.is_empty() {
            Output::text("No matches.")
        } else {
            Output::text(self.text)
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
    let workspace = &call.session.workspace;
    for path in files(workspace, params.path.as_deref(), Some(&params.pattern))? {
        if !listing.push(&path.to_string_lossy()) {
            break;
        }
    }
    Ok(listing.finish())
}
