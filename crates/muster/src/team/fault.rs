//! A fault in a team, and the words that help to mend it.

use crate::terms::brief;

const LISTED_NAMES: usize = 16;

/// A fault, and the way through the team file to the value that has it.
#[derive(Debug)]
pub(crate) struct Fault {
    /// Keys, list positions, and values in a list.
    pub path: Vec<String>,
    pub message: String,
    pub hint: Option<String>,
}

impl Fault {
    pub fn at(path: &[&str], message: impl Into<String>) -> Self {
        Self {
            path: path.iter().map(|step| (*step).to_owned()).collect(),
            message: message.into(),
            hint: None,
        }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self {
            hint: Some(hint.into()),
            ..self
        }
    }

    /// The message and hint on one line, as a model is told them.
    pub fn sentence(&self) -> String {
        self.hint.as_ref().map_or_else(
            || self.message.clone(),
            |hint| format!("{} ({hint})", self.message),
        )
    }
}

/// A name in a message, short however long it is.
pub(crate) fn quoted(name: &str) -> String {
    format!("`{}`", brief(name, 60))
}

/// The nearest of `known` to `given`, and all of them where they are few.
pub(crate) fn suggestion<'a>(given: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    let comparable = |name: &str| brief(name, 60).to_lowercase();
    let given = comparable(given);
    let scored = known
        .clone()
        .map(|name| (strsim::jaro_winkler(&given, &comparable(name)), name));
    let nearest = scored
        .filter(|(score, _)| *score > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0));
    let mut names: Vec<String> = known
        .take(LISTED_NAMES + 1)
        .map(|name| brief(name, 40))
        .collect();
    if names.len() > LISTED_NAMES {
        names.truncate(5);
        names.push("…".to_owned());
    }
    match nearest {
        Some((_, name)) => format!("did you mean {}? Known: {}", quoted(name), names.join(", ")),
        None => format!("known: {}", names.join(", ")),
    }
}
