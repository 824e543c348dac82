//! The engine's own git calls, which run no hook, have a time limit, and end when muster does.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use muster_journal::JournalError;
use muster_model::Environment;
use muster_process::ProcessGroup;
use tokio::io::AsyncWriteExt;

use crate::types::disk::free_bytes;
use crate::types::{Error, Halt};

const SETTINGS: [&str; 9] = [
    "core.bigFileThreshold=4m",
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.quotePath=false",
    "core.safecrlf=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
    "diff.ignoreSubmodules=dirty",
];
/// When muster is itself started from a hook, these point at another repository or index.
pub(crate) const REPOSITORY_VARIABLES: [&str; 4] = [
    "GIT_DIR",
    "GIT_COMMON_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
];
const NO_PROMPT: [(&str, &str); 5] = [
    ("SSH_ASKPASS", "false"),
    ("SSH_ASKPASS_REQUIRE", "force"),
    ("GPG_TTY", ""),
    ("DISPLAY", ""),
    ("WAYLAND_DISPLAY", ""),
];
/// These read a few small files and start no other program, so they need no watchdog to end them.
const QUICK: [&str; 6] = [
    "config",
    "for-each-ref",
    "rev-parse",
    "symbolic-ref",
    "var",
    "version",
];
/// Long enough for a large checkout through LFS.
const TIMEOUT: Duration = Duration::from_secs(20 * 60);
/// Git has many wordings for a write that failed, and not all of them give the reason.
const NEARLY_FULL_BYTES: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum GitError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{subcommand}: {stderr}")]
    Refused { subcommand: String, stderr: String },
    /// It may well work when it is tried again.
    #[error("{0}")]
    Cut(String),
    #[error("{0}")]
    Unusable(String),
}

/// A full disk does not fail a run. It stops it as a store does that cannot be written.
pub(crate) fn halt_for(what: &str, error: io::Error) -> Halt {
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            JournalError::Unavailable(format!("{what}: {error}")).into()
        }
        _ => Halt::caused_by(what, error),
    }
}

impl From<GitError> for Halt {
    fn from(error: GitError) -> Self {
        match error {
            GitError::Io(error) => halt_for("git's files cannot be used", error),
            GitError::Cut(why) => JournalError::Unavailable(why).into(),
            GitError::Unusable(why) => Self::failed(why),
            GitError::Refused { .. } => Self::caused_by("git failed", error),
        }
    }
}

impl From<GitError> for Error {
    fn from(error: GitError) -> Self {
        Self::Repository(Halt::from(error).to_string())
    }
}

