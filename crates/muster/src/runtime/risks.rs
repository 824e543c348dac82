//! What agents and the engine have warned of.

use std::sync::{Arc, Mutex};

use indexmap::IndexSet;
use muster_tools::lock;

use crate::store::{Change, Recorder};
use crate::types::text::brief;
use crate::workspace::{WRITE_SETTING, Workdir};

const LONGEST_RISK: usize = 600;

pub(crate) struct Risks {
    known: Mutex<IndexSet<String>>,
    recorder: Arc<Recorder>,
}

impl Risks {
    pub fn new(stored: Vec<String>, recorder: Arc<Recorder>) -> Self {
        Self {
            known: Mutex::new(stored.into_iter().collect()),
            recorder,
        }
    }

    /// Records a risk, unless the run has it already.
    pub fn record(&self, text: &str) {
        let text = brief(text, LONGEST_RISK);
        if lock(&self.known).insert(text.clone()) {
            self.recorder.record(Change::risk(text));
        }
    }

    /// A line to add to a command's output, if the sandbox refused it a write.
    ///
    /// Only a person can change the setting, so the run's first such hint is also a risk.
    pub fn note_denial(&self, workdir: &Workdir, output: &str) -> String {
        let Some(hint) = workdir.denial_hint(output) else {
            return String::new();
        };
        let is_first = !lock(&self.known)
            .iter()
            .any(|risk| risk.contains(WRITE_SETTING));
        if is_first {
            self.record(&hint);
        }
        format!("\n[{hint}]")
    }

    /// Takes in a risk that is stored already.
    pub fn absorb(&self, text: &str) {
        lock(&self.known).insert(text.to_owned());
    }

    pub fn all(&self) -> Vec<String> {
        lock(&self.known).iter().cloned().collect()
    }
}
