//! The command sessions that are open in a run, by the step that each belongs to.
//!
//! A session outlasts a wait at a gate, so that a server started before the gate is there after it.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use muster_tools::{Session, lock};

use super::Workdir;
use crate::store::StepKey;

/// Each key ends in `/`, so that a step's session and those of the steps inside it are one range.
#[derive(Default)]
pub(crate) struct Sessions {
    open: Mutex<BTreeMap<String, Arc<Session>>>,
    /// The outside agents between two stretches of work. Dropping one kills it.
    parked: Mutex<BTreeMap<String, Box<dyn Any + Send>>>,
}

impl Sessions {
    pub fn is_open(&self, step: &StepKey) -> bool {
        lock(&self.open).contains_key(&format!("{step}/"))
    }

    pub fn open(&self, step: &StepKey, workdir: &Workdir) -> Arc<Session> {
        let mut sessions = lock(&self.open);
        let session = sessions
            .entry(format!("{step}/"))
            .or_insert_with(|| Arc::new(workdir.new_session()));
        session.clone()
    }

    /// Keeps a step's outside agent for as long as its session.
    pub fn park(&self, step: &StepKey, agent: impl Any + Send) {
        lock(&self.parked).insert(format!("{step}/"), Box::new(agent));
    }

    pub fn unpark<T: Any>(&self, step: &StepKey) -> Option<T> {
        let parked = lock(&self.parked).remove(&format!("{step}/"))?;
        parked.downcast().ok().map(|agent| *agent)
    }

    pub fn parked_agents(&self) -> usize {
        lock(&self.parked).len()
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
        lock(&self.parked)
            .extract_if(inside.clone(), |_, _| true)
            .for_each(drop);
        lock(&self.open)
            .extract_if(inside, |_, _| true)
            .map(|(_, session)| session)
            .collect()
    }

    pub async fn end_all(&self) {
        lock(&self.parked).clear();
        let sessions = std::mem::take(&mut *lock(&self.open));
        join_all(sessions.values().map(|session| session.end())).await;
    }
}
