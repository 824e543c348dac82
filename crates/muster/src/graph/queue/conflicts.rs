//! Conflicts: keeping a settled one from coming back, and those that leave no markers, in a binary
//! file or between a change and a deletion.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use muster_tools::lock;
use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

use super::MergeQueue;
use super::landing::Entry;
use crate::store::records::{Conflict, LandingRefusal, QueueRecord};
use crate::types::Halt;
use crate::types::text::{brief, quoted};

/// More would not fit a command line.
const NAMED_FILES: usize = 100;

/// While a task settles a conflict, no other lands a change to its files.
#[derive(Default)]
pub(super) struct FileClaims(Mutex<HashMap<String, Arc<RwLock<()>>>>);

impl FileClaims {
    /// Always in one order, so that no two tasks wait for each other.
    fn locks(&self, files: Vec<String>) -> Vec<Arc<RwLock<()>>> {
        let mut locks = lock(&self.0);
        let files = BTreeSet::from_iter(files).into_iter();
        files
            .map(|file| locks.entry(file).or_default().clone())
            .collect()
    }

    pub async fn claim(&self, files: Vec<String>) -> Vec<OwnedRwLockWriteGuard<()>> {
        let mut held = Vec::new();
        for file in self.locks(files) {
            held.push(file.write_owned().await);
        }
        held
    }

    /// Waits until nobody claims these files, and keeps it so.
    pub async fn share(&self, files: Vec<String>) -> Vec<OwnedRwLockReadGuard<()>> {
        let mut held = Vec::new();
        for file in self.locks(files) {
            held.push(file.read_owned().await);
        }
        held
    }
}

impl Conflict {
    /// For the task's author.
    pub(super) fn explained(&self) -> String {
        format!(
            "{}Where a file has no markers, git has kept one side alone, so decide which is right. \
             Your side is the commit {:.12} and your teammates' is HEAD: `git checkout COMMIT -- FILE` takes one.",
            self.messages, self.work
        )
    }
}

impl MergeQueue {
    pub(super) async fn refuse_for_a_conflict(
        &self,
        entry: &Entry,
        files: &[String],
    ) -> Result<(), Halt> {
        let files_named = files.iter().take(NAMED_FILES);
        let mut operands = vec![format!("{}..{}", entry.start, self.tip()), "--".to_owned()];
        operands.extend(files_named.map(|file| format!(":(top,literal){file}")));
        let operands = Vec::from_iter(operands.iter().map(String::as_str));
        // It only informs, so the conflict stands whatever git says.
        let commits = self
            .pool()
            .await?
            .repository
            .git
            .text("rev-list", &operands)
            .await
            .unwrap_or_default();
        let mut others = Vec::new();
        for landed in &lock(&self.state).landed {
            if landed
                .commit
                .as_ref()
                .is_some_and(|commit| commits.contains(commit))
            {
                others.push(landed.task.clone());
            }
        }
        let mut detail = format!("in {}", brief(&files.join(", "), 1000));
        if !others.is_empty() {
            detail.push_str(&format!(
                ", with the work of {}",
                brief(&others.join(", "), 1000)
            ));
        }
        self.store(QueueRecord::Refused {
            key: entry.key.clone(),
            refusal: LandingRefusal::Conflict,
            detail: Some(detail),
        })
        .await;
        Ok(())
    }

    /// Where an agent left git's choice of one side as it was, nobody can tell whether it meant to.
    pub(super) async fn keep_what_was_dropped(
        &self,
        task: &str,
        conflict: &Conflict,
        start: &str,
        saved: &str,
    ) -> Result<(), Halt> {
        let pool = self.pool().await?;
        let git = &pool.repository.git;
        let (touched, marked) = tokio::try_join!(
            git.files_touched(&conflict.tree, saved),
            git.files_with_markers(start, saved)
        )?;
        let mut untouched = conflict.files.clone();
        untouched.retain(|file| !touched.contains(file) && !marked.contains(file));
        if untouched.is_empty() {
            return Ok(());
        }
        let name = format!("before-conflict/{:.12}", conflict.work);
        pool.keep(&name, Some(&conflict.work)).await?;
        self.run.risks.record(&format!(
            "task {} left the conflict in {} as git had it, with one side alone. Its own side is kept in {}",
            quoted(task),
            brief(&untouched.join(", "), 1000),
            pool.refs.name_of(&name)
        ));
        Ok(())
    }
}
