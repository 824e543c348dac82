//! Signing commits with the person's key, where their settings ask for that. Nobody is there to answer a prompt.

use std::time::Duration;

use super::{Git, GitError};

/// A key that takes longer is waiting for a touch, or for an answer in a window.
const TIME_TO_SIGN: Duration = Duration::from_secs(20);

impl Git {
    pub async fn signs_commits(&self) -> bool {
        let setting = self.text("config --type=bool commit.gpgSign", &[]).await;
        setting.is_ok_and(|value| value == "true")
    }

    /// A commit with the same files, parents and message, and a signature. It fails as an outage does.
    pub async fn signed_copy_of(&self, commit: &str) -> Result<String, GitError> {
        let (tree, message) = tokio::try_join!(self.tree_of(commit), self.message_of(commit))?;
        let parents = self.text("rev-parse", &[&format!("{commit}^@")]).await?;
        let mut operands = vec![&*tree];
        operands.extend(parents.lines().flat_map(|parent| ["-p", parent]));

        let git = self
            .clone()
            .committing_as(&self.identity().await)
            .without_prompts();
        // The journal is about to name the commit.
        let git = git.with_setting("core.fsync", "committed");
        let signing = git.bytes("commit-tree -S", &operands, message.as_bytes());
        let why = match muster_clock::timeout(TIME_TO_SIGN, signing).await {
            Ok(Ok(id)) => return Ok(String::from_utf8_lossy(&id).trim().to_owned()),
            Ok(Err(GitError::Refused { stderr, .. })) => stderr,
            Ok(Err(error)) => return Err(error),
            Err(_) => format!("no signature came in {TIME_TO_SIGN:?}"),
        };
        Err(GitError::Cut(format!(
            "`commit.gpgSign` is set, and git cannot sign without a prompt. Unlock the key in its agent for as long as the run lasts: {why}"
        )))
    }

    /// Finds out before any work is paid for whether it could be signed.
    pub async fn require_signing(&self, commit: &str) -> Result<(), GitError> {
        if self.signs_commits().await {
            let signed = self.signed_copy_of(commit).await;
            signed.map_err(|error| GitError::Unusable(error.to_string()))?;
        }
        Ok(())
    }
}
