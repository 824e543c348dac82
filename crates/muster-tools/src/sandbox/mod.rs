//! What commands may read, write and connect to, and the environment that they get.

mod caches;
mod credentials;
mod denial;
#[cfg(target_os = "linux")]
mod devices;
mod installations;
mod java;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod macos;
mod network;
mod places;
mod probe;
mod readable;
#[cfg(any(test, not(target_os = "linux")))]
mod seatbelt;
mod settings_files;
mod setup;
mod spawner;
mod urls;
mod variables;
mod wrappers;

use std::ffi::OsString;
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use tokio::process::{Child, Command};

pub use self::credentials::credential_places;
pub use self::denial::{Denial, reads_as_denial};
#[cfg(target_os = "linux")]
use self::linux as system;
#[cfg(not(target_os = "linux"))]
use self::macos as system;
use self::network::Refusals;
pub use self::network::{Hosts, Network, Refusal, is_a_host_pattern};
pub use self::probe::{Support, sandbox_support};
pub use self::settings_files::{git_settings_without_secrets, holds_a_secret, hosts_in_settings};
use self::setup::Confinement;
pub(crate) use self::setup::Setup;
pub(crate) use self::spawner::Spawner;
pub use self::urls::{FoundUrl, urls_in, without_logins};
pub use self::variables::sounds_secret;
use crate::lock;

/// What commands are allowed.
#[derive(Clone, Default)]
pub struct Policy {
    /// Whether the kernel enforces it. Keys are kept from commands either way.
    pub enforced: bool,
    /// Where commands may connect to.
    pub network: Network,
    /// What the user opened to reads, with the links followed.
    pub readable: Vec<PathBuf>,
    /// What the project needs read, such as its repository. It never opens a place for credentials.
    pub project: Vec<PathBuf>,
    /// What stays closed but for the parts that `project` names, such as the checkout of a worktree.
    pub hidden: Vec<PathBuf>,
    /// Programs and files that are read, with the toolchains or packages that they lie in.
    pub programs: Vec<PathBuf>,
    /// The user's global settings for git, with no secret.
    pub git_settings: String,
    /// Whether their git signs what it makes, with a key that confined commands cannot read.
    pub user_signs: bool,
    /// The workspace and whatever else the user opened to writes.
    pub writable: Vec<PathBuf>,
    /// The workspace and any worktree. Other missing `writable` folders are made, but these never are.
    pub never_made: Vec<PathBuf>,
    /// For a worktree: the folders that hold the checkout and the other worktrees.
    pub other_copies: Vec<PathBuf>,
    /// muster's state folder, which commands cannot read.
    pub state: PathBuf,
    /// The private `TMPDIR`.
    pub temp: PathBuf,
    /// Where package managers keep their downloads, in place of the user's own caches.
    pub cache: PathBuf,
    /// The user's environment.
    pub variables: Vec<(OsString, OsString)>,
    /// Provider keys. A variable that holds one never reaches a command.
    pub keys: Vec<String>,
    /// Variables that commands get although their names look like secrets.
    pub passed: Vec<String>,
    /// Variables that commands get whatever else holds, in place of any others of those names.
    pub given: Vec<(OsString, OsString)>,
    /// A port that commands may connect to where the network is closed.
    pub open_port: Option<u16>,
    /// One that they may also listen on.
    pub own_port: Option<u16>,
}

impl Policy {
    /// The value of one of the user's variables, unless it is empty.
    pub fn variable(&self, name: &str) -> Option<PathBuf> {
        self.variables
            .iter()
            .find(|(known, value)| known == name && !value.is_empty())
            .map(|(_, value)| value.into())
    }

    fn writable_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.writable.iter().chain([&self.temp, &self.cache])
    }

    /// A rule can only be made for what exists.
    fn make_missing_folders(&self) -> io::Result<()> {
        for folder in [&self.temp, &self.cache] {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(folder)?;
        }
        for path in &self.writable {
            let is_meant_as_a_file = path.extension().is_some();
            let would_remake_a_workspace = self
                .never_made
                .iter()
                .any(|folder| path.starts_with(folder) && !folder.exists());
            if !is_meant_as_a_file && !would_remake_a_workspace {
                // Commands that do not need the folder can still run.
                let _ = std::fs::create_dir_all(path);
            }
        }
        Ok(())
    }
}

