//! A cluster of its own for one test, from `scripts/cluster`, with workers on a scripted model.

use std::process::{Command, Stdio};

use muster_testkit::Script;
use rustix::process::Signal;
use tempfile::TempDir;

use crate::desk::{Background, Desk, MUSTER, REPOSITORY, Ran, signal, until};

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

    /// One whose workers are yet to be added, and whose checkout has `origin`. Write its files, and then [`Self::push`].
    pub fn with_a_remote(script: Script) -> Self {
        let cluster = Self::start(script, 0, 0);
        let remote = "git init -q --bare -b main ../remote.git; git init -q -b main; git remote add origin \"$(realpath ../remote.git)\"";
        let person = "git config user.name Tester; git config user.email tester@localhost";
        let folders = "mkdir -p ../machine ../machines ../state";
        cluster
            .desk
            .shell(&format!("{remote}; {person}; {folders}"))
            .exits(0);
        cluster
    }

    pub fn push(&self) {
        let push = "git add -A && git commit -qm pushed && git push -q origin main";
        self.desk.shell(push).exits(0);
    }

    /// Starts a worker in a mount namespace of its own, after the shell has run `first` there.
    ///
    /// It sees neither the checkout nor another's state, and can only read the remote. The test finds its files in
    /// `../machines/NUMBER`.
    pub fn add_machine(&mut self, first: &str, arguments: &str) {
        let number = self.desk.path("../machines").read_dir().unwrap().count();
        let script = format!(
            r#"cd ..
            mkdir -p machines/{number}/home
            mount --bind machines/{number} machine
            mount --bind -o ro remote.git remote.git
            for folder in work home state machines; do mount -t tmpfs none $folder; done
            export HOME=$PWD/machine/home MUSTER_HOME=$PWD/machine/state-{number} MACHINE={number}
            {first}
            cd machine
            exec {MUSTER} worker {arguments} 2>log"#
        );
        let namespace = ["--map-root-user", "--mount", "bash", "-ec", &script];
        let worker = self
            .desk
            .program("unshare", &namespace)
            .stderr(Stdio::inherit())
            .spawn();
        self.workers.push(Background(worker.unwrap()));
        until(|| self.log_of(number).contains("is ready"));
    }

    /// Asks it to leave, and waits until it has.
    pub fn stop_machine(&mut self, machine: usize) {
        let worker = &mut self.workers[machine].0;
        signal(worker, Signal::TERM);
        assert!(worker.wait().unwrap().success());
    }

    pub fn log_of(&self, machine: usize) -> String {
        self.desk.read(&format!("../machines/{machine}/log"))
    }

    pub fn query(&self, sql: &str) -> String {
        let ran = self
            .desk
            .shell(&format!(r#"psql "$MUSTER_JOURNAL" -Atc "{sql}""#));
        ran.exits(0).stdout.trim().to_owned()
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
        if std::thread::panicking() {
            eprintln!("{}", self.desk.shell("tail ../machines/*/log").stdout);
        }
        self.script("stop");
    }
}
