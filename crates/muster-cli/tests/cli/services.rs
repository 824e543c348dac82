//! A cluster of its own for one test, from `scripts/cluster`, with workers on a scripted model.

use std::process::{Command, Stdio};

use muster_testkit::Script;
use tempfile::TempDir;

use crate::desk::{Background, Desk, MUSTER, REPOSITORY, Ran};

pub struct Cluster {
    pub desk: Desk,
    pub workers: Vec<Background>,
    pub folder: TempDir,
}

impl Cluster {
    pub fn start(script: Script, workers: usize, slots: usize) -> Self {
        let mut cluster = Self {
            desk: Desk::new(script),
            workers: Vec::new(),
            folder: TempDir::new().unwrap(),
        };
        cluster.script("start 0");
        let variables = cluster.script("env");
        let values = variables
            .lines()
            .map(|line| line.split('\'').nth(1).unwrap().to_owned());
        cluster.desk.variables.extend(
            ["MUSTER_JOURNAL", "TEMPORAL_ADDRESS"]
                .into_iter()
                .zip(values),
        );
        for _ in 0..workers {
            let mut worker = cluster
                .desk
                .program(MUSTER, &["worker", "--slots", &slots.to_string()]);
            cluster
                .workers
                .push(Background(worker.stderr(Stdio::inherit()).spawn().unwrap()));
        }
        cluster
    }

    pub fn script(&self, arguments: &str) -> String {
        let mut command = Command::new(format!("{REPOSITORY}/scripts/cluster"));
        command.env_clear().envs(
            std::env::vars()
                .filter(|(name, _)| ["PATH", "HOME", "XDG_CACHE_HOME"].contains(&&**name)),
        );
        Ran::from(
            command
                .args(arguments.split(' '))
                .env("MUSTER_CLUSTER", self.folder.path())
                .output()
                .unwrap(),
        )
        .exits(0)
        .stdout
    }

    /// A command from a machine that has no key.
    pub fn client(&self, command: &str) -> Ran {
        let command = command.replace(
            "--temporal",
            "--temporal $TEMPORAL_ADDRESS --model claude-sonnet-5-6",
        );
        self.desk.shell(&format!(
            "unset ANTHROPIC_API_KEY OPENAI_API_KEY; timeout 1800 {MUSTER} {command}"
        ))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.workers.clear();
        self.script("stop");
    }
}
