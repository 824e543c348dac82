//! Shell commands that can neither hang nor flood a run, and whose processes never outlive muster.
//!
//! Each command runs under `supervisor.sh`. A parent-death signal would miss grandchildren; a watcher on a
//! socket does not.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::Stdio;
use std::sync::Mutex;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::process::Child;

use crate::excerpt::HeadAndTail;
use crate::{Sandbox, lock};

const SUPERVISOR: &str = include_str!("supervisor.sh");
const OUTPUT_BYTES: usize = 30_000;
/// The most that a pipe can hold when the shell exits.
const PIPE_BYTES: usize = 1 << 20;

/// How a command ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    /// The shell exited with this status.
    Status(i32),
    /// It was killed at this time limit.
    TimedOut(Duration),
    /// A signal ended it together with its supervisor.
    Killed,
}

/// A command that has ended.
#[derive(Debug, Clone)]
pub struct Finished {
    /// The head and tail of its standard output and error.
    pub output: String,
    /// How it ended.
    pub exit: Exit,
}

impl Finished {
    /// Whether it exited with 0.
    pub fn succeeded(&self) -> bool {
        self.exit == Exit::Status(0)
    }

    /// The output, followed by how it failed.
    pub fn describe(&self) -> String {
        let ending = match self.exit {
            Exit::Status(0) if self.output.trim().is_empty() => {
                return "[exit status 0, no output]".to_owned();
            }
            Exit::Status(0) => return self.output.clone(),
            Exit::Status(status) => format!("[exit status {status}]"),
            Exit::TimedOut(limit) => format!("[timed out after {limit:?} and was killed]"),
            Exit::Killed => "[killed by a signal]".to_owned(),
        };
        format!("{}\n{ending}", self.output.trim_end())
            .trim_start_matches('\n')
            .to_owned()
    }
}

struct Supervised {
    supervisor: Child,
    lifeline: BufReader<UnixStream>,
}

impl Supervised {
    async fn kill(mut self) {
        drop(self.lifeline);
        let group = self
            .supervisor
            .id()
            .and_then(|id| rustix::process::Pid::from_raw(id.cast_signed()));
        let overdue = tokio::time::timeout(Duration::from_secs(2), self.supervisor.wait())
            .await
            .is_err();
        if let Some(group) = group.filter(|_| overdue) {
            let _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
        }
    }
}

/// The commands of one session that may have left something running.
#[derive(Default)]
pub(crate) struct Processes(Mutex<Vec<Supervised>>);

impl Processes {
    pub async fn run(
        &self,
        sandbox: &Sandbox,
        command: &str,
        folder: &Path,
        limit: Duration,
    ) -> io::Result<Finished> {
        let (mut running, mut pipe) = spawn(sandbox, command, folder)?;
        let (mut output, mut buffer, mut status) = (
            HeadAndTail::new(OUTPUT_BYTES),
            vec![0; 64 * 1024],
            Vec::new(),
        );
        let reading = async {
            let mut open = true;
            loop {
                tokio::select! {
                    biased;
                    _ = running.lifeline.read_until(b'\n', &mut status) => break,
                    read = pipe.read(&mut buffer), if open => match read {
                        Ok(count @ 1..) => output.push(&buffer[..count]),
                        _ => open = false,
                    },
                }
            }
        };
        let exit = match tokio::time::timeout(limit, reading).await {
            Ok(()) => String::from_utf8_lossy(&status)
                .trim()
                .parse()
                .map_or(Exit::Killed, Exit::Status),
            Err(_) => Exit::TimedOut(limit),
        };
        // Read directly: tokio may not have heard yet that the pipe holds the last of the output.
        let mut drained = 0;
        while let Ok(count @ 1..) = rustix::io::read(&pipe, &mut buffer[..]) {
            output.push(&buffer[..count]);
            drained += count;
            if drained >= PIPE_BYTES {
                break;
            }
        }
        if matches!(exit, Exit::Status(_)) {
            // A server in the background would block or die if nobody read what it prints.
            tokio::spawn(async move { tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await });
            let mut kept = lock(&self.0);
            kept.retain_mut(|earlier| matches!(earlier.supervisor.try_wait(), Ok(None)));
            kept.push(running);
        } else {
            running.kill().await;
        }
        Ok(Finished {
            output: output.into_text(),
            exit,
        })
    }

    pub async fn end(&self) {
        let running = std::mem::take(&mut *lock(&self.0));
        futures_util::future::join_all(running.into_iter().map(Supervised::kill)).await;
    }
}

fn spawn(
    sandbox: &Sandbox,
    command: &str,
    folder: &Path,
) -> io::Result<(Supervised, pipe::Receiver)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    let (reader, writer) = io::pipe()?;
    let supervisor = sandbox
        .command("/bin/sh")?
        .args(["-c", SUPERVISOR])
        // Not an argument, or `pkill -f` on a word of the command would find the supervisor.
        .env("MUSTER_COMMAND", command)
        .current_dir(folder)
        .stdin(OwnedFd::from(theirs))
        .stdout(writer)
        .stderr(Stdio::null())
        .spawn()?;
    let lifeline = BufReader::with_capacity(16, UnixStream::from_std(ours)?);
    Ok((
        Supervised {
            supervisor,
            lifeline,
        },
        pipe::Receiver::from_owned_fd(reader.into())?,
    ))
}
