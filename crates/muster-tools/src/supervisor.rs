//! The shell that runs one command and kills all that it started, however muster ends.
//!
//! It runs `supervisor.sh`, which forks a watcher that waits for a socket to close. A parent-death signal
//! would miss grandchildren; the watcher does not.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::process::Child;

use crate::{Exit, Sandbox};

const SCRIPT: &str = include_str!("supervisor.sh");
/// Linux takes at most 128 KiB in one variable or argument.
const LONGEST_IN_A_VARIABLE: usize = 100_000;
/// Stands in for a longer command, which comes on standard input.
const READ_AND_RUN: &str = r#"IFS= read -r -d '' MUSTER_COMMAND; exec </dev/null; eval "unset MUSTER_COMMAND; $MUSTER_COMMAND""#;
const TIME_TO_CLEAN_UP: Duration = Duration::from_secs(2);

pub(crate) struct Supervisor {
    shell: Child,
    /// Closing it kills every process of the command.
    socket: BufReader<UnixStream>,
    /// The line `STATUS WATCHER`, as far as it has arrived.
    report: Vec<u8>,
}

impl Supervisor {
    /// Starts the command, and also gives the pipe that its output comes through.
    pub fn spawn(
        sandbox: &Sandbox,
        command: &str,
        folder: &Path,
    ) -> io::Result<(Self, pipe::Receiver)> {
        let (command, input) = if command.len() <= LONGEST_IN_A_VARIABLE {
            (command, File::open("/dev/null")?)
        } else {
            // Its folder is made as the sandbox is set up.
            sandbox.prepare()?;
            (READ_AND_RUN, in_a_file(command, sandbox.temp_folder())?)
        };
        Self::spawn_with_input(sandbox, command, folder, input.into())
    }

    pub fn spawn_with_input(
        sandbox: &Sandbox,
        command: &str,
        folder: &Path,
        input: OwnedFd,
    ) -> io::Result<(Self, pipe::Receiver)> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let (reader, writer) = io::pipe()?;
        let shell = sandbox
            .command("/bin/sh")?
            .args(["-c", SCRIPT])
            // Not an argument, or `pkill -f` on a word of the command would find the supervisor.
            .env("MUSTER_COMMAND", command)
            .current_dir(folder)
            .stdin(OwnedFd::from(theirs))
            .stdout(writer)
            .stderr(input)
            .spawn()?;
        let supervisor = Self {
            shell,
            socket: BufReader::with_capacity(32, UnixStream::from_std(ours)?),
            report: Vec::new(),
        };
        Ok((supervisor, pipe::Receiver::from_owned_fd(reader.into())?))
    }

    /// Waits until the command itself has ended. It may be cancelled and called again.
    pub async fn exit(&mut self) -> Exit {
        // A socket that fails leaves the report empty, as one does whose supervisor was killed.
        let _ = self.socket.read_until(b'\n', &mut self.report).await;
        self.reported()
            .and_then(|(status, _)| status.parse().ok())
            .map_or(Exit::Killed, Exit::Status)
    }

    /// The exit status and the watcher's process id.
    fn reported(&self) -> Option<(&str, &str)> {
        str::from_utf8(&self.report).ok()?.trim().split_once(' ')
    }

    pub fn process_id(&self) -> Option<u32> {
        self.shell.id()
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.shell.try_wait(), Ok(None))
    }

    /// Whether the command, which has ended, left a process that is alive now.
    pub fn has_live_orphans(&self) -> bool {
        let Some((_, watcher)) = self.reported() else {
            return false;
        };
        let mut children = self.children();
        loop {
            let mut orphans = children.split_whitespace().filter(|id| *id != watcher);
            if orphans.any(is_alive) {
                return true;
            }
            // One that died since the list was read may have passed children of its own to the supervisor.
            let children_now = self.children();
            if children_now == children {
                return false;
            }
            children = children_now;
        }
    }

    fn children(&self) -> String {
        let Some(id) = self.shell.id() else {
            return String::new();
        };
        std::fs::read_to_string(format!("/proc/{id}/task/{id}/children")).unwrap_or_default()
    }

    /// Kills every process of the command, and waits until they are gone.
    pub async fn kill(mut self) {
        drop(self.socket);
        let ended = tokio::time::timeout(TIME_TO_CLEAN_UP, self.shell.wait()).await;
        if ended.is_err()
            && let Some(id) = self.shell.id()
            && let Some(group) = Pid::from_raw(id.cast_signed())
        {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

/// A file with no name. Through a pipe, the first half of a command would run if muster died while writing it.
fn in_a_file(command: &str, folder: &Path) -> io::Result<File> {
    if command.contains('\0') {
        return Err(io::Error::other("it has a NUL character"));
    }
    let mut file = tempfile::tempfile_in(folder)?;
    file.write_all(command.as_bytes())?;
    file.rewind()?;
    Ok(file)
}

fn is_alive(process_id: &str) -> bool {
    let stat = std::fs::read(format!("/proc/{process_id}/stat")).unwrap_or_default();
    // The state follows the program's name, which is in brackets and may hold any bytes.
    let state = memchr::memrchr(b')', &stat).and_then(|bracket| stat.get(bracket + 2));
    state.is_some_and(|state| !matches!(state, b'Z' | b'X'))
}
