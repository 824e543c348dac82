//! The branch that a run's work is on, be it the merge queue's or a delivery's.

use muster_journal::JournalError;

use super::records::RunFolderRecord;
use super::{Log, Logs, QueueState, RunStore, StepKey};

pub(crate) struct Branch {
    pub name: String,
    pub base: String,
    /// Where the run left it.
    pub commit: String,
}

pub(crate) async fn read_delivery_folder(
    store: &RunStore,
) -> Result<Option<RunFolderRecord>, JournalError> {
    store
        .last(&Log::result(&StepKey::new("deliver/site")))
        .await
}

/// `flow` is the name of the run's flow.
pub(crate) async fn read_branch(
    store: &RunStore,
    flow: &str,
) -> Result<Option<Branch>, JournalError> {
    if flow == "deliver" {
        return read_delivery_branch(store).await;
    }
    let state = QueueState::read(store).await?;
    let (Some(name), Some(base), Some(tip)) = (state.branch, state.tips.first(), state.tips.last())
    else {
        return Ok(None);
    };
    Ok(Some(Branch {
        name,
        base: base.clone(),
        commit: tip.clone(),
    }))
}

async fn read_delivery_branch(store: &RunStore) -> Result<Option<Branch>, JournalError> {
    let Some(worktree) = read_delivery_folder(store)
        .await?
        .and_then(|folder| folder.worktree)
    else {
        return Ok(None);
    };
    let results = store
        .read_all(&Logs::results_inside(&StepKey::new("build/round")))
        .await?;
    let last_commit = results
        .iter()
        .rev()
        .find_map(|stored| stored.record["commit"].as_str());
    Ok(Some(Branch {
        commit: last_commit.unwrap_or(&worktree.base).to_owned(),
        name: worktree.branch,
        base: worktree.base,
    }))
}
