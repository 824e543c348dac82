//! Patterns such as `cargo test*`, and whether a command line runs only what they match.

use crate::command_line::{PlainCommand, plain_commands};

/// Patterns for commands. `*` stands for any part of a word, and at the end also for any further words.
#[derive(Debug, Default)]
pub struct CommandPatterns(Vec<PlainCommand>);

impl CommandPatterns {
    /// The error is the first pattern that is not one plain command.
    pub fn new(patterns: &[String]) -> Result<Self, &str> {
        let mut commands = Vec::new();
        for pattern in patterns {
            match plain_commands(pattern) {
                Some(parsed) if parsed.len() == 1 => commands.extend(parsed),
                _ => return Err(pattern),
            }
        }
        Ok(Self(commands))
    }

    /// Whether each of the line's commands matches, with no substitution and no redirection to a file.
    pub fn allow(&self, line: &str) -> bool {
        let is_allowed =
            |command: &PlainCommand| self.0.iter().any(|pattern| matches(pattern, command));
        !self.0.is_empty()
            && plain_commands(line)
                .is_some_and(|commands| !commands.is_empty() && commands.iter().all(is_allowed))
    }
}

fn matches(pattern: &PlainCommand, command: &PlainCommand) -> bool {
    let is_open_ended = pattern.words.last().is_some_and(|last| last.ends_with('*'));
    let required = match pattern.words.split_last() {
        Some((last, before)) if last == "*" => before,
        _ => &pattern.words,
    };
    let has_enough = match is_open_ended {
        true => command.words.len() >= required.len(),
        false => command.words.len() == required.len(),
    };
    // Or `ls*` would match `ls/../script`.
    let depth = |words: &[String]| words.first().map(|name| name.matches('/').count());
    let is_same_place = required.is_empty() || depth(required) == depth(&command.words);
    let mut pairs = required.iter().zip(&command.words);
    pattern.assignments == command.assignments
        && has_enough
        && is_same_place
        && pairs.all(|(wanted, word)| matches_word(wanted, word))
}

fn matches_word(pattern: &str, word: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else {
        return pattern == word;
    };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = word
        .strip_prefix(start)
        .and_then(|word| word.strip_suffix(end));
    let after_each = |between| {
        let mut parts = middle.split('*');
        parts.try_fold(between, |left: &str, part| Some(left.split_once(part)?.1))
    };
    between.and_then(after_each).is_some()
}
