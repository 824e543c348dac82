//! A worker's one clone of a remote. It has the objects, and no run's refs or files.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::address::identity_of;
use crate::git::{Git, GitError};
use crate::types::disk::{files_below, remove_entry};
use crate::types::text::brief;

const LOCK_POLL: Duration = Duration::from_millis(50);
/// Before each further try at a fetch. A run should not fail on one dropped connection.
const WAITS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(4)];
const EVERY_REF: [&str; 2] = [
    "+refs/heads/*:refs/remotes/origin/*",
    "+refs/tags/*:refs/tags/*",
];

/// Holds a folder for each remote.
pub(super) fn remotes_folder(home: &Path) -> PathBuf {
    home.join("remotes")
}

/// The lock is beside the folder, so that it outlasts the folder's removal. It ends with its process.
pub(super) fn try_lock(folder: &Path) -> io::Result<Option<File>> {
    let file = File::create(folder.with_extension("lock"))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Makes or mends a repository that only the caller uses. `commit` is any of its hashes.
pub(super) async fn initialise(git: &Git, git_dir: &Path, commit: &str) -> Result<(), GitError> {
    std::fs::create_dir_all(git.folder())?;
    let locks = files_below(git_dir).into_iter();
    for lock in locks.filter(|file| file.extension().is_some_and(|ending| ending == "lock")) {
        // A git that was killed has left it.
        remove_entry(&git_dir.join(lock))?;
    }
    let format = if commit.len() == 64 { "sha256" } else { "sha1" };
    let mut operands = vec!["--object-format", format];
    if git_dir == git.folder() {
        operands.push("--bare");
    }
    let git = git.clone().with("GIT_DEFAULT_REF_FORMAT", "files");
    git.text("init --quiet --template=", &operands)
        .await
        .map(drop)
}

/// While it lives, no other process fetches into the clone, or removes it.
pub(super) struct LockedClone {
    /// It holds the clone, and the remote's sites.
    pub folder: PathBuf,
    pub git: Git,
    _lock: File,
}

impl LockedClone {
    pub async fn open(git: &Git, home: &Path, url: &str) -> io::Result<Self> {
        std::fs::create_dir_all(remotes_folder(home))?;
        let name = format!("{:.12}", muster_tools::digest(identity_of(url)));
        let folder = remotes_folder(home).canonicalize()?.join(name);
        loop {
            if let Some(lock) = try_lock(&folder)? {
                let git_dir = folder.join("clone");
                return Ok(Self {
                    git: git.at(&git_dir).with("GIT_DIR", git_dir).without_prompts(),
                    folder,
                    _lock: lock,
                });
            }
            tokio::time::sleep(LOCK_POLL).await;
        }
    }

    /// Asks the remote only if one of the commits that a run `needs` is missing.
    pub async fn fetch(&self, url: &str, needs: &[String], base: &str) -> Result<(), GitError> {
        initialise(&self.git, self.git.folder(), base).await?;
        let mut fetched = self.fetch_once(url, needs).await;
        for wait in WAITS {
            if let Err(GitError::Refused { .. }) = fetched {
                tokio::time::sleep(wait).await;
                fetched = self.fetch_once(url, needs).await;
            }
        }
        fetched.map_err(|error| {
            let why = brief(&muster_tools::without_logins(&error.to_string()), 600);
            GitError::Unusable(format!("the base cannot be fetched from {url}: {why}"))
        })
    }

    async fn fetch_once(&self, url: &str, needs: &[String]) -> Result<(), GitError> {
        if self.missing(needs).await?.is_empty() {
            return Ok(());
        }
        self.ask_for(url, &EVERY_REF).await?;
        // They may be on no branch any more, or only on a pull request.
        let missing = self.missing(needs).await?;
        if !missing.is_empty() {
            self.ask_for(url, &missing).await?;
        }
        Ok(())
    }

    async fn ask_for(&self, url: &str, wanted: &[&str]) -> Result<(), GitError> {
        // A pack arrives whole or not at all, so a commit that is there has all its files.
        let git = self.git.clone().with_setting("fetch.unpackLimit", "1");
        let fetch = "fetch --quiet --prune --no-tags --update-shallow --no-write-fetch-head --end-of-options";
        git.text(fetch, &[&[url], wanted].concat()).await.map(drop)
    }

    async fn missing<'a>(&self, commits: &'a [String]) -> Result<Vec<&'a str>, GitError> {
        let mut missing = Vec::new();
        for commit in commits {
            if self.git.commit_named(commit).await?.is_none() {
                missing.push(commit.as_str());
            }
        }
        Ok(missing)
    }
}