/// Git in one folder, with some variables of its own.
#[derive(Clone)]
pub(crate) struct Git {
    environment: Arc<Environment>,
    folder: PathBuf,
    variables: Vec<(&'static str, OsString)>,
    settings: Vec<OsString>,
    /// By the hash of a commit or a tree. All that derive from one `Git` share it.
    pub(super) trees: Arc<Mutex<HashMap<String, String>>>,
}

pub(crate) struct Output {
    pub stdout: Vec<u8>,
    /// What git said, if it failed.
    pub refusal: Option<GitError>,
}

pub(super) fn paths_in(output: &[u8]) -> impl Iterator<Item = PathBuf> {
    let names = output
        .split(|byte| *byte == 0)
        .filter(|name| !name.is_empty());
    names.map(|name| OsStr::from_bytes(name).into())
}

impl Git {
    pub fn new(environment: Environment, folder: PathBuf) -> Self {
        Self {
            environment: Arc::new(environment),
            folder,
            variables: Vec::new(),
            settings: SETTINGS.map(OsString::from).into(),
            trees: Arc::default(),
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    pub fn at(&self, folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
            ..self.clone()
        }
    }

    pub fn with(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    pub fn with_setting(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        let mut setting = OsString::from(format!("{name}="));
        setting.push(value);
        self.settings.push(setting);
        self
    }

    /// For a call that uses a key. Nobody is there to unlock it.
    pub fn without_prompts(self) -> Self {
        NO_PROMPT
            .into_iter()
            .fold(self, |git, (name, value)| git.with(name, value))
    }

    /// `command` is split at its spaces. What is not muster's own text goes into `operands`.
    ///
    /// The output comes without the newline at its end.
    pub async fn text(&self, command: &str, operands: &[&str]) -> Result<String, GitError> {
        let output = self.bytes(command, operands, &[]).await?;
        Ok(String::from_utf8_lossy(&output).trim_end().to_owned())
    }

    /// For a command that is given `-z`.
    pub async fn fields(&self, command: &str, operands: &[&str]) -> Result<Vec<String>, GitError> {
        let text = self.text(command, operands).await?;
        Ok(text.split_terminator('\0').map(str::to_owned).collect())
    }

    /// For a command that is given `-z`.
    pub async fn paths(&self, command: &str, operands: &[&str]) -> Result<Vec<PathBuf>, GitError> {
        Ok(paths_in(&self.bytes(command, operands, &[]).await?).collect())
    }

    pub async fn bytes(
        &self,
        command: &str,
        operands: &[&str],
        input: &[u8],
    ) -> Result<Vec<u8>, GitError> {
        let output = self.output(command, operands, input).await?;
        output.refusal.map_or(Ok(output.stdout), Err)
    }

    /// For a command that answers with its exit status.
    pub async fn holds(&self, command: &str, operands: &[&str]) -> Result<bool, GitError> {
        Ok(self.output(command, operands, &[]).await?.refusal.is_none())
    }

    pub async fn output(
        &self,
        command: &str,
        operands: &[&str],
        input: &[u8],
    ) -> Result<Output, GitError> {
        let arguments: Vec<&str> = command.split(' ').chain(operands.iter().copied()).collect();
        // Boxed, since every step that calls git would otherwise have room for a process.
        Box::pin(self.run(&arguments, input)).await
    }

    async fn run(&self, arguments: &[&str], input: &[u8]) -> Result<Output, GitError> {
        let subcommand = arguments.first().copied().unwrap_or_default().to_owned();
        let cut = |why: &str| GitError::Cut(format!("git {subcommand} {why}"));
        let folder = self.folder.display();
        let mut command = self.command(arguments);
        let started = match QUICK.contains(&&*subcommand) {
            true => command
                .process_group(0)
                .kill_on_drop(true)
                .spawn()
                .map(|child| (None, child)),
            false => ProcessGroup::spawn(&mut command).map(|(group, child)| (Some(group), child)),
        };
        let (group, mut child) = started
            .map_err(|why| GitError::Unusable(format!("git did not start in {folder}: {why}")))?;
        let stdin = child.stdin.take();
        let feed = async move {
            if let Some(mut stdin) = stdin {
                // If git stops reading, its exit status says why.
                let _ = stdin.write_all(input).await;
            }
        };
        let running = async { tokio::join!(feed, child.wait_with_output()).1 };
        let Some(output) = muster_clock::timeout(TIMEOUT, running).await.ok() else {
            let limit = humantime::format_duration(TIMEOUT);
            return Err(cut(&format!("did not end in {limit}")));
        };
        let output = output?;
        if let Some(group) = group {
            group.release().await;
        }
        tracing::debug!(subcommand, status = output.status.code(), "git ended");
        let stderr = String::from_utf8_lossy(&output.stderr).trim().to_owned();
        let refusal = match output.status.code() {
            Some(0) => None,
            None => return Err(cut("was killed")),
            _ if self.met_a_full_disk(&stderr) => {
                return Err(cut(&format!("found the disk full: {stderr}")));
            }
            _ => Some(GitError::Refused { subcommand, stderr }),
        };
        let stdout = output.stdout;
        Ok(Output { stdout, refusal })
    }

    fn command(&self, arguments: &[&str]) -> tokio::process::Command {
        // With a bare name and a PATH of its own, starting it would take a copy of this whole process.
        let program = self.environment.find_program("git");
        let mut command = tokio::process::Command::new(program.unwrap_or_else(|| "git".into()));
        command.env_clear().envs(self.environment.iter());
        for name in REPOSITORY_VARIABLES {
            command.env_remove(name);
        }
        for setting in &self.settings {
            command.arg("-c").arg(setting);
        }
        command
            .args(arguments)
            .current_dir(&self.folder)
            .env("LC_ALL", "C")
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("GIT_OPTIONAL_LOCKS", "0")
            .envs(self.variables.iter().cloned())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    fn met_a_full_disk(&self, stderr: &str) -> bool {
        let wordings = ["No space left", "Disk quota", "Out of diskspace"];
        let is_nearly_full =
            || free_bytes(&self.folder).is_some_and(|free| free < NEARLY_FULL_BYTES);
        wordings.iter().any(|words| stderr.contains(words))
            || (stderr.contains("write") && is_nearly_full())
    }
}
