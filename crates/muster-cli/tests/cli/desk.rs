//! A user's folders and a model server, and the command as they would type it.

use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::time::Duration;

use muster_testkit::{Script, Server, Turn};
use serde_json::Value;
use tempfile::TempDir;

pub const MUSTER: &str = env!("CARGO_BIN_EXE_muster");
pub const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
pub const OUTSIDE_AGENT: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../muster/tests/outside-agent.py"
);

/// `scripts/package-test` puts an installed binary in its place.
pub fn binary() -> String {
    std::env::var("MUSTER_TEST_BINARY").unwrap_or_else(|_| MUSTER.to_owned())
}

pub struct Desk {
    root: TempDir,
    pub server: Server,
    pub script: Script,
    pub variables: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stdout, self.stderr);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

/// Waits for something that must happen. The limit only keeps a broken build from hanging.
#[track_caller]
pub fn until(mut holds: impl FnMut() -> bool) {
    let happened = (0..18_000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        holds()
    });
    assert!(happened);
}

pub fn signal(child: &Child, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_child(child), signal).unwrap();
}

impl Desk {
    pub fn new(script: Script) -> Self {
        let (root, server) = (
            TempDir::new().unwrap(),
            Server::start(script.clone()).unwrap(),
        );
        for folder in ["work", "home"] {
            std::fs::create_dir(root.path().join(folder)).unwrap();
        }
        let mut variables = server.variables();
        variables.extend([
            ("PATH", std::env::var("PATH").unwrap()),
            ("HOME", root.path().join("home").display().to_string()),
            (
                "MUSTER_HOME",
                root.path().join("state").display().to_string(),
            ),
        ]);
        Self {
            root,
            server,
            script,
            variables,
        }
    }

    /// A model that takes these turns and then says `done`.
    pub fn doing(turns: impl IntoIterator<Item = Turn>) -> Self {
        Self::new(Script::turns(turns.into_iter().chain([Turn::text("done")])))
    }

    pub fn remove_keys(&mut self) {
        self.variables.retain(|(name, _)| !name.ends_with("_KEY"));
    }

    /// Relative to the workspace; `../home` and `../state` are beside it.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("work").join(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command
            .args(arguments)
            .current_dir(self.path(""))
            .env_clear()
            .envs(self.variables.iter().cloned());
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn muster(&self, arguments: &[&str]) -> Ran {
        self.program(binary(), arguments).output().unwrap().into()
    }

    /// A shell command in which `muster` is the binary under test.
    pub fn shell(&self, command: &str) -> Ran {
        let script = format!("muster() {{ '{}' \"$@\"; }}; {command}", binary());
        self.program("bash", &["-c", &script])
            .output()
            .unwrap()
            .into()
    }

    /// Makes the workspace a repository with one commit.
    pub fn commit_all(&self) {
        let commit = "git -c user.name=test -c user.email=test@localhost commit -qm start";
        self.shell(&format!("git init -q; git add .; {commit}"))
            .exits(0);
    }

    pub fn spawn(&self, arguments: &[&str]) -> Child {
        self.program(binary(), arguments).spawn().unwrap()
    }

    /// Whether any process whose id is in this file still runs.
    pub fn any_alive(&self, file: &str) -> bool {
        self.read(file).lines().any(|id| {
            if cfg!(target_os = "linux") {
                let status = std::fs::read_to_string(format!("/proc/{}/stat", id.trim()));
                return status.is_ok_and(|status| !status.contains(") Z "));
            }
            let listed = Command::new("ps").args(["-o", "stat=", "-p", id]).output();
            let state = listed.unwrap().stdout;
            state.first().is_some_and(|letter| *letter != b'Z')
        })
    }
}

/// A process that is killed when its test ends, however that ends.
pub struct Background(pub Child);

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
