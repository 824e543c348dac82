//! A run's worktrees, each in a numbered slot that one task after another uses.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use muster_tools::lock;
use serde::{Deserialize, Serialize};

use super::run_folder::mark_of;
use super::{Repository, Worktree, WorktreeSource};
use crate::git::{GitError, RunRefs};
use crate::store::records::SavedWork;
use crate::types::Halt;
use crate::types::disk::{entries_of, name_of, remove_entry, remove_folder};

/// Beside a worktree's other notes, for as long as it may hold work that no ref does.
const UNSAVED: &str = "unsaved.json";
const KEPT: &str = "kept-";
const PINS: &str = "pins/";

#[derive(Serialize, Deserialize)]
struct Unsaved {
    #[serde(rename = "task")]
    owner: String,
    start: String,
}

pub(crate) struct Pool {
    pub repository: Arc<Repository>,
    pub refs: RunRefs,
    folder: PathBuf,
    /// The owner of each slot that is taken.
    leases: Mutex<BTreeMap<u32, String>>,
}

impl Pool {
    pub async fn open(source: &WorktreeSource, run: &str) -> Result<Self, GitError> {
        let folder = source.pool_folder(run);
        std::fs::create_dir_all(&folder)?;
        let folder = folder.canonicalize()?;
        std::fs::write(folder.join(".gitignore"), mark_of(run))?;
        let base = source.resolve_base().await?;
        let repository = Repository::open(source, &folder.join("git"), &base).await?;
        let pool = Self {
            repository: Arc::new(repository),
            refs: RunRefs::new(source.git.clone(), run),
            folder,
            leases: Mutex::default(),
        };
        for worktree in pool.worktrees() {
            let lease = unsaved_in(&worktree).map(|unsaved| (worktree.slot, unsaved.owner));
            lock(&pool.leases).extend(lease);
        }
        Ok(pool)
    }

    pub fn worktree(&self, slot: u32) -> Worktree {
        let folder = self.folder.join(slot.to_string());
        let notes = self.folder.join(format!("notes/{slot}"));
        Worktree::new(self.repository.clone(), folder, notes, slot)
    }

    pub fn slots_in_use(&self) -> Vec<u32> {
        let notes = entries_of(&self.folder.join("notes"));
        notes
            .filter_map(|folder| name_of(&folder).parse().ok())
            .collect()
    }

    fn worktrees(&self) -> Vec<Worktree> {
        let slots = self.slots_in_use().into_iter();
        slots.map(|slot| self.worktree(slot)).collect()
    }

    /// The worktree in which commits are checked. No agent is ever given it.
    pub fn bench(&self) -> Worktree {
        self.worktree(0)
    }

    pub fn first_if_unmade(&self) -> Option<Worktree> {
        Some(self.worktree(1)).filter(|first| !first.exists() && lock(&self.leases).is_empty())
    }

    /// A worktree that no task is given, and that is the same for the same `name`.
    pub fn throwaway(&self, name: &str) -> Worktree {
        let name = format!("review-{:.8}", muster_tools::digest(name));
        let notes = self.folder.join("notes").join(&name);
        Worktree::new(self.repository.clone(), self.folder.join(name), notes, 0)
    }

    pub fn leased_to(&self, owner: &str) -> Option<Worktree> {
        let leases = lock(&self.leases);
        let (slot, _) = leases.iter().find(|(_, holder)| *holder == owner)?;
        Some(self.worktree(*slot))
    }

    /// The owner's worktree, or else the lowest that is free, which is the likeliest to exist already.
    pub fn lease(&self, owner: &str) -> Worktree {
        self.leased_to(owner).unwrap_or_else(|| {
            let mut leases = lock(&self.leases);
            let free = (1..).find(|slot| !leases.contains_key(slot));
            let slot = free.unwrap_or(u32::MAX);
            leases.insert(slot, owner.to_owned());
            self.worktree(slot)
        })
    }

    /// Notes whose work the worktree is about to hold, so that the lease outlasts this process.
    pub fn note_unsaved(
        &self,
        worktree: &Worktree,
        owner: &str,
        start: &str,
    ) -> Result<(), GitError> {
        let unsaved = Unsaved {
            owner: owner.to_owned(),
            start: start.to_owned(),
        };
        let json = serde_json::to_vec(&unsaved).map_err(std::io::Error::from)?;
        Ok(std::fs::write(worktree.notes.join(UNSAVED), json)?)
    }

    /// For an owner whose work is saved.
    pub fn release(&self, owner: &str) -> Result<(), GitError> {
        if let Some(worktree) = self.leased_to(owner) {
            remove_entry(&worktree.notes.join(UNSAVED))?;
            lock(&self.leases).remove(&worktree.slot);
        }
        Ok(())
    }

    /// Keeps the person's `git gc` from what a worktree is about to hold.
    pub async fn pin(&self, worktree: &Worktree, object: &str) -> Result<(), GitError> {
        let name = format!("{PINS}{}", worktree.slot);
        self.refs.set(&name, Some(object)).await
    }

