//! The command sessions that are open in a run, by the step that each belongs to.
//!
//! A session outlasts a wait at a gate, so that a server started before the gate is there after it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use muster_tools::{Session, lock};

use super::Workdir;
use crate::store::StepKey;

/// Each key ends in `/`, so that a step's session and those of the steps inside it are one range.
#[derive(Default)]
pub(crate) struct Sessions(Mutex<BTreeMap<String, Arc<Session>>>);

impl Sessions {
    pub fn is_open(&self, step: &StepKey) -> bool {
        lock(&self.0).contains_key(&format!("{step}/"))
    }

    pub fn open(&self, step: &StepKey, workdir: &Workdir) -> Arc<Session> {
        let mut sessions = lock(&self.0);
        let session = sessions
            .entry(format!("{step}/"))
            .or_insert_with(|| Arc::new(workdir.new_session()));
        session.clone()
    }

    /// Ends the session of this step, and those of the conversations that it started.
    pub async fn end(&self, step: &StepKey) {
        for session in self.take(step) {
            session.end().await;
        }
    }

    /// Dropping them kills their processes too, but does not wait.
    pub fn take(&self, step: &StepKey) -> Vec<Arc<Session>> {
        // `0` is the character after `/`.
        let inside = format!("{step}/")..format!("{step}0");
        lock(&self.0)
            .extract_if(inside, |_, _| true)
            .map(|(_, session)| session)
            .collect()
    }

    pub async fn end_all(&self) {
        let sessions = std::mem::take(&mut *lock(&self.0));
        join_all(sessions.values().map(|session| session.end())).await;
    }
}
