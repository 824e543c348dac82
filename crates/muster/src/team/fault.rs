//! A fault in a team, and the words that help to mend it.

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
