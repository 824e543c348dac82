//! The shell that runs one command and kills all that it started, however muster ends.
//!
//! It runs `supervisor.sh`, which forks the watchdog. On Linux it is the subreaper of all that the command
//! starts, so it also finds daemons that have left their process group.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use muster_process::give_script;
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::process::Child;

use crate::sandbox::{Setup, Spawner};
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
    /// The line `STATUS WATCHDOG LEFT…`, as far as it has arrived.
    report: Vec<u8>,
    proc: &'static str,
    /// Its proxy lives for as long.
    _setup: Arc<Setup>,
}

impl Supervisor {
    /// Starts the command, and also gives the pipe that its output comes through.
    pub fn spawn(
        sandbox: &Sandbox,
        spawner: &Spawner,
        command: &str,
        folder: &Path,
    ) -> io::Result<(Self, pipe::Receiver)> {
        let (command, input) = if command.len() <= LONGEST_IN_A_VARIABLE {
            (command, File::open("/dev/null")?)
        } else {
            // Its folder is made as the sandbox is set up.
            sandbox.setup()?;
            (READ_AND_RUN, in_a_file(command, sandbox.temp_folder())?)
        };
        Self::spawn_with_input(sandbox, spawner, command, folder, input.into())
    }

    pub fn spawn_with_input(
        sandbox: &Sandbox,
        spawner: &Spawner,
        command: &str,
        folder: &Path,
        input: OwnedFd,
    ) -> io::Result<(Self, pipe::Receiver)> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let (reader, writer) = io::pipe()?;
        let mut shell = sandbox.command("/bin/sh", spawner)?;
        give_script(&mut shell, SCRIPT, sandbox.proc)
            .args(sandbox.launcher()?)
            // Not an argument, or `pkill -f` on a word of the command would find the supervisor.
            .env("MUSTER_COMMAND", command)
            .current_dir(folder)
            .stdin(OwnedFd::from(theirs))
            .stdout(writer)
            .stderr(input);
        let supervisor = Self {
            shell: sandbox.spawn(shell, spawner)?,
            socket: BufReader::with_capacity(32, UnixStream::from_std(ours)?),
            report: Vec::new(),
            proc: sandbox.proc,
            _setup: sandbox.setup()?,
        };
        Ok((supervisor, pipe::Receiver::from_owned_fd(reader.into())?))
    }

    /// Waits until the command itself has ended. It may be cancelled and called again.
    pub async fn exit(&mut self) -> Exit {
        // A socket that fails leaves the report empty, as one does whose supervisor was killed.
        let _ = self.socket.read_until(b'\n', &mut self.report).await;
        let status = self.reported().next().and_then(|word| word.parse().ok());
        status.map_or(Exit::Killed, Exit::Status)
    }

    fn reported(&self) -> impl Iterator<Item = &str> {
        let line = str::from_utf8(&self.report).unwrap_or_default();
        line.split_whitespace()
    }

    pub fn process_id(&self) -> Option<u32> {
        self.shell.id()
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.shell.try_wait(), Ok(None))
    }

    /// Whether the command, which has ended, left a process that is alive now.
    pub fn has_live_orphans(&self) -> bool {
        let mut reported = self.reported().skip(1);
        let Some(watcher) = reported.next() else {
            return false;
        };
        let Some(mut children) = self.children() else {
            return reported.any(exists);
        };
        loop {
            let mut orphans = children.split_whitespace().filter(|id| *id != watcher);
            if orphans.any(is_alive) {
                return true;
            }
            // One that died since the list was read may have passed children of its own to the supervisor.
            let children_now = self.children().unwrap_or_default();
            if children_now == children {
                return false;
            }
            children = children_now;
        }
    }

    /// `None` where the system keeps no such list.
    fn children(&self) -> Option<String> {
        let Some(id) = self.shell.id() else {
            return Some(String::new());
        };
        std::fs::read_to_string(format!("{}/{id}/task/{id}/children", self.proc)).ok()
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

fn exists(process_id: &str) -> bool {
    let id = process_id.parse().ok().and_then(Pid::from_raw);
    id.is_some_and(|id| test_kill_process(id).is_ok())
}

fn is_alive(process_id: &str) -> bool {
    let stat = std::fs::read(format!("/proc/{process_id}/stat")).unwrap_or_default();
    // The state follows the program's name, which is in brackets and may hold any bytes.
    let state = memchr::memrchr(b')', &stat).and_then(|bracket| stat.get(bracket + 2));
    state.is_some_and(|state| !matches!(state, b'Z' | b'X'))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Policy;

    async fn run_without_proc(command: &str, folder: &Path) -> Supervisor {
        let mut sandbox = Sandbox::new(Policy {
            temp: folder.to_owned(),
            cache: folder.to_owned(),
            variables: vec![("PATH".into(), "/usr/bin:/bin".into())],
            ..Policy::default()
        });
        sandbox.proc = "/absent";
        let (mut supervisor, _output) =
            Supervisor::spawn(&sandbox, &Spawner::default(), command, folder).unwrap();
        assert_eq!(supervisor.exit().await, Exit::Status(0));
        supervisor
    }

    #[tokio::test]
    #[ignore = "needs /bin/ps"]
    async fn without_proc_what_a_command_left_is_found_and_killed() {
        let folder = tempfile::tempdir().unwrap();
        let tidy = run_without_proc("sleep 0 & wait", folder.path()).await;
        assert!(!tidy.has_live_orphans());

        // `set -m` gives the inner process a group of its own.
        let command = "sleep 600 & echo $! > plain
            bash -c 'set -m; sleep 600 & echo $! > apart; wait' &
            until [ -s apart ]; do sleep 0.01; done";
        let untidy = run_without_proc(command, folder.path()).await;
        assert!(untidy.has_live_orphans());
        untidy.kill().await;

        for file in ["plain", "apart"] {
            let id = std::fs::read_to_string(folder.path().join(file)).unwrap();
            let mut ps = std::process::Command::new("ps");
            let state = ps.args(["-o", "stat=", "-p", id.trim()]).output().unwrap();
            assert!(matches!(state.stdout.first(), None | Some(b'Z')), "{file}");
        }
    }
}
