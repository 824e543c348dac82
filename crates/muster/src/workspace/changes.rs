//! What a run has changed in the folder that its tasks share.
//!
//! In a git repository a snapshot is a tree among the repository's objects. It is made with a git
//! folder and an index of muster's own, so the user's index, stash and branches are not touched, and
//! no setting that a command could have written is obeyed. Elsewhere there are only names and stamps.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use tokio::sync::Mutex;

use super::{Git, GitError, Head, Workdir, off_thread, remove_folder};
use crate::store::records::{RepositoryRecord, StartingFiles};
use crate::types::Halt;

/// Outside git, a folder with more files is not tracked.
const MOST_STAMPS: usize = 20_000;
/// A larger untracked file is data, and is not copied among the user's objects.
const LARGEST_NEW_FILE: u64 = 16 << 20;

/// How the files differ from the start.
#[derive(Debug, Clone, Default)]
pub(crate) struct Changed {
    pub files: Vec<String>,
    /// Empty outside git.
    pub diff: String,
}

pub(crate) fn snapshot_folder(home: &Path, run: &str) -> PathBuf {
    home.join("snapshots").join(run)
}

pub(crate) struct Changes {
    git: Git,
    workdir: Workdir,
    /// muster's own git folder for this run, out of commands' reach.
    git_dir: PathBuf,
    /// This process's index in it, once there is one. It remembers which files need no hashing.
    index: Mutex<Option<PathBuf>>,
}

impl Changes {
    pub fn new(git: Git, workdir: Workdir, git_dir: PathBuf) -> Self {
        Self {
            git,
            workdir,
            git_dir,
            index: Mutex::default(),
        }
    }

    /// For a run that has ended. Its snapshots stay among the repository's objects until git prunes them.
    pub async fn remove_git_dir(&self) {
        remove_folder(self.git_dir.clone()).await;
    }

    pub async fn start(&self) -> Result<StartingFiles, Halt> {
        match self.first_snapshot().await {
            Ok(Some(start)) => return Ok(start),
            Ok(None) => {}
            Err(error) => tracing::debug!(%error, "no snapshot, so changes are told by stamps"),
        }
        let stamps = self.workdir.stamps(MOST_STAMPS).await?;
        Ok(stamps.map_or(StartingFiles::Unknown, StartingFiles::Stamps))
    }

    /// `None` where that cannot be told. It only informs, so no failure here stops a run.
    pub async fn since(&self, start: &StartingFiles) -> Option<Changed> {
        match start {
            StartingFiles::Unknown => None,
            StartingFiles::Tree {
                repository, tree, ..
            } => {
                let compared = self.compare(repository, tree).await;
                compared
                    .inspect_err(|error| tracing::debug!(%error, "no snapshot"))
                    .ok()
            }
            StartingFiles::Stamps(before) => {
                let now = self.workdir.stamps(2 * MOST_STAMPS).await.ok()??;
                let written = now
                    .keys()
                    .filter(|path| before.get(*path) != now.get(*path));
                let deleted = before.keys().filter(|path| !now.contains_key(*path));
                Some(Changed {
                    files: written.chain(deleted).cloned().collect(),
                    diff: String::new(),
                })
            }
        }
    }

    async fn first_snapshot(&self) -> Result<Option<StartingFiles>, GitError> {
        let head = self.git.head().await?;
        if matches!(head, Head::NoRepository) {
            return Ok(None);
        }
        let Some(repository) = self.find_repository().await? else {
            return Ok(None);
        };
        let mut index = self.index.lock().await;
        let tree = self.snapshot(&repository, &mut index).await?;
        let mut uncommitted = None;
        if let Head::Commit(head) = head {
            let git = self.with_index(&repository, index.as_deref().unwrap_or(&self.git_dir));
            uncommitted = Some(git.names_between(&head, &tree).await?.len());
        }
        Ok(Some(StartingFiles::Tree {
            repository,
            tree,
            uncommitted,
        }))
    }

    /// Asked once, before any command could change the answer.
    async fn find_repository(&self) -> Result<Option<RepositoryRecord>, GitError> {
        let mut question = vec![
            "rev-parse",
            "--path-format=absolute",
            "--show-toplevel",
            "--show-object-format",
        ];
        for path in ["objects", "index", "info/exclude"] {
            question.extend(["--git-path", path]);
        }
        let answer = self.git.in_checkout(&question).await?;
        let [top, object_format, objects, index, exclude] = answer.lines().collect::<Vec<_>>()[..]
        else {
            return Ok(None);
        };
        let own_excludes = self
            .git
            .in_checkout(&["config", "--type=path", "core.excludesFile"])
            .await;
        Ok(Some(RepositoryRecord {
            top: top.into(),
            object_format: object_format.to_owned(),
            objects: objects.into(),
            index: index.into(),
            exclude: std::fs::read_to_string(exclude).unwrap_or_default(),
            excludes_file: own_excludes.ok(),
        }))
    }

