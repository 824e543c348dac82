//! The folders that a run's agents work in, each with its sandbox.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use muster_tools::{Policy, Sandbox, Session, Workspace};
use tokio::sync::OnceCell;

use super::policy::policy_for;
use super::slots::Slots;
use super::{Checkpoints, GitGuard, Worktree, WorktreeSource};
use crate::git::{Git, halt_for};
use crate::store::records::{Definition, Project, WorktreeOrder};
use crate::types::Halt;
use crate::types::disk::remove_folder;
use crate::workspace::environment::{Checkout, Isolation};

/// Holds each run's private `TMPDIR`.
pub(crate) fn temp_folders(home: &Path) -> PathBuf {
    home.join("tmp")
}

pub(crate) fn temp_folder(home: &Path, run: &str) -> PathBuf {
    temp_folders(home).join(run)
}

/// Holds the private homes of a run's outside agents. No other command can read or write it.
pub(crate) fn agent_homes(home: &Path, run: &str) -> PathBuf {
    temp_folders(home).join(format!("{run}-homes"))
}

/// Holds the temporary folders and the caches of a run's checks. No agent's command can read or write it.
pub(crate) fn check_scratch(home: &Path, run: &str) -> PathBuf {
    temp_folders(home).join(format!("{run}-checks"))
}

/// Holds the copies of git's hooks and settings. No command can read or write it.
pub(crate) fn git_copies(home: &Path, run: &str) -> PathBuf {
    temp_folders(home).join(format!("{run}-git"))
}

/// For a run that has ended. Until then, its commands and agents may come back to their files.
pub(crate) async fn remove_temporary_files(home: &Path, run: &str) {
    remove_folder(temp_folder(home, run)).await;
    remove_folder(agent_homes(home, run)).await;
    remove_folder(check_scratch(home, run)).await;
    remove_folder(git_copies(home, run)).await;
}

#[derive(Clone)]
pub(crate) struct Workdir {
    pub files: Arc<Workspace>,
    /// The folder that its commands may write.
    pub writable: PathBuf,
    /// Set in a worktree.
    pub isolation: Option<Arc<Isolation>>,
    pub sandbox: Arc<Sandbox>,
    /// Set where it only stands for a worktree that some worker is to fill.
    pub order: Option<Arc<WorktreeOrder>>,
    /// Set on that worker.
    pub checkpoints: Option<Arc<Checkpoints>>,
}

impl Workdir {
    fn open(
        root: &Path,
        writable: &Path,
        policy: &Policy,
        isolation: Option<Isolation>,
    ) -> io::Result<Self> {
        let mut policy = policy.clone();
        policy.writable.push(writable.to_owned());
        policy.never_made.push(writable.to_owned());
        if let Some(isolation) = &isolation {
            isolation.adapt(&mut policy);
        }
        Ok(Self {
            files: Arc::new(Workspace::open(root)?),
            writable: writable.to_owned(),
            isolation: isolation.map(Arc::new),
            sandbox: Arc::new(Sandbox::new(policy)),
            order: None,
            checkpoints: None,
        })
    }

    pub fn root(&self) -> &Path {
        self.files.root()
    }

    /// Work in a folder that is gone, or that another has replaced, must not count as done.
    pub fn require_intact(&self) -> Result<(), Halt> {
        self.files
            .require_present()
            .map_err(|error| Halt::caused_by("the run cannot go on", error))
    }

    /// The same folder as a server would run checks in it, with `scratch` for all that lies outside.
    pub fn for_checks(&self, scratch: &Path) -> Self {
        let sandbox = self.sandbox.adapted(|policy| {
            policy.temp = scratch.join("tmp");
            policy.cache = scratch.join("cache");
            policy.given.push(("CI".into(), "true".into()));
        });
        Self {
            sandbox: Arc::new(sandbox),
            ..self.clone()
        }
    }

    pub(super) fn new_session(&self) -> Session {
        Session::new(self.files.clone(), self.sandbox.clone())
    }
}

pub(crate) struct Workdirs {
    /// The run's workspace.
    pub main: Workdir,
    pub git: Git,
    policy: Policy,
    project: Project,
    checkout: OnceCell<Arc<Checkout>>,
    pools: PathBuf,
    slots: Slots,
}

impl Workdirs {
    /// `keys` are the values that must reach no command.
    pub async fn open(
        run: &str,
        source: &WorktreeSource,
        definition: &Definition,
        project: Project,
        keys: &[String],
    ) -> io::Result<Self> {
        let (workspace, home) = (&source.git, &source.home);
        let mut policy = policy_for(run, workspace, home, definition, &project, keys).await;
        if source.packs.is_some() {
            // So that they count toward the worker's limit on disk, and go with its worktrees.
            policy.cache = source.pools_folder().with_file_name("caches");
        }
        let main = Workdir::open(workspace.folder(), workspace.folder(), &policy, None)?;
        Ok(Self {
            git: workspace.at(main.root()),
            main,
            policy,
            project,
            checkout: OnceCell::new(),
            pools: source.pools_folder(),
            slots: Slots::new(home),
        })
    }

    pub fn git_guard(&self, run: &str) -> GitGuard {
        let Policy {
            state, writable, ..
        } = &self.policy;
        GitGuard::new(
            state,
            run,
            self.main.root(),
            &self.project.git_controls,
            writable,
        )
    }

    /// A workdir in `root` whose commands can write `writable`, and not the rest of the workspace.
    pub fn narrowed(&self, root: &Path, writable: &Path) -> io::Result<Workdir> {
        Workdir::open(root, writable, &self.policy, None)
    }

    /// Its commits must have been published.
    pub fn ordered(&self, order: WorktreeOrder) -> Workdir {
        Workdir {
            order: Some(Arc::new(order)),
            ..self.main.clone()
        }
    }

    pub async fn of(&self, worktree: &Worktree) -> Result<Workdir, Halt> {
        let slot = self.slot_of(&worktree.folder, worktree.slot)?;
        self.in_worktree(&worktree.workspace(), &worktree.folder, slot)
            .await
    }

    /// Its `MUSTER_SLOT`, which is `least` unless another worktree has that.
    pub fn slot_of(&self, worktree: &Path, least: u32) -> Result<u32, Halt> {
        let number = self.slots.number_of(worktree, least);
        number.map_err(|error| halt_for("a worktree's slot", error))
    }

    /// For a worktree that is gone for good.
    pub fn release_slot(&self, worktree: &Worktree) {
        self.slots.release(&worktree.folder);
    }

    /// A workdir in `root`, which lies in the worktree `top`.
    pub async fn in_worktree(&self, root: &Path, top: &Path, slot: u32) -> Result<Workdir, Halt> {
        let survey = async || {
            Checkout::survey(&self.git, &self.project.git_controls)
                .await
                .map(Arc::new)
        };
        let checkout = self.checkout.get_or_try_init(survey).await?.clone();
        self.project.link_dependencies_beside(top);
        let isolation = Isolation {
            checkout,
            worktree: top.to_owned(),
            pools: self.pools.clone(),
            slot,
        };
        let opened = Workdir::open(root, top, &self.policy, Some(isolation));
        let workdir = opened.map_err(|error| halt_for(&root.to_string_lossy(), error))?;
        if !workdir.root().starts_with(top) {
            return Err(Halt::failed(format!(
                "{} is a symlink that leads out of its worktree",
                root.display()
            )));
        }
        Ok(workdir)
    }
}
