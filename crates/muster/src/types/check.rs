//! The result of a command that muster itself ran, to see whether work is done.

use serde::{Deserialize, Serialize};

/// What a check gave.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "describe", derive(ts_rs::TS, utoipa::ToSchema))]
#[non_exhaustive]
pub struct Check {
    /// As it was given.
    pub command: String,
    /// Whether it exited with 0.
    pub passed: bool,
    /// What it printed, cut to 8,000 bytes.
    pub output: String,
}

impl Check {
    /// The command and its output, if it failed.
    pub fn failure(&self) -> Option<String> {
        (!self.passed).then(|| format!("the check `{}` failed:\n{}", self.command, self.output))
    }
}
