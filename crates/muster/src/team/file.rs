//! Reading a team file. JSON is read as the YAML that it is.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_saphyr::{Error as YamlError, Options, UserMessageFormatter};

use super::locate::Outline;
use super::{Overrides, Problem, Task, Team, quoted, suggestion};
use crate::types::TeamError;
use crate::types::text::brief;

/// The team file that is used where none is named.
pub(crate) const DEFAULT_FILE: &str = "muster.yaml";
const MOST_BYTES: usize = 32 << 20;
/// More than a file of the largest size holds unless aliases multiply it.
const MOST_NODES: usize = 8_000_000;

const UNTAUGHT_KEYS: [&str; 6] = [
    "title",
    "assignee",
    "depends",
    "provider",
    "team",
    "orchestrator",
];

/// The text that a team was read from, kept to put a line number on problems found later.
pub(crate) struct Source {
    pub name: Option<PathBuf>,
    pub path: Option<PathBuf>,
    pub text: String,
}

impl std::fmt::Debug for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.name.fmt(f)
    }
}

pub(super) fn load(path: &Path, name: &Path) -> Result<Team, TeamError> {
    parse(Source {
        name: Some(name.to_owned()),
        path: std::path::absolute(path).ok(),
        text: read_text(path, name)?,
    })
}

/// An error about a file as a whole.
pub(super) fn refusal(name: &Path, message: String) -> TeamError {
    TeamError {
        file: Some(name.to_owned()),
        position: None,
        message,
        hint: None,
    }
}

pub(super) fn read_text(path: &Path, name: &Path) -> Result<String, TeamError> {
    let refused = |message: String| refusal(name, message);
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| refused(format!("cannot be read: {error}")))?;
    if bytes.len() > MOST_BYTES {
        return Err(refused("is larger than the limit of 32 MiB".to_owned()));
    }
    String::from_utf8(bytes).map_err(|_| refused("is not UTF-8 text; save it as UTF-8".to_owned()))
}

pub(super) fn options() -> Options {
    serde_saphyr::options! {
        with_snippet: false,
        emit_comments: false,
        // Otherwise `enum: [yes, no]` in a schema would turn into booleans.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        budget: serde_saphyr::budget! {
            max_events: MOST_NODES * 2,
            max_nodes: MOST_NODES,
            max_aliases: 1_000_000,
            max_merge_keys: 1_000_000,
            enforce_alias_anchor_ratio: false,
        },
    }
}

pub(super) fn parse(source: Source) -> Result<Team, TeamError> {
    let read: Result<Option<Team>, _> =
        serde_saphyr::from_str_with_options(&source.text, options());
    let mut team = read
        .map_err(|error| explain(&error, &source))?
        .unwrap_or_default();
    restore_decimal_ids(&mut team.tasks, &source.text);
    Task::settle_names(&mut team.tasks);
    team.source = Some(Arc::new(source));
    team.take_up_open_multi_agent_keys()
        .and_then(|()| team.take_up_pasted_servers())
        .map_err(|problem| team.explain(problem))?;
    // Only a stored run has these.
    team.from_config.clear();
    team.in_file = Overrides::all_of(&team);
    Ok(team)
}

/// `depends_on: 1.10` reaches its reader as the number 1.1, which would name another task.
fn restore_decimal_ids(tasks: &mut [Task], text: &str) {
    let outline = std::cell::LazyCell::new(|| Outline::of(text));
    for (index, task) in tasks.iter_mut().enumerate() {
        if let [only] = task.depends_on.as_mut_slice()
            && only.contains('.')
            && let Ok(number) = only.parse::<f64>()
            && let Some(outline) = &*outline
            && let Some(written) = outline
                .find(&["tasks", &index.to_string(), "depends_on"])
                .written_in(text)
            && written.parse() == Ok(number)
        {
            written.clone_into(only);
        }
    }
}

pub(super) fn explain(error: &YamlError, source: &Source) -> TeamError {
    let position = error
        .location()
        .map(|location| (location.line(), location.column()));
    let (message, hint) = match error.original_error() {
        YamlError::SerdeUnknownField {
            field, expected, ..
        } => {
            // The other spellings are read, but not taught.
            let taught = |key: &&str| {
                !key.contains(|c: char| c.is_uppercase() || c == '$')
                    && !UNTAUGHT_KEYS.contains(key)
            };
            (
                format!("unknown key {}", quoted(field)),
                Some(suggestion(field, expected.iter().copied().filter(taught))),
            )
        }
        YamlError::SerdeUnknownVariant {
            variant, expected, ..
        } => (
            format!("unknown value {}", quoted(variant)),
            Some(suggestion(variant, expected.iter().copied())),
        ),
        other => {
            let rendered = other.render_with_formatter(&UserMessageFormatter);
            let message = rendered
                .rsplit_once(" at line ")
                .map_or(&*rendered, |(message, _)| message);
            let line = position
                .and_then(|(line, _)| source.text.lines().nth((line as usize).checked_sub(1)?));
            let hint = if message.contains("mapping values are not allowed") {
                Some("put quotes around text that contains `: `")
            } else {
                line.filter(|line| line.starts_with("sandbox"))
                    .map(|_| "no team file can turn the sandbox off")
            };
            let is_about_a_count = ["invalid u32", "invalid u64", "invalid usize"]
                .iter()
                .any(|start| message.starts_with(start));
            let message = if is_about_a_count {
                "expected a whole number, 0 or more, without quotes"
            } else {
                message
            };
            (
                brief(&message.replace("mapping start", "`key: value` pairs"), 200),
                hint.map(str::to_owned),
            )
        }
    };
    TeamError {
        file: source.name.clone(),
        position,
        message,
        hint,
    }
}

impl Team {
    /// Adds the file and line to a problem.
    pub(crate) fn explain(&self, problem: Problem) -> TeamError {
        let source = self.source.as_deref();
        let path: Vec<&str> = problem.path.iter().map(String::as_str).collect();
        let position = source.and_then(|source| Outline::of(&source.text)?.position_of(&path));
        // A problem with no place in the file came from a builder method.
        let file = source
            .and_then(|source| source.name.clone())
            .filter(|_| position.is_some());
        TeamError {
            file,
            position,
            message: problem.message,
            hint: problem.hint,
        }
    }
}
