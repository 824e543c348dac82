//! What the judge found: before the work, and of each version of it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{ProtectedFiles, StartingFiles};
use crate::store::StepKey;
use crate::types::{Check, Evidence, TestResults};

/// How things stood before the first model call.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct StartRecord {
    pub checks: Vec<Check>,
    /// In a shared folder, by command.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tests: BTreeMap<String, TestResults>,
    pub protected: ProtectedFiles,
    pub files: StartingFiles,
}

/// What the work in a shared folder is compared with.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Baseline {
    pub tree: Option<String>,
    pub evidence: Evidence,
}

impl StartRecord {
    pub fn baseline(self) -> Baseline {
        let tree = match self.files {
            // A worktree needs a commit, and without one nothing is known of `uncommitted`.
            StartingFiles::Tree {
                tree, uncommitted, ..
            } => uncommitted.map(|_| tree),
            _ => None,
        };
        let evidence = Evidence {
            tests: self.tests,
            ..Evidence::of(self.checks)
        };
        Baseline { tree, evidence }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct EvidenceRecord {
    pub purpose: StepKey,
    /// What events call the step that it was gathered in.
    #[serde(default)]
    pub label: String,
    /// Whether it was gathered on an empty bench, with nothing that was built for earlier commits.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_fresh: bool,
    pub evidence: Evidence,
}
