//! `runs/<slug>/`: a flow's own files, and the folder that its work is done in.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use muster_tools::{Effect, excerpt};
use serde::{Deserialize, Serialize};

use super::Steps;
use crate::store::records::{ProtectedFiles, RunFolderRecord};
use crate::types::{GateKind, Halt, Pause};
use crate::workspace::{Head, Worktree, claim_run_folder, off_thread, slug_of};

const WORK_FOLDER: &str = "deliverable";
const DIFF_BYTES: usize = 256 << 10;
const LISTED_FILES: usize = 20;

/// A folder under `runs/` that belongs to one run, and that git ignores.
///
/// Work is done in its `deliverable/`. In a git repository that is a worktree of HEAD, on a branch
/// of its own. Elsewhere it starts empty, and the methods that concern git do nothing.
///
/// Its steps take `after` as their inputs: the result of the step whose work they concern.
pub struct RunFolder {
    /// Relative to the workspace.
    path: PathBuf,
    worktree: Option<Worktree>,
    /// As they were before any work.
    protected: ProtectedFiles,
    steps: Steps,
}

/// The branch of a [`RunFolder`] after a commit, compared with where it started.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Commit {
    /// Its hash.
    #[serde(rename = "commit")]
    pub id: String,
    /// As `git diff --stat` prints them.
    pub statistics: String,
    /// Cut to 256 KB.
    pub diff: String,
    /// The files that were there at the start, and have been changed.
    #[serde(default)]
    pub edited: Vec<String>,
    /// The files that were there at the start, and are gone.
    #[serde(default)]
    pub deleted: Vec<String>,
    /// Those of `edited` in which a line was removed or changed, and not only added.
    #[serde(default)]
    pub rewritten: Vec<String>,
    /// How many files were changed, added or deleted. `None` outside git.
    #[serde(default)]
    pub files_changed: Option<usize>,
}

fn unwritable(error: io::Error) -> Halt {
    Halt::caused_by("the run's folder under runs/ cannot be written", error)
}

impl Steps {
    /// Makes a [`RunFolder`] named after the first words of `title`, or opens it again.
    pub async fn run_folder(&self, key: &str, title: &str) -> Result<RunFolder, Halt> {
        let services = &self.services;
        let RunFolderRecord {
            folder: path,
            worktree,
        } = self
            .effect(key, title, Effect::Repeatable, self.make_run_folder(title))
            .await?;
        let mut worktree = worktree.map(|record| Worktree::new(services.git.clone(), record));
        let folder = services.workdirs.main.root().join(&path);
        let work_folder = folder.join(WORK_FOLDER);
        if !work_folder.exists() {
            // People merge and tidy up before they accept, and then no work is left that needs it.
            if let Some(gate) = services.gates.open_of_kind(GateKind::Delivery) {
                return Err(Halt::paused(Pause {
                    gates: vec![gate],
                    stalls_agent: false,
                }));
            }
            self.claim(&folder).await?;
            if services.gates.has_approved(GateKind::Delivery) {
                let workdir = services
                    .workdirs
                    .narrowed(&folder, &folder)
                    .map_err(unwritable)?;
                return Ok(RunFolder {
                    path,
                    worktree,
                    protected: ProtectedFiles::default(),
                    steps: self.in_workdir(workdir),
                });
            }
            let name = path.join(WORK_FOLDER);
            self.risk(&format!(
                "{} was deleted during the run, with any work that was not on a branch",
                name.display()
            ));
        }
        let mut root = work_folder.clone();
        if let Some(worktree) = &mut worktree {
            self.open_worktree(worktree).await?;
            root.push(&worktree.record.prefix);
        }
        std::fs::create_dir_all(&root).map_err(unwritable)?;
        let workdir = services
            .workdirs
            .narrowed(&root, &work_folder)
            .map_err(unwritable)?;
        if !workdir.root().starts_with(&work_folder) {
            return Err(Halt::failed(format!(
                "{} is a symlink that leads out of the run's folder",
                root.display()
            )));
        }
        let protection = &services.verifier.protection;
        let mut protected = ProtectedFiles::default();
        if !protection.is_empty() {
            let note = workdir.protected_files(protection);
            protected = self
                .effect(&format!("{key}/protected"), title, Effect::Repeatable, note)
                .await?;
        }
        Ok(RunFolder {
            path,
            worktree,
            protected,
            steps: self.in_workdir(workdir),
        })
    }

