//! Conflicts that leave no markers: in a binary file, or between a change and a deletion.

use super::MergeQueue;
use crate::store::records::Conflict;
use crate::types::Halt;
use crate::types::text::{brief, quoted};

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
        pool.refs.set(&name, Some(&conflict.work)).await?;
        self.services.risks.record(&format!(
            "task {} left the conflict in {} as git had it, with one side alone. Its own side is kept in {}",
            quoted(task),
            brief(&untouched.join(", "), 1000),
            pool.refs.name_of(&name)
        ));
        Ok(())
    }
}
