//! Where commands may write, what they may not read, and the environment that they get.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
#[path = "unsupported.rs"]
mod linux;
mod variables;

use std::ffi::OsString;
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use tokio::process::Command;

pub use self::linux::sandbox_support;
pub use self::variables::sounds_secret;
use crate::lock;

/// Files and folders in the user's home that commands cannot read. Shell start-up files often export keys.
const CREDENTIALS: [&str; 37] = [
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".docker",
    ".netrc",
    ".pgpass",
    ".npmrc",
    ".pypirc",
    ".env",
    ".git-credentials",
    ".vault-token",
    ".password-store",
    ".terraform.d",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".gem/credentials",
    ".cache/huggingface/token",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".config/github-copilot",
    ".config/google-chrome",
    ".config/fish",
    ".local/share/keyrings",
    ".mozilla",
    ".claude",
    ".claude.json",
    ".codex",
    ".bashrc",
    ".bash_profile",
    ".bash_history",
    ".profile",
    ".zshrc",
    ".zshenv",
    ".zsh_history",
];

/// What commands are allowed.
#[derive(Clone, Default)]
pub struct Policy {
    /// Whether the kernel enforces it. Keys are kept from commands either way.
    pub enforced: bool,
    /// Whether commands may open TCP connections.
    pub network: bool,
    /// The workspace and whatever else the user opened to writes.
    pub writable: Vec<PathBuf>,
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
}

impl Policy {
    fn variable(&self, name: &str) -> Option<PathBuf> {
        self.variables
            .iter()
            .find(|(known, value)| known == name && !value.is_empty())
            .map(|(_, value)| value.into())
    }
}

struct Setup {
    variables: Vec<(OsString, OsString)>,
    rules: Option<linux::Rules>,
}

/// Starts commands under a [`Policy`]. Nothing is set up until the first one.
pub struct Sandbox {
    policy: Policy,
    setup: Mutex<Option<Arc<Setup>>>,
}

impl Sandbox {
    /// A sandbox for `policy`.
    pub fn new(policy: Policy) -> Self {
        Self {
            policy,
            setup: Mutex::default(),
        }
    }

    fn setup(&self) -> io::Result<Arc<Setup>> {
        let mut slot = lock(&self.setup);
        if let Some(setup) = slot.as_ref() {
            return Ok(setup.clone());
        }
        let policy = &self.policy;
        for folder in [&policy.temp, &policy.cache] {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(folder)?;
        }
        // A rule can only be made for what exists. A name with an extension is meant as a file.
        policy
            .writable
            .iter()
            .filter(|path| !path.exists() && path.extension().is_none())
            .for_each(|folder| drop(std::fs::create_dir_all(folder)));
        let home = policy.variable("HOME");
        let credentials = home
            .iter()
            .flat_map(|home| CREDENTIALS.map(|name| home.join(name)));
        let hidden = credentials
            .chain([policy.state.clone()])
            .filter_map(|path| path.canonicalize().ok());
        let rules = policy
            .enforced
            .then(|| linux::Rules::new(policy, &hidden.collect::<Vec<_>>()))
            .transpose()?;
        Ok(slot
            .insert(Arc::new(Setup {
                variables: variables::for_commands(policy),
                rules,
            }))
            .clone())
    }

    /// A command that will run confined, in a session of its own with no terminal.
    #[allow(
        unsafe_code,
        reason = "confinement has to happen between fork and exec"
    )]
    pub(crate) fn command(&self, program: &str) -> io::Result<Command> {
        let setup = self.setup()?;
        let mut command = Command::new(program);
        command.env_clear().envs(setup.variables.iter().cloned());
        let confine = move || {
            rustix::process::setsid()?;
            linux::adopt_orphans()?;
            setup.rules.as_ref().map_or(Ok(()), linux::Rules::enter)
        };
        // SAFETY: the closure makes system calls only. It takes no lock and allocates nothing.
        unsafe { command.pre_exec(confine) };
        Ok(command)
    }
}