    async fn make_run_folder(&self, title: &str) -> Result<RunFolderRecord, Halt> {
        let git = &self.services.git;
        let base = match git.head().await? {
            Head::Commit(commit) => Some(commit),
            Head::NoRepository => None,
            Head::NoCommit => {
                self.risk("your repository has no commit, so the work starts in an empty folder and gets no branch");
                None
            }
        };
        let branch_prefix = match base {
            Some(_) => Some(git.branch_prefix().await),
            None => None,
        };
        let slug = self.claim_free_slug(&slug_of(title), branch_prefix).await?;
        let folder = Path::new("runs").join(&slug);
        let work_folder = self
            .services
            .workdirs
            .main
            .root()
            .join(&folder)
            .join(WORK_FOLDER);
        std::fs::create_dir_all(&work_folder).map_err(unwritable)?;
        let Some((base, prefix)) = base.zip(branch_prefix) else {
            return Ok(RunFolderRecord {
                folder,
                worktree: None,
            });
        };
        let mut worktree =
            Worktree::prepare(git.clone(), &work_folder, format!("{prefix}{slug}"), base).await?;
        self.open_worktree(&mut worktree).await?;
        if git.has_uncommitted_changes().await? {
            self.risk("your uncommitted changes are not in the worktree, which starts from HEAD");
        }
        Ok(RunFolderRecord {
            folder,
            worktree: Some(worktree.record),
        })
    }

    /// `wanted`, or it with a number, such that neither its folder nor its branch is another's.
    async fn claim_free_slug(
        &self,
        wanted: &str,
        branch_prefix: Option<&str>,
    ) -> Result<String, Halt> {
        let mut slug = wanted.to_owned();
        let mut number = 1;
        loop {
            let folder = self.services.workdirs.main.root().join("runs").join(&slug);
            let branch_is_taken = match branch_prefix {
                Some(prefix) if !folder.exists() => {
                    self.services
                        .git
                        .has_branch(&format!("{prefix}{slug}"))
                        .await?
                }
                _ => false,
            };
            if !branch_is_taken && self.claim(&folder).await? {
                return Ok(slug);
            }
            number += 1;
            slug = format!("{wanted}-{number}");
        }
    }

    async fn claim(&self, folder: &Path) -> Result<bool, Halt> {
        let files = self.services.workdirs.main.files.clone();
        let run = self.run_id().to_owned();
        let folder = folder.to_owned();
        off_thread(move || claim_run_folder(&files, &run, &folder))
            .await
            .map_err(unwritable)
    }

    async fn open_worktree(&self, worktree: &mut Worktree) -> Result<(), Halt> {
        for path in worktree.open().await? {
            self.risk(&format!(
                "the submodule {path} is not checked out, so it is empty in the worktree"
            ));
        }
        Ok(())
    }
}

impl RunFolder {
    /// Relative to the run's workspace.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Steps whose agents and checks work in `deliverable/`, and whose commands can write only there.
    pub fn steps(&self) -> &Steps {
        &self.steps
    }

    /// The branch's name, and the commit that it started from.
    pub fn branch(&self) -> Option<(&str, &str)> {
        let record = &self.worktree.as_ref()?.record;
        Some((&record.branch, &record.base))
    }

    /// Replaces a file beside `deliverable/`. It is written whole, so a replay can double no line.
    pub async fn write(&self, name: &str, text: &str) -> Result<(), Halt> {
        let files = self.steps.services.workdirs.main.files.clone();
        let path = self.path.join(name);
        let text = format!("{}\n", text.trim_end());
        off_thread(move || files.write(&path, text.as_bytes()))
            .await
            .map_err(unwritable)?;
        Ok(())
    }