/// Starts commands under a [`Policy`]. Nothing is set up until the first one.
pub struct Sandbox {
    policy: Policy,
    pub(crate) refusals: Arc<Refusals>,
    setup: Mutex<Option<Arc<Setup>>>,
    /// Set only by the probe, which finds it out for all others.
    support: Option<Support>,
    pub(crate) proc: &'static str,
}

impl Sandbox {
    /// A sandbox for `policy`.
    pub fn new(policy: Policy) -> Self {
        Self {
            policy,
            refusals: Arc::default(),
            setup: Mutex::default(),
            support: None,
            proc: muster_process::PROC,
        }
    }

    /// Another sandbox, with this one's policy as `change` leaves it.
    pub fn adapted(&self, change: impl FnOnce(&mut Policy)) -> Self {
        let mut policy = self.policy.clone();
        change(&mut policy);
        Self {
            refusals: self.refusals.clone(),
            ..Self::new(policy)
        }
    }

    /// Its commands' `TMPDIR`.
    pub fn temp_folder(&self) -> &Path {
        &self.policy.temp
    }

    /// For when a session's processes have ended.
    pub(crate) fn tidy_up(&self) {
        if lock(&self.setup).is_some() {
            caches::return_records(&self.policy);
        }
    }

    pub(crate) fn setup(&self) -> io::Result<Arc<Setup>> {
        let mut slot = lock(&self.setup);
        if let Some(setup) = slot.as_ref() {
            return Ok(setup.clone());
        }
        let policy = &self.policy;
        policy.make_missing_folders()?;
        let setup = match self.support {
            _ if !policy.enforced => Setup::unconfined(policy),
            Some(support) => Setup::confined(policy, support, &self.refusals)?,
            None => {
                let support = sandbox_support(&policy.network, &policy.state);
                Setup::confined(policy, support.map_err(io::Error::other)?, &self.refusals)?
            }
        };
        Ok(slot.insert(Arc::new(setup)).clone())
    }

    /// The words that a shell from [`Self::command`] must put in front of what it is to confine.
    pub(crate) fn launcher(&self) -> io::Result<Vec<OsString>> {
        let setup = self.setup()?;
        let confinement = setup.confinement.as_ref();
        Ok(confinement
            .map(|own| own.rules.launcher())
            .unwrap_or_default())
    }

    /// Starts what [`Self::command`] gave. It may signal the others that `spawner` has started.
    pub(crate) fn spawn(&self, mut command: Command, spawner: &Spawner) -> io::Result<Child> {
        if !self.policy.enforced {
            return command.spawn();
        }
        let runtime = tokio::runtime::Handle::current();
        spawner.run(move || {
            let _runtime = runtime.enter();
            command.spawn()
        })
    }

    /// A command in a session of its own with no terminal. On Linux it is confined already.
    #[allow(
        unsafe_code,
        reason = "confinement has to happen between fork and exec"
    )]
    pub(crate) fn command(&self, program: &str, spawner: &Spawner) -> io::Result<Command> {
        let setup = self.setup()?;
        let mut command = Command::new(program);
        command.env_clear().envs(setup.variables.iter().cloned());
        let (mut channel, mut namespaces) = (None, Arc::default());
        if let Some(Confinement { rules, .. }) = &setup.confinement {
            namespaces = spawner.namespaces(rules)?;
            channel = rules.watch()?;
        }
        let confine = move || {
            rustix::process::setsid()?;
            system::adopt_orphans()?;
            let confinement = setup.confinement.as_ref();
            confinement.map_or(Ok(()), |own| own.rules.enter(&namespaces, channel.as_ref()))
        };
        // SAFETY: the closure makes system calls only. It takes no lock and allocates nothing.
        unsafe { command.pre_exec(confine) };
        Ok(command)
    }
}
