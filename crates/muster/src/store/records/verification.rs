//! What the run's own checks and `protect` gave: before the work, and each time that it was at rest.

use serde::{Deserialize, Serialize};

use super::{ProtectedFiles, StartingFiles};
use crate::types::Check;

/// How things stood before the first model call.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct StartRecord {
    pub checks: Vec<Check>,
    pub protected: ProtectedFiles,
    pub files: StartingFiles,
}

/// Stored before a verification starts, so that one which was cut goes on only if nothing changed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct VerificationPlan {
    pub epoch: u32,
    /// Of all tasks together.
    pub attempts: u32,
    pub fingerprint: String,
    pub checks: Vec<String>,
    /// The checks of tasks that passed before the last write.
    pub task_checks: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Verification {
    /// The run's own.
    pub checks: Vec<Check>,
    /// Checks that passed for a task and fail now, each with that task's id.
    pub broken: Vec<(String, Check)>,
    /// The protected files that differ from the start.
    #[serde(skip)]
    pub protected: Vec<String>,
    /// Of the files as the checks left them.
    pub fingerprint: String,
}