    /// Makes sure that other machines can have this commit, where they have repositories of their own.
    pub async fn publish(&self, commit: &str) -> Result<(), Halt> {
        match &self.repository.source.packs {
            Some(packs) => packs.publish(commit).await,
            None => Ok(()),
        }
    }

    /// Gives a commit on top of `head` that has `files`, and that other machines can have.
    pub async fn publish_files(&self, files: &str, head: &str) -> Result<String, Halt> {
        let tree = self.repository.git.tree_of(files).await?;
        let commit = self
            .repository
            .commit(&tree, head, "Files to start from")
            .await?;
        let commit = commit.unwrap_or_else(|| head.to_owned());
        self.publish(&commit).await?;
        Ok(commit)
    }

    /// Sets or removes one of the run's refs that may have the only copy of some work.
    pub async fn keep(&self, name: &str, commit: Option<&str>) -> Result<(), Halt> {
        if let Some(packs) = &self.repository.source.packs {
            packs.note_ref(name, commit).await?;
        }
        Ok(self.refs.set(name, commit).await?)
    }

    /// Commits an owner's work on top of `start`, and keeps it under the owner's ref.
    pub async fn save(
        &self,
        worktree: &Worktree,
        owner: &str,
        start: &str,
        message: impl FnOnce(&[String]) -> String,
    ) -> Result<SavedWork, GitError> {
        let private_git = worktree.folder.join(".git");
        let work = worktree.save(&private_git, start, message).await?;
        let name = RunRefs::work_of(owner);
        if work.commit.is_some() || self.refs.get(&name).await?.is_some() {
            self.refs.set(&name, work.commit.as_deref()).await?;
        }
        Ok(work)
    }

    /// Moves the worktree with an owner's work that no commit can hold out of its slot. Gives its new place.
    pub fn set_aside(&self, owner: &str, name: &str) -> Result<PathBuf, GitError> {
        self.move_aside(self.leased_to(owner).as_ref(), name)
    }

    pub fn move_aside(&self, worktree: Option<&Worktree>, name: &str) -> Result<PathBuf, GitError> {
        let kept = format!("{KEPT}{:.8}", muster_tools::digest(name));
        let kept = self.folder.join(kept);
        if let Some(worktree) = worktree.filter(|worktree| worktree.exists())
            && !kept.exists()
        {
            std::fs::rename(&worktree.folder, &kept)?;
        }
        Ok(kept)
    }

    /// Removes the worktrees, once the work in them is saved. Gives a sentence for each piece of it.
    pub async fn close(&self) -> Result<Vec<String>, GitError> {
        let mut saved = Vec::new();
        for worktree in self.worktrees() {
            saved.extend(self.rescue(&worktree).await?);
            remove_entry(&worktree.notes.join(UNSAVED))?;
            worktree.remove().await?;
        }
        for name in self.refs.names().await? {
            if name.starts_with(PINS) {
                self.refs.set(&name, None).await?;
            }
        }
        if kept_folders(&self.folder).is_empty() {
            remove_folder(self.folder.clone()).await;
        }
        Ok(saved)
    }

    async fn rescue(&self, worktree: &Worktree) -> Result<Option<String>, GitError> {
        let Some(Unsaved { owner, start }) = unsaved_in(worktree).filter(|_| worktree.exists())
        else {
            return Ok(None);
        };
        let message = |_: &[String]| format!("Unfinished work of task {owner}");
        let work = self.save(worktree, &owner, &start, message).await?;
        let place = if !work.left_out.is_empty() {
            let name = format!("{owner} {:016x}", fastrand::u64(..));
            self.set_aside(&owner, &name)?.display().to_string()
        } else if work.commit.is_some() {
            self.refs.name_of(&RunRefs::work_of(&owner))
        } else {
            return Ok(None);
        };
        Ok(Some(format!(
            "the unfinished work of task `{owner}` is kept in {place}"
        )))
    }
}

fn unsaved_in(worktree: &Worktree) -> Option<Unsaved> {
    serde_json::from_slice(&std::fs::read(worktree.notes.join(UNSAVED)).ok()?).ok()
}

/// The worktrees in a run's pool that were set aside.
fn kept_folders(pool: &Path) -> Vec<PathBuf> {
    let kept = entries_of(pool).filter(|folder| name_of(folder).starts_with(KEPT));
    kept.collect()
}

/// Those too, and the worktrees whose work a process did not live to save.
pub(crate) fn folders_with_work(pool: &Path) -> Vec<PathBuf> {
    let unsaved = entries_of(&pool.join("notes")).filter(|notes| notes.join(UNSAVED).exists());
    let mut folders = kept_folders(pool);
    folders.extend(unsaved.map(|notes| pool.join(&*name_of(&notes))));
    folders.retain(|folder| folder.exists());
    folders
}
