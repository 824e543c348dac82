//! What stands on a worker for the person's checkout: the base's files, with worktrees and caches.
//!
//! One run has a site at a time, and the next run of that remote finds it warm.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use muster_tools::{digest, lock};
use tokio::sync::OnceCell;

use super::Packs;
use super::clone::{LockedClone, initialise, try_lock};
use crate::git::{Git, GitError};
use crate::store::RunStore;
use crate::store::records::{Definition, Remote};
use crate::types::Halt;
use crate::types::disk::{entries_of, name_of, remove_entry, remove_folder};
use crate::workspace::{Pool, Worktree, WorktreeSource};

/// Names the run that last had the site, and so says when that was.
pub(super) const LAST_RUN: &str = "run";
/// A digest of all that its worktrees were set up by.
const SET_UP_BY: &str = "set-up-by";
const WORKTREES: &str = "worktrees";

pub(super) fn sites_of(remote: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    entries_of(remote).filter(|folder| name_of(folder).parse::<u32>().is_ok())
}

pub(crate) struct Site {
    pub folder: PathBuf,
    /// At the top of its checkout.
    pub git: Git,
    pub packs: Arc<Packs>,
    /// Shared by all that this process does for the run.
    pub pool: OnceCell<Pool>,
    busy_slots: Mutex<HashSet<u32>>,
    _lock: File,
}

/// While it lives, no other conversation gets the worktree.
pub(crate) struct SlotLease<'a>(&'a Site, u32);

impl Drop for SlotLease<'_> {
    fn drop(&mut self) {
        lock(&self.0.busy_slots).remove(&self.1);
    }
}

/// The site that the run had before, or else the first that is free.
fn claim(remote: &Path, run: &str) -> Result<(PathBuf, File), GitError> {
    let was_its =
        |site: &PathBuf| std::fs::read_to_string(site.join(LAST_RUN)).is_ok_and(|last| last == run);
    let numbered = (1..u32::MAX).map(|number| remote.join(number.to_string()));
    for folder in sites_of(remote).filter(was_its).chain(numbered) {
        if let Some(lock) = try_lock(&folder)? {
            std::fs::create_dir_all(&folder)?;
            std::fs::write(folder.join(LAST_RUN), run)?;
            return Ok((folder, lock));
        }
    }
    Err(GitError::Unusable("every site is taken".to_owned()))
}

impl Site {
    /// `url` is this worker's address for the run's remote.
    pub async fn open(
        git: &Git,
        home: &Path,
        url: &str,
        store: RunStore,
        definition: &Definition,
    ) -> Result<Self, Halt> {
        let remote = definition.remote.clone().unwrap_or_default();
        let settings = definition.team.worktrees.clone().unwrap_or_default();
        let base = settings.base.unwrap_or_default();
        let clone = LockedClone::open(git, home, url)
            .await
            .map_err(GitError::from)?;
        clone.fetch(url, &remote.needs, &base).await?;
        let (folder, lock) = claim(&clone.folder, store.run())?;
        let git = git.at(&folder.join("checkout"));
        borrow_from(&git, &clone, &base).await?;
        drop(clone);

        configure(&git, url, &remote).await?;
        let site = Self {
            packs: Arc::new(Packs::new(remote, git.clone(), store, 0)),
            folder,
            git,
            pool: OnceCell::new(),
            busy_slots: Mutex::default(),
            _lock: lock,
        };
        site.packs.fetch().await?;
        site.check_out(&base).await?;
        site.drop_unfit_worktrees(settings.setup, &base).await?;
        Ok(site)
    }

    pub fn workspace(&self) -> PathBuf {
        self.git
            .folder()
            .join(&self.packs.remote.prefix)
            .components()
            .collect()
    }

    /// Has worktrees made here, with the folders on their `PATH` that the person has of the checkout.
    pub fn adapt(&self, mut source: WorktreeSource) -> WorktreeSource {
        let mut environment = source.git.environment().clone();
        let of_the_checkout = self
            .packs
            .remote
            .path
            .iter()
            .map(|folder| self.git.folder().join(folder));
        let own = std::env::split_paths(environment.get("PATH").unwrap_or_default());
        if let Ok(path) = std::env::join_paths(of_the_checkout.chain(own)) {
            environment = environment.with("PATH", path);
        }
        source.git = Git::new(environment, self.workspace());
        source.settings.dir = Some(self.pool_folder().to_string_lossy().into_owned());
        source.packs = Some(self.packs.clone());
        source
    }

