//! Merging into the user's checkout, which only a person asks for.

use super::{Git, GitError};

const OLDEST_FOR_WORKTREES: (u32, u32) = (2, 38);

impl Git {
    /// On a conflict, the checkout is left as it was.
    pub async fn merge_into_checkout(&self, branch: &str) -> Result<(), GitError> {
        if self.commit_named("MERGE_HEAD").await?.is_some() {
            return Err(GitError::Unusable(
                "the checkout is in the middle of another merge".to_owned(),
            ));
        }
        let git = self.clone().committing_as(&self.identity().await);
        let merged = git
            .output(
                &[
                    "merge",
                    "--no-edit",
                    "--no-autostash",
                    "--no-squash",
                    "--commit",
                    branch,
                ],
                &[],
            )
            .await?;
        if merged.succeeded {
            return Ok(());
        }
        if self.commit_named("MERGE_HEAD").await?.is_none() {
            return Err(merged.error);
        }
        let files = self
            .text(&["diff-files", "--name-only", "--diff-filter=U"])
            .await?
            .replace('\n', ", ");
        self.text(&["merge", "--abort"]).await?;
        Err(GitError::Unusable(format!(
            "nothing was merged, since {branch} conflicts with the checkout in {files}. `git merge {branch}` lets you settle that"
        )))
    }

    /// Whether any of the repository's worktrees is on this branch.
    pub async fn is_checked_out(&self, branch: &str) -> Result<bool, GitError> {
        let place = self
            .text(&[
                "for-each-ref",
                "--format=%(worktreepath)",
                &format!("refs/heads/{branch}"),
            ])
            .await?;
        Ok(!place.is_empty())
    }

    /// The merge queue merges without a worktree, which older versions cannot.
    pub async fn require_merge_tree(&self) -> Result<(), GitError> {
        let version = self.text(&["version"]).await?;
        let mut numbers = version
            .split([' ', '.'])
            .filter_map(|part| part.parse::<u32>().ok());
        if numbers
            .next()
            .zip(numbers.next())
            .is_some_and(|found| found < OLDEST_FOR_WORKTREES)
        {
            return Err(GitError::Unusable(format!(
                "worktrees for tasks need git 2.38 or later, and this is {version}"
            )));
        }
        Ok(())
    }
}
