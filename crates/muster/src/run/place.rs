//! The folders that a run's agents work in, each with its sandbox, and the sessions that are open in them.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use muster_journal::RunRow;
use muster_tools::{Policy, Sandbox, Session, Workspace, digest, lock};

use super::Definition;
use crate::Error;
use crate::engine::Shared;

#[derive(Clone)]
pub(crate) struct Place {
    pub workspace: Arc<Workspace>,
    /// The folder that its commands may write.
    pub writable: PathBuf,
    sandbox: Arc<Sandbox>,
}

impl Place {
    fn open(root: &Path, writable: &Path, policy: &Policy) -> io::Result<Self> {
        let mut policy = policy.clone();
        policy.writable.push(writable.to_owned());
        policy.never_made.push(writable.to_owned());
        Ok(Self {
            writable: writable.to_owned(),
            workspace: Arc::new(Workspace::open(root)?),
            sandbox: Arc::new(Sandbox::new(policy)),
        })
    }
}

pub(crate) struct Places {
    /// The run's workspace.
    pub main: Place,
    policy: Policy,
    /// They outlast a pause at a gate, so that a server started before the gate is still there after it.
    sessions: Mutex<BTreeMap<String, Arc<Session>>>,
}

impl Places {
    pub fn open(
        engine: &Shared,
        row: &RunRow,
        definition: &Definition,
        keys: &[String],
    ) -> Result<Self, Error> {
        let (root, settings) = (Path::new(&row.workspace), &definition.team.sandbox);
        let policy = Policy {
            enforced: definition.sandboxed,
            network: settings.allows_network(),
            writable: Self::opened_folders(engine, root, &settings.write),
            never_made: vec![root.to_owned()],
            state: engine.home.clone(),
            temp: Self::temp_folder(&engine.home, &row.id),
            cache: engine
                .home
                .join(format!("caches/{:.12}", digest(&row.workspace))),
            variables: engine
                .environment
                .iter()
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
                .collect(),
            keys: keys.to_vec(),
            passed: settings.env.clone(),
        };
        let main = Place::open(root, root, &policy);
        let main = main.map_err(|error| {
            Error::Usage(format!(
                "the workspace {} cannot be opened: {error}",
                root.display()
            ))
        })?;
        Ok(Self {
            main,
            policy,
            sessions: Mutex::default(),
        })
    }

    pub fn temp_folder(home: &Path, run: &str) -> PathBuf {
        home.join("tmp").join(run)
    }

    /// `sandbox.write`, as absolute paths.
    pub fn opened_folders(engine: &Shared, workspace: &Path, given: &[String]) -> Vec<PathBuf> {
        let absolute = |path: &String| workspace.join(engine.environment.expand_home(path));
        given
            .iter()
            .map(absolute)
            .map(|path| path.canonicalize().unwrap_or(path))
            .collect()
    }

    /// A place in `root` whose commands can write `writable`, and not the rest of the workspace.
    pub fn narrowed(&self, root: &Path, writable: &Path) -> io::Result<Place> {
        Place::open(root, writable, &self.policy)
    }

    pub fn session(&self, key: &str, place: &Place) -> Arc<Session> {
        let new = || Arc::new(Session::new(place.workspace.clone(), place.sandbox.clone()));
        lock(&self.sessions)
            .entry(format!("{key}/"))
            .or_insert_with(new)
            .clone()
    }

    /// Ends the session of this key, and those of the conversations that it started.
    pub async fn end_sessions(&self, key: &str) {
        for session in self.take_sessions(key) {
            session.end().await;
        }
    }

    /// Dropping them kills their processes too, but does not wait.
    pub fn take_sessions(&self, key: &str) -> Vec<Arc<Session>> {
        // `0` is the character after `/`.
        lock(&self.sessions)
            .extract_if(format!("{key}/")..format!("{key}0"), |_, _| true)
            .map(|(_, session)| session)
            .collect()
    }

    /// Kills whatever still runs. The temporary folder stays for as long as the run can be resumed.
    pub async fn close(&self, run_has_ended: bool) {
        let sessions = std::mem::take(&mut *lock(&self.sessions));
        futures_util::future::join_all(sessions.values().map(|session| session.end())).await;
        if run_has_ended {
            let _ = std::fs::remove_dir_all(&self.policy.temp);
        }
    }
}
