//! Ends the programs that muster starts, however muster itself ends.
//!
//! A shell in the program's process group waits for a pipe from muster to close. A parent-death signal would
//! miss grandchildren, and macOS has none.

use std::io::{self, Write};
use std::process::Stdio;

use tokio::process::{Child, Command};

const FUNCTIONS: &str = include_str!("watchdog.sh");
/// Where Linux describes its processes. Without it, the watchdog asks `ps`.
pub const PROC: &str = "/proc";

/// Has `shell`, which is `/bin/sh`, run a script that can call `watchdog` and `list_processes`.
pub fn give_script<'a>(shell: &'a mut Command, script: &str, proc: &str) -> &'a mut Command {
    // Not an argument, or `pkill -f sleep` would find the watchdog.
    let whole = format!("unset MUSTER_SCRIPT; proc=$1; shift\n{FUNCTIONS}\n{script}");
    shell
        .env("MUSTER_SCRIPT", whole)
        .args(["-c", r#"eval "$MUSTER_SCRIPT""#, "sh", proc])
}

/// A process group that Ctrl-C does not reach, and that is killed when this is dropped or muster dies.
///
/// `TERM` comes a second before `KILL`, so that programs can remove their locks.
pub struct ProcessGroup {
    watcher: Child,
    input: io::PipeWriter,
}

impl ProcessGroup {
    /// Starts `command` in a new group.
    pub fn spawn(command: &mut Command) -> io::Result<(Self, Child)> {
        let (reader, input) = io::pipe()?;
        let watcher = give_script(Command::new("/bin/sh").env_clear(), "watchdog 1", PROC)
            .env("PATH", "/usr/bin:/bin")
            .stdin(reader)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let group = watcher.id().ok_or(io::ErrorKind::BrokenPipe)?;
        let child = command.process_group(group.cast_signed()).spawn()?;
        Ok((Self { watcher, input }, child))
    }

    /// For a command that has ended by itself.
    pub async fn release(mut self) {
        // A watcher that cannot be reached is gone already.
        let _ = self.input.write_all(b"\n");
        let _ = self.watcher.wait().await;
    }
}