    async fn compare(
        &self,
        repository: &RepositoryRecord,
        start: &str,
    ) -> Result<Changed, GitError> {
        let mut index = self.index.lock().await;
        let now = self.snapshot(repository, &mut index).await?;
        let git = self.with_index(repository, index.as_deref().unwrap_or(&self.git_dir));
        let patch = [
            "diff-tree",
            "-r",
            "--relative",
            "--no-ext-diff",
            "--no-textconv",
            "--patch",
            start,
            &now,
        ];
        Ok(Changed {
            files: git.names_between(start, &now).await?,
            diff: git.run(&patch, "").await?,
        })
    }

    /// Gives the tree of the workspace as it is now.
    async fn snapshot(
        &self,
        repository: &RepositoryRecord,
        index: &mut Option<PathBuf>,
    ) -> Result<String, GitError> {
        // Taken out, so that an index that an error or an interruption leaves locked is not used again.
        let own_index = match index.take() {
            Some(made) => made,
            None => self.make_index(repository).await?,
        };
        let git = self.with_index(repository, &own_index);
        // `git add` would run inside each nested repository, under that repository's own settings.
        let mut paths = git
            .run(&["ls-files", "-z", "--modified", "--deleted"], "")
            .await?;
        let untracked = git
            .run(&["ls-files", "-z", "--others", "--exclude-standard"], "")
            .await?;
        for path in untracked
            .split_terminator('\0')
            .filter(|path| self.is_worth_keeping(path))
        {
            paths.extend([path, "\0"]);
        }
        git.run(
            &[
                "update-index",
                "--add",
                "--remove",
                "--replace",
                "-z",
                "--stdin",
            ],
            &paths,
        )
        .await?;
        let tree = git.run(&["write-tree", "--missing-ok"], "").await?;
        *index = Some(own_index);
        Ok(tree)
    }

    fn is_worth_keeping(&self, untracked: &str) -> bool {
        let metadata = self.workdir.root().join(untracked).symlink_metadata();
        metadata.is_ok_and(|found| !found.is_dir() && found.len() <= LARGEST_NEW_FILE)
            && !super::files::is_bytecode(untracked.as_ref())
    }

    /// Makes the git folder, with a copy of the user's index, which spares hashing unchanged files.
    async fn make_index(&self, repository: &RepositoryRecord) -> Result<PathBuf, GitError> {
        let git_dir = self.git_dir.clone();
        let repository = repository.clone();
        let made = off_thread(move || {
            for folder in ["refs", "info"] {
                std::fs::create_dir_all(git_dir.join(folder))?;
            }
            let format = &repository.object_format;
            let config = format!(
                "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = {format}\n"
            );
            std::fs::write(git_dir.join("config"), config)?;
            std::fs::write(git_dir.join("HEAD"), "ref: refs/heads/none\n")?;
            std::fs::write(git_dir.join("info/exclude"), &repository.exclude)?;
            let index = git_dir.join(format!("index-{:016x}", fastrand::u64(..)));
            if let Ok(users) = repository.index.symlink_metadata()
                && users.is_file()
            {
                std::fs::copy(&repository.index, &index)?;
                // Git trusts a file's stamp only if it is older than the index.
                std::fs::File::open(&index)?.set_modified(users.modified()?)?;
            }
            Ok(index)
        });
        Ok(made.await?)
    }

    fn with_index<'a>(&'a self, repository: &'a RepositoryRecord, index: &'a Path) -> OwnGit<'a> {
        let mut variables = vec![
            ("GIT_DIR", self.git_dir.as_os_str()),
            ("GIT_WORK_TREE", repository.top.as_os_str()),
            ("GIT_OBJECT_DIRECTORY", repository.objects.as_os_str()),
            ("GIT_INDEX_FILE", index.as_os_str()),
            // Attributes can be written by agents, and with no settings they name no command.
            ("GIT_CONFIG_GLOBAL", OsStr::new("/dev/null")),
            ("GIT_CONFIG_NOSYSTEM", OsStr::new("1")),
            ("GIT_CONFIG_PARAMETERS", OsStr::new("")),
        ];
        match &repository.excludes_file {
            Some(file) => variables.extend([
                ("GIT_CONFIG_COUNT", OsStr::new("1")),
                ("GIT_CONFIG_KEY_0", OsStr::new("core.excludesFile")),
                ("GIT_CONFIG_VALUE_0", OsStr::new(file)),
            ]),
            None => variables.push(("GIT_CONFIG_COUNT", OsStr::new("0"))),
        }
        OwnGit {
            git: &self.git,
            folder: self.workdir.root(),
            variables,
        }
    }
}

struct OwnGit<'a> {
    git: &'a Git,
    folder: &'a Path,
    variables: Vec<(&'static str, &'a OsStr)>,
}

impl OwnGit<'_> {
    async fn names_between(&self, from: &str, to: &str) -> Result<Vec<String>, GitError> {
        let names = self
            .run(
                &[
                    "diff-tree",
                    "-r",
                    "--relative",
                    "--name-only",
                    "-z",
                    from,
                    to,
                ],
                "",
            )
            .await?;
        Ok(names.split_terminator('\0').map(str::to_owned).collect())
    }

    async fn run(&self, arguments: &[&str], input: &str) -> Result<String, GitError> {
        self.git
            .run_with_input(self.folder, &self.variables, arguments, input)
            .await
    }
}
