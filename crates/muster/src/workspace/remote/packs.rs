//! A run's commits and refs in the journal, and one repository's copy of them.
//!
//! A pack is stored before any record that names its commit, and builds only on packs that are stored.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use muster_journal::{Durability, JournalError};
use tokio::sync::Mutex;

use crate::git::{Git, GitError, LARGEST_PACK, RunRefs};
use crate::store::records::{RefRecord, Remote};
use crate::store::{Log, Logs, QueueState, RunStore, WriteBatch};
use crate::types::Halt;

/// A new pack leaves out what the newest of the stored commits have. More of them would only cost time.
const COMPARED_COMMITS: usize = 32;

#[derive(Default)]
struct Fetched {
    /// The number of the last pack.
    number: u64,
    commits: IndexSet<String>,
}

#[derive(Default)]
struct StoredRefs {
    records: u32,
    commits: BTreeMap<String, Option<String>>,
}

pub(crate) struct Packs {
    pub remote: Remote,
    git: Git,
    store: RunStore,
    fetched: Mutex<Fetched>,
    refs: Mutex<StoredRefs>,
}

impl Packs {
    /// `git` has the commits that the run needs of the remote, and the packs up to the number `fetched`.
    pub fn new(remote: Remote, git: Git, store: RunStore, fetched: u64) -> Self {
        let fetched = Fetched {
            number: fetched,
            commits: remote.needs.iter().cloned().collect(),
        };
        Self {
            remote,
            git,
            store,
            fetched: Mutex::new(fetched),
            refs: Mutex::default(),
        }
    }

    /// Takes in the packs that are new, and gives the number of the last.
    pub async fn fetch(&self) -> Result<u64, Halt> {
        let mut fetched = self.fetched.lock().await;
        for stored in self
            .store
            .read_since(&Logs::packs(), fetched.number)
            .await?
        {
            if !fetched.commits.contains(&stored.record.commit) {
                self.git.unpack(&stored.record).await?;
                fetched.commits.insert(stored.record.commit);
            }
            fetched.number = stored.number;
        }
        Ok(fetched.number)
    }

    /// Makes sure that every machine can have this commit.
    pub async fn publish(&self, commit: &str) -> Result<(), Halt> {
        if self.try_publish(commit).await? {
            return Ok(());
        }
        let most = LARGEST_PACK >> 20;
        Err(Halt::failed(format!(
            "the commit {commit:.12} is over the {most} MB that can travel between workers"
        )))
    }

    /// False where it is too large.
    pub async fn try_publish(&self, commit: &str) -> Result<bool, Halt> {
        let mut known = self.remote.needs.clone();
        {
            let stored = &self.fetched.lock().await.commits;
            if stored.contains(commit) {
                return Ok(true);
            }
            known.extend(stored.iter().rev().take(COMPARED_COMMITS).cloned());
        }
        let Some(pack) = self.git.pack(commit, &known).await? else {
            return Ok(false);
        };
        let writes = WriteBatch::default().record(&Log::pack(commit), 0, &pack);
        self.store
            .try_commit(writes.if_absent(), Durability::Disk)
            .await?;
        self.fetched.lock().await.commits.insert(pack.commit);
        Ok(true)
    }

    /// Takes in the new packs, and puts the run's refs where the journal has them. Gives the number of the last pack.
    pub async fn fetch_with_refs(&self) -> Result<u64, Halt> {
        let mut stored = self.refs.lock().await;
        // Read first, so that no ref names a commit that was not fetched.
        let records = self.store.read(&Log::refs()).await?;
        let number = self.fetch().await?;
        stored.records = records.len() as u32;
        for record in records {
            if let RefRecord::Set { name, commit } = record {
                stored.commits.insert(name, commit);
            }
        }
        let refs = RunRefs::new(self.git.clone(), self.store.run());
        let present = refs.names().await?;
        for (name, commit) in &stored.commits {
            if commit.is_some() || present.contains(name) {
                refs.set(name, commit.as_deref()).await?;
            }
        }
        Ok(number)
    }

    /// For a conductor: shuts out the one before it, and gives this repository all that it had stored.
    pub async fn take_over(&self) -> Result<(), Halt> {
        let position = self.store.read(&Log::refs()).await?.len() as u32;
        self.append(position, &RefRecord::TakenOver).await?;
        let queue = QueueState::read(&self.store).await?;
        self.fetch_with_refs().await?;
        catch_branch_up(&self.git, self.store.run(), &queue).await?;
        Ok(())
    }

    /// Stores where one of the run's refs is about to point.
    pub async fn note_ref(&self, name: &str, commit: Option<&str>) -> Result<(), Halt> {
        if let Some(commit) = commit {
            self.publish(commit).await?;
        }
        let mut stored = self.refs.lock().await;
        if stored.commits.get(name).and_then(Option::as_deref) == commit {
            return Ok(());
        }
        let (name, commit) = (name.to_owned(), commit.map(str::to_owned));
        let record = RefRecord::Set {
            name: name.clone(),
            commit: commit.clone(),
        };
        self.append(stored.records, &record).await?;
        stored.records += 1;
        stored.commits.insert(name, commit);
        Ok(())
    }

    async fn append(&self, position: u32, record: &RefRecord) -> Result<(), JournalError> {
        let writes = WriteBatch::default().record(&Log::refs(), position, record);
        match self.store.try_commit(writes, Durability::Disk).await? {
            true => Ok(()),
            false => Err(JournalError::Conflict),
        }
    }
}

/// Moves the run's branch to its tip, or makes it. False where a person has moved it, or has it checked out.
pub(crate) async fn catch_branch_up(
    git: &Git,
    run: &str,
    queue: &QueueState,
) -> Result<bool, GitError> {
    let Some((branch, tip)) = queue.branch.as_ref().zip(queue.tips.last()) else {
        return Ok(true);
    };
    let refs = RunRefs::new(git.clone(), run);
    refs.note_tip(tip).await?;
    let now = refs.tip_of(branch).await?;
    match &now {
        Some(now) if now == tip => return Ok(true),
        Some(now) if !queue.tips.contains(now) || git.is_checked_out(branch).await? => {
            return Ok(false);
        }
        _ => {}
    }
    match refs.move_branch(branch, now.as_deref(), tip).await {
        // Another process was first.
        Err(GitError::Refused { .. }) if refs.tip_of(branch).await? != now => Ok(false),
        moved => moved.map(|()| true),
    }
}
