//! Making a run's folder with its worktree, and opening it again.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use muster_tools::Effect;

use super::{RunFolder, Steps, unwritable};
use crate::git::{Head, RunRefs};
use crate::store::records::{RunFolderRecord, WorktreeRecord};
use crate::types::disk::{off_thread, remove_folder};
use crate::types::text::slug_of;
use crate::types::{GateKind, Halt, Pause};
use crate::workspace::{LinkedWorktree, Workdir, claim_run_folder};

const WORK_FOLDER: &str = "deliverable";

impl Steps {
    /// Makes a [`RunFolder`] named after the first words of `title`, or opens it again.
    pub async fn run_folder(&self, key: &str, title: &str) -> Result<RunFolder, Halt> {
        let (gates, workdirs) = (&self.run.gates, &self.runner.judge.workdirs);
        let RunFolderRecord {
            folder: path,
            worktree,
        } = self
            .effect(
                key,
                title,
                Effect::Repeatable,
                self.make_run_folder(key, title),
            )
            .await?;
        let mut worktree = worktree.map(|record| self.linked_worktree(record));
        let folder = workdirs.main.root().join(&path);
        let work_folder = folder.join(WORK_FOLDER);
        if !work_folder.exists() {
            // People merge and tidy up before they accept, and then no work is left that needs it.
            if let Some(gate) = gates.open_of_kind(GateKind::Delivery) {
                return Err(Halt::paused(Pause {
                    gates: vec![gate],
                    stalls_agent: false,
                }));
            }
            self.claim(key, &folder).await?;
            if gates.has_approved(GateKind::Delivery) {
                return self.tidied_run_folder(path, worktree).await;
            }
            let name = path.join(WORK_FOLDER);
            self.risk(&format!(
                "{} was deleted during the run, with any work that was not on a branch",
                name.display()
            ));
        }
        let workdir = match &mut worktree {
            Some(worktree) => self.open_worktree(worktree).await?,
            None => {
                std::fs::create_dir_all(&work_folder).map_err(unwritable)?;
                workdirs
                    .narrowed(&work_folder, &work_folder)
                    .map_err(unwritable)?
            }
        };
        if !workdir.root().starts_with(&work_folder) {
            return Err(Halt::failed(format!(
                "{} is a symlink that leads out of the run's folder",
                work_folder.display()
            )));
        }
        let worktree = worktree.map(Arc::new);
        let mut steps = self.in_workdir(workdir);
        steps.worktree.clone_from(&worktree);
        Ok(RunFolder {
            path,
            worktree,
            steps,
        })
    }

    async fn tidied_run_folder(
        &self,
        path: PathBuf,
        worktree: Option<LinkedWorktree>,
    ) -> Result<RunFolder, Halt> {
        if let Some(worktree) = &worktree
            && !worktree.is_merged().await?
        {
            self.keep_branch(worktree).await?;
        }
        let folder = self.runner.judge.workdirs.main.root().join(&path);
        let workdir = self
            .runner
            .judge
            .workdirs
            .narrowed(&folder, &folder)
            .map_err(unwritable)?;
        Ok(RunFolder {
            path,
            worktree: worktree.map(Arc::new),
            steps: self.in_workdir(workdir),
        })
    }

    fn linked_worktree(&self, record: WorktreeRecord) -> LinkedWorktree {
        LinkedWorktree::new(self.runner.judge.source.clone(), self.run_id(), record)
    }