    fn pool_folder(&self) -> PathBuf {
        self.folder.join(WORKTREES)
    }

    async fn check_out(&self, base: &str) -> Result<(), GitError> {
        let git = self.git.clone().without_prompts();
        git.text("update-ref --no-deref HEAD", &[base]).await?;
        git.reset(base).await?;
        git.text("clean -d -x --force --force --quiet", &[]).await?;
        if self.has_submodules() {
            // One that cannot be had stays empty, and the run says so.
            git.holds("submodule update --init --recursive --force", &[])
                .await?;
        }
        Ok(std::fs::create_dir_all(self.workspace())?)
    }

    fn has_submodules(&self) -> bool {
        self.git.folder().join(".gitmodules").exists()
    }

    /// An earlier run's worktrees serve only if they were set up in the same way.
    async fn drop_unfit_worktrees(
        &self,
        setup: Option<Vec<String>>,
        base: &str,
    ) -> Result<(), GitError> {
        let Remote {
            install, prefix, ..
        } = &self.packs.remote;
        let submodules = self.has_submodules().then_some(base);
        let now = digest(format!("{setup:?} {install:?} {prefix} {submodules:?}"));
        let note = self.folder.join(SET_UP_BY);
        if !std::fs::read_to_string(&note).is_ok_and(|before| before == now) {
            remove_entry(&note)?;
            remove_folder(self.pool_folder()).await;
            std::fs::write(note, now)?;
        }
        Ok(())
    }

    /// The worktree in which `holder` has left its files, or else one that no waiting conversation of its run needs.
    ///
    /// Past `most` worktrees it takes such a one too, whose conversation then goes on from the journal.
    pub fn lease(
        &self,
        pool: &Pool,
        run: &str,
        holder: &str,
        most: u32,
    ) -> (Worktree, SlotLease<'_>) {
        let mut busy = lock(&self.busy_slots);
        let mut free = (1..=most).filter(|slot| !busy.contains(slot));
        let mut made = pool
            .slots_in_use()
            .into_iter()
            .filter(|slot| *slot > 0 && !busy.contains(slot));
        let holder_of = |slot: &u32| pool.worktree(*slot).holder().map(|(holder, _)| holder);
        let own = made.find(|slot| holder_of(slot).is_some_and(|found| found == holder));
        let unneeded =
            || free.find(|slot| holder_of(slot).is_none_or(|found| !found.starts_with(run)));
        let any = || (1..u32::MAX).find(|slot| !busy.contains(slot));
        let slot = own.or_else(unneeded).or_else(any).unwrap_or(u32::MAX);
        busy.insert(slot);
        (pool.worktree(slot), SlotLease(self, slot))
    }
}

/// Gives the site's repository the clone's objects and refs, and none of an earlier run's refs.
async fn borrow_from(git: &Git, clone: &LockedClone, base: &str) -> Result<(), GitError> {
    let git_dir = git.folder().join(".git");
    remove_entry(&git_dir.join("refs"))?;
    initialise(git, &git_dir, base).await?;
    let source = clone.git.folder();
    let alternates = format!("{}\n", source.join("objects").display());
    std::fs::write(git_dir.join("objects/info/alternates"), alternates)?;
    let list = ["--format=%(objectname) %(refname)"];
    std::fs::write(
        git_dir.join("packed-refs"),
        clone.git.bytes("for-each-ref", &list, &[]).await?,
    )?;
    if source.join("shallow").exists() {
        std::fs::copy(source.join("shallow"), git_dir.join("shallow"))?;
    }
    Ok(())
}

async fn configure(git: &Git, url: &str, remote: &Remote) -> Result<(), GitError> {
    let (name, email) = &remote.author;
    // LFS and submodules find their servers by the address.
    let settings = [
        ("remote.origin.url", url),
        ("user.name", name),
        ("user.email", email),
        ("commit.gpgSign", "false"),
    ];
    for (key, value) in settings {
        git.text("config --", &[key, value]).await?;
    }
    Ok(())
}
