//! What a run takes over from an earlier one. It is all copied, so either can be deleted alone.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Baseline;
use crate::team::Overrides;
use crate::types::{Assessment, Risk};

/// What tells a run's team from its team file.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct RunOptions {
    pub overrides: Overrides,
    pub model_in_file: Vec<String>,
    /// The team's `allow` patterns that came from the person's own config, which may withdraw them.
    pub allowed_by_config: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Origin {
    pub parent: String,
    /// The runs that it follows up, oldest first.
    pub history: Vec<EarlierRun>,
    /// Whether its team's tasks are an earlier coordinator's plan.
    pub keeps_a_plan: bool,
    /// What the person who approved that plan said.
    pub plan_note: Option<String>,
    /// The agents' own models, where the rerun was given another.
    pub own_models: BTreeMap<String, Vec<String>>,
    /// The commit that protected files are held to, where a delivery goes on from one that was not done.
    pub protected_base: Option<String>,
    /// The ids of its tasks that an earlier coordinator added to a team file's.
    pub added_tasks: Vec<String>,
    /// In a shared folder, the files that earlier runs changed, each as it was before.
    pub files_before: FileVersions,
    /// Of the earlier work that a merge of this run would bring too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unmerged: Option<Assessment>,
    /// In a shared folder, the start of an earlier run whose work is there and has not passed the judge.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Baseline>,
    /// The commit before that work, as things stood when this run began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root: Option<String>,
    /// The last of the commits that a rerun keeps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept_tip: Option<String>,
    /// Of the earlier runs whose work it keeps.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub risks: Vec<Risk>,
    /// They become its first risks.
    pub warnings: Vec<String>,
}

/// Git's hash of each file, or `None` where there was no such file.
pub(crate) type FileVersions = BTreeMap<String, Option<String>>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct EarlierRun {
    pub goal: String,
    /// Why it was not done, if it was not.
    pub failure: Option<String>,
    pub answer: String,
    pub changed_files: String,
    /// What a person told it on the way.
    pub guidance: String,
    /// Of its tasks. Only the newest run keeps them.
    pub results: String,
}

/// A done task that a rerun does not do again.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct KeptTask {
    pub id: String,
    pub agent: String,
    pub output: Arc<str>,
    pub structured: Option<Value>,
    /// The run that did the work.
    pub done_in: String,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cost_usd: Option<f64>,
    /// Its commit, on the new branch if `is_on_the_branch`, and otherwise one whose changes the base has.
    pub commit: Option<String>,
    pub is_on_the_branch: bool,
    /// Its checks that could fail at the end of that run and be only a risk.
    pub excused_checks: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub assessment: Option<Box<Assessment>>,
}
