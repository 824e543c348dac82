//! The refs that a run keeps in the user's repository: its branch, and those under `refs/muster/RUN/`.

use std::path::Path;
use std::time::Duration;

use super::{Git, GitError, reftable};
use crate::types::text::slug_of;

/// A git that outlived the process which started it is done within this time.
const STALE_LOCK: Duration = Duration::from_secs(1);
/// A git that is stopped just as it makes a lock leaves it empty. No living one holds an empty lock for this long.
const ABANDONED_LOCK: Duration = Duration::from_secs(30);
/// How long another git's lock is waited for.
const LOCK_TIMEOUT_MS: &str = "10000";

#[derive(Clone)]
pub(crate) struct RunRefs {
    git: Git,
    run: String,
    /// Where the run last left its branch, which is how a deleted branch is made again.
    tip_ref: String,
}

fn branch_ref(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

/// It waits until the lock is gone, has been written to, or is old enough to tell.
async fn is_abandoned(lock: &Path) -> bool {
    loop {
        let empty = lock.metadata().ok().filter(|found| found.len() == 0);
        match empty.and_then(|found| found.modified().ok()?.elapsed().ok()) {
            Some(age) if age < ABANDONED_LOCK => tokio::time::sleep(STALE_LOCK / 10).await,
            age => return age.is_some(),
        }
    }
}

impl RunRefs {
    pub const TIP: &str = "tip";

    pub fn new(git: Git, run: &str) -> Self {
        Self {
            git,
            run: run.to_owned(),
            tip_ref: Self::TIP.to_owned(),
        }
    }

    /// For a branch that is not the merge queue's.
    pub fn with_tip_ref(mut self, name: &str) -> Self {
        name.clone_into(&mut self.tip_ref);
        self
    }

    pub fn name_of(&self, name: &str) -> String {
        format!("refs/muster/{}/{name}", self.run)
    }

    /// The name for a task's work that has not landed.
    pub fn work_of(task: &str) -> String {
        format!("work/{}-{:.6}", slug_of(task), muster_tools::digest(task))
    }

    pub async fn get(&self, name: &str) -> Result<Option<String>, GitError> {
        self.git.commit_named(&self.name_of(name)).await
    }

    pub async fn set(&self, name: &str, object: Option<&str>) -> Result<(), GitError> {
        let name = self.name_of(name);
        match object {
            Some(object) => self.update(&name, &[&name, object]).await,
            None => self.update(&name, &["-d", &name]).await,
        }
    }

    /// The names that [`Self::get`] knows.
    pub async fn names(&self) -> Result<Vec<String>, GitError> {
        let list = "for-each-ref --format=%(refname:lstrip=3)";
        let listed = self.git.text(list, &[&self.name_of("")]).await?;
        Ok(listed.lines().map(str::to_owned).collect())
    }

    pub async fn last_tip(&self) -> Result<Option<String>, GitError> {
        self.get(&self.tip_ref).await
    }

    pub async fn note_tip(&self, commit: &str) -> Result<(), GitError> {
        self.set(&self.tip_ref, Some(commit)).await
    }

    pub async fn forget_tip(&self) -> Result<(), GitError> {
        self.set(&self.tip_ref, None).await
    }

    pub async fn tip_of(&self, branch: &str) -> Result<Option<String>, GitError> {
        self.git.commit_named(&branch_ref(branch)).await
    }

    /// Fails unless the branch is at `from`, or with `None` does not exist.
    pub async fn move_branch(
        &self,
        branch: &str,
        from: Option<&str>,
        to: &str,
    ) -> Result<(), GitError> {
        self.note_tip(to).await?;
        let name = branch_ref(branch);
        let from = from.unwrap_or_default();
        self.update(&name, &["-m", "muster", &name, to, from]).await
    }

    pub async fn delete_branch(&self, branch: &str) -> Result<(), GitError> {
        let name = branch_ref(branch);
        self.update(&name, &["-d", &name]).await
    }

    /// What the names of muster's branches start with. Git cannot keep `muster/x` beside `muster`.
    pub async fn branch_prefix(&self) -> Result<&'static str, GitError> {
        let is_in_the_way = self.tip_of("muster").await?.is_some();
        Ok(if is_in_the_way { "muster-" } else { "muster/" })
    }

    /// The first name for a branch about `title` that none has.
    pub async fn free_branch(&self, title: &str) -> Result<String, GitError> {
        let wanted = format!("{}{}", self.branch_prefix().await?, slug_of(title));
        let (mut name, mut number) = (wanted.clone(), 1);
        while self.is_taken(&name).await? {
            number += 1;
            name = format!("{wanted}-{number}");
        }
        Ok(name)
    }

    /// Also where branches are named as if it were their folder.
    pub async fn is_taken(&self, branch: &str) -> Result<bool, GitError> {
        let name = branch_ref(branch);
        Ok(!self.git.text("for-each-ref", &[&name]).await?.is_empty())
    }

    async fn update(&self, name: &str, arguments: &[&str]) -> Result<(), GitError> {
        let updated = self.git.text("update-ref", arguments).await;
        let says = |words| matches!(&updated, Err(GitError::Refused { stderr, .. }) if stderr.contains(words));
        if !says(".lock'") && !says("cannot lock references") {
            return updated.map(drop);
        }
        let common_dir = self.git.layout().await?.common_dir;
        if common_dir.join("reftable").is_dir() {
            reftable::outwait_lock(&common_dir).await?;
            let patient = self
                .git
                .clone()
                .with_setting("reftable.lockTimeout", LOCK_TIMEOUT_MS);
            return patient.text("update-ref", arguments).await.map(drop);
        }
        let lock = common_dir.join(format!("{name}.lock"));
        if self.is_own_lock(name, &lock, arguments).await || is_abandoned(&lock).await {
            tokio::time::sleep(STALE_LOCK).await;
            // If it is gone, or another lock is in the way, the second try says so.
            let _ = std::fs::remove_file(lock);
        }
        let patient = self
            .git
            .clone()
            .with_setting("core.filesRefLockTimeout", LOCK_TIMEOUT_MS)
            .with_setting("core.packedRefsTimeout", LOCK_TIMEOUT_MS);
        patient.text("update-ref", arguments).await.map(drop)
    }

    /// A lock holds the commit that its ref is moving to, which tells one that this run left as it was killed.
    async fn is_own_lock(&self, name: &str, lock: &Path, arguments: &[&str]) -> bool {
        let held = std::fs::read_to_string(lock).unwrap_or_default();
        let commit = held.trim();
        if name.starts_with(&self.name_of("")) {
            return true;
        }
        if commit.is_empty() {
            return false;
        }
        let message = self.git.message_of(commit).await.unwrap_or_default();
        let target = arguments.iter().skip_while(|word| **word != name).nth(1);
        target == Some(&commit) || message.contains(&format!("Muster-Run: {}", self.run))
    }
}
