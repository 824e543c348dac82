//! Making the run's branch, and keeping it where the journal says that it is.

use muster_tools::lock;

use super::MergeQueue;
use crate::store::records::QueueRecord;
use crate::types::Halt;

impl MergeQueue {
    /// Makes the branch, or has it catch up.
    pub async fn open_branch(&self) -> Result<(), Halt> {
        let refs = &self.pool().await?.refs;
        if lock(&self.state).branch.is_some() && refs.last_tip().await?.is_some() {
            return self.move_branch().await;
        }
        if !lock(&self.state).landed.is_empty() {
            // The run's refs are gone, and its commits may still be there.
            return self.move_branch().await;
        }
        loop {
            let name = refs.free_branch(&self.title).await?;
            self.store(QueueRecord::Branch {
                name: name.clone(),
                base: self.base().to_owned(),
            })
            .await;
            match refs.move_branch(&name, None, self.base()).await {
                Err(_) if refs.is_taken(&name).await? => refs.forget_tip().await?,
                made => break made?,
            }
        }
        self.move_branch().await
    }

    /// Moves the branch to the tip, from any earlier tip.
    pub(super) async fn move_branch(&self) -> Result<(), Halt> {
        let pool = self.pool().await?;
        let (branch, tip) = (self.branch(), self.tip());
        self.changes
            .follow_branch(pool.repository.clone(), tip.clone());
        let now = pool.refs.tip_of(&branch).await?;
        match &now {
            Some(now) if *now == tip => return Ok(()),
            Some(now) if !lock(&self.state).tips.contains(now) => {
                return Err(Halt::failed(format!(
                    "the branch {branch} was moved to {now:.12}, which this run has not checked. \
                     Keep that under another name, put the branch back at {tip:.12}, and retry the run"
                )));
            }
            Some(_) if self.judge.source.git.is_checked_out(&branch).await? => {
                return Err(Halt::failed(format!(
                    "the branch {branch} is checked out, so it cannot move. Switch to another, and retry the run"
                )));
            }
            None if tip != self.base() => {
                self.run.risks.record(&format!(
                    "the branch {branch} was deleted during the run, and was made again"
                ));
            }
            _ => {}
        }
        Ok(pool.refs.move_branch(&branch, now.as_deref(), &tip).await?)
    }
}