    /// A step that commits all that has changed.
    ///
    /// Any of the `expected` files that the commit cannot hold is recorded as a risk.
    pub async fn commit(
        &self,
        key: &str,
        after: &(impl Serialize + ?Sized),
        message: &str,
        expected: &BTreeSet<String>,
    ) -> Result<Commit, Halt> {
        let steps = &self.steps;
        let Some(worktree) = &self.worktree else {
            return Ok(Commit::default());
        };
        let work = async {
            let nested = worktree.nested_repositories().await?;
            for path in &nested {
                steps.risk(&format!(
                    "{path} is a git repository of its own, so it is not on the branch"
                ));
            }
            let id = worktree.commit(&message.replace('\0', ""), &nested).await?;
            for path in worktree
                .left_out(expected)
                .await?
                .into_iter()
                .take(LISTED_FILES)
            {
                steps.risk(&format!(
                    "{path} is not on the branch: git ignores it, or it is in a nested repository"
                ));
            }
            let diff = steps.services.secrets.redact(worktree.diff(&id).await?);
            Ok(Commit {
                statistics: worktree.statistics(&id).await?,
                diff: excerpt(&diff, DIFF_BYTES).into_owned(),
                edited: worktree.files_changed(&id, "MT").await?,
                deleted: worktree.files_changed(&id, "D").await?,
                rewritten: worktree.files_rewritten(&id).await?,
                files_changed: Some(worktree.files_changed(&id, "ADMT").await?.len()),
                id,
            })
        };
        steps.effect(key, after, Effect::Repeatable, work).await
    }

    /// A step, for after checks, that records a risk if the files differ from the last commit.
    ///
    /// A check that formats or generates code may have passed only on files that the branch lacks.
    pub async fn warn_of_uncommitted_changes(
        &self,
        key: &str,
        after: &(impl Serialize + ?Sized),
    ) -> Result<(), Halt> {
        let steps = &self.steps;
        let Some(worktree) = &self.worktree else {
            return Ok(());
        };
        let work = async {
            for path in worktree.changed_submodules().await? {
                steps.risk(&format!(
                    "files in the submodule {path} changed, and the branch does not have that"
                ));
            }
            let changed = worktree.changed_since_commit().await?.replace('\n', ", ");
            if !changed.is_empty() {
                steps.risk(&format!("the checks changed files, and the branch does not have those changes: {changed}"));
            }
            Ok(())
        };
        steps.effect(key, after, Effect::Repeatable, work).await
    }

    /// A step that gives a text which is different after any file of the work has been written.
    pub async fn fingerprint(
        &self,
        key: &str,
        after: &(impl Serialize + ?Sized),
    ) -> Result<String, Halt> {
        let steps = &self.steps;
        steps
            .effect(key, after, Effect::Repeatable, steps.workdir.fingerprint())
            .await
    }

    /// A step that lists the files which the team's `protect` covers and the work has touched.
    pub async fn protected_changes(
        &self,
        key: &str,
        after: &(impl Serialize + ?Sized),
    ) -> Result<Vec<String>, Halt> {
        let steps = &self.steps;
        let protection = &steps.services.verifier.protection;
        if protection.is_empty() {
            return Ok(Vec::new());
        }
        let work = steps.workdir.protected_changes(protection, &self.protected);
        steps.effect(key, after, Effect::Repeatable, work).await
    }

    /// A step that drops what has changed since the last commit. Ignored files stay.
    pub async fn restore(&self, key: &str, after: &(impl Serialize + ?Sized)) -> Result<(), Halt> {
        let Some(worktree) = &self.worktree else {
            return Ok(());
        };
        self.steps
            .effect(key, after, Effect::Repeatable, async {
                Ok(worktree.restore().await?)
            })
            .await
    }
}
