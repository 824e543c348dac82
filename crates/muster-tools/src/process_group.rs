//! An owner for muster's own helper programs, which ends them however muster ends.

use std::io::{self, Write};
use std::process::Stdio;

use tokio::process::{Child, Command};

/// Without a line, its input was closed. `TERM` comes first, so that programs can remove their locks.
const WATCHER: &str = "trap '' TERM; read -r _ && exit; kill -TERM 0; sleep 1; kill -9 0";

/// A process group that Ctrl-C does not reach, and that is killed when this is dropped or muster dies.
pub struct ProcessGroup {
    watcher: Child,
    input: io::PipeWriter,
}

impl ProcessGroup {
    /// Starts `command` in a new group.
    pub fn spawn(command: &mut Command) -> io::Result<(Self, Child)> {
        let (reader, input) = io::pipe()?;
        let watcher = Command::new("/bin/sh")
            .args(["-c", WATCHER])
            .env_clear()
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