    async fn make_run_folder(&self, key: &str, title: &str) -> Result<RunFolderRecord, Halt> {
        let source = &self.runner.judge.source;
        let refs = RunRefs::new(source.git.clone(), self.run_id());
        let branch_prefix = match source.git.head().await? {
            Head::Commit(_) => Some(refs.branch_prefix().await?),
            Head::NoRepository => None,
            Head::NoCommit => {
                self.risk("your repository has no commit, so the work starts in an empty folder and gets no branch");
                None
            }
        };
        let slug = self
            .claim_free_slug(key, &slug_of(title), &refs, branch_prefix)
            .await?;
        let folder = Path::new("runs").join(&slug);
        let work_folder = self
            .runner
            .judge
            .workdirs
            .main
            .root()
            .join(&folder)
            .join(WORK_FOLDER);
        let Some(branch_prefix) = branch_prefix else {
            std::fs::create_dir_all(&work_folder).map_err(unwritable)?;
            return Ok(RunFolderRecord {
                folder,
                worktree: None,
            });
        };
        let mut worktree = self.linked_worktree(WorktreeRecord {
            branch: format!("{branch_prefix}{slug}"),
            base: source.resolve_base().await?,
            prefix: source.git.prefix().await?,
            folder: work_folder,
            git_dir: PathBuf::new(),
            tip_ref: format!("tips/{slug}"),
        });
        worktree.start().await?;
        if let Some(failure) = self.check_out(&mut worktree).await? {
            worktree.remove().await?;
            refs.delete_branch(&worktree.record.branch).await?;
            worktree.refs.forget_tip().await?;
            let folder = worktree.record.folder.with_file_name("");
            remove_folder(folder.clone()).await;
            // Only where no other run has one.
            let _ = folder.parent().map(std::fs::remove_dir);
            return Err(Halt::failed(failure));
        }
        self.runner.judge.warn_of_the_checkout().await?;
        Ok(RunFolderRecord {
            folder,
            worktree: Some(worktree.record),
        })
    }

    /// `wanted`, or it with a number, such that neither its folder nor its branch is another's.
    async fn claim_free_slug(
        &self,
        key: &str,
        wanted: &str,
        refs: &RunRefs,
        branch_prefix: Option<&str>,
    ) -> Result<String, Halt> {
        let mut slug = wanted.to_owned();
        let mut number = 1;
        loop {
            let folder = self
                .runner
                .judge
                .workdirs
                .main
                .root()
                .join("runs")
                .join(&slug);
            let branch_is_taken = match branch_prefix {
                Some(prefix) if !folder.exists() => {
                    refs.is_taken(&format!("{prefix}{slug}")).await?
                }
                _ => false,
            };
            if !branch_is_taken && self.claim(key, &folder).await? {
                return Ok(slug);
            }
            number += 1;
            slug = format!("{wanted}-{number}");
        }
    }

    async fn claim(&self, key: &str, folder: &Path) -> Result<bool, Halt> {
        let files = self.runner.judge.workdirs.main.files.clone();
        let owner = format!("{} for {key:?}", self.run_id());
        let folder = folder.to_owned();
        off_thread(move || claim_run_folder(&files, &owner, &folder))
            .await
            .map_err(unwritable)
    }

    async fn open_worktree(&self, worktree: &mut LinkedWorktree) -> Result<Workdir, Halt> {
        self.keep_branch(worktree).await?;
        if worktree.exists() {
            worktree.reopen().await?;
        } else if let Some(failure) = self.check_out(worktree).await? {
            self.risk(&failure);
        }
        self.workdir_in(worktree).await
    }

    pub(super) async fn keep_branch(&self, worktree: &LinkedWorktree) -> Result<(), Halt> {
        if worktree.keep_branch().await? {
            self.risk(&format!(
                "the branch {} was deleted during the run, and was made again",
                worktree.record.branch
            ));
        }
        Ok(())
    }

    /// Gives the failure of the team's own `setup`, if it fails.
    async fn check_out(&self, worktree: &mut LinkedWorktree) -> Result<Option<String>, Halt> {
        let judge = &self.runner.judge;
        judge.warn_of_empty_submodules(&worktree.check_out().await?);
        let workdir = self.workdir_in(worktree).await?;
        let (files, tip) = (worktree.files().await?, worktree.tip().await?);
        let _git = worktree.lend_private_git().map_err(unwritable)?;
        let failed = judge.set_up(&files, &workdir, &tip, "setup").await?;
        Ok(failed
            .filter(|failed| !failed.may_fail)
            .map(|failed| failed.text))
    }

    async fn workdir_in(&self, worktree: &LinkedWorktree) -> Result<Workdir, Halt> {
        let WorktreeRecord { folder, prefix, .. } = &worktree.record;
        std::fs::create_dir_all(folder.join(prefix)).map_err(unwritable)?;
        let workdirs = &self.runner.judge.workdirs;
        let slot = workdirs.slot_of(folder, LinkedWorktree::SLOT)?;
        workdirs
            .in_worktree(&folder.join(prefix), folder, slot)
            .await
    }
}
