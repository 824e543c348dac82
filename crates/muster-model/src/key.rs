//! A provider's key: the value of a variable, or what a command prints.

use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::process::Command;

use crate::{Environment, Fault, ModelError, lock};

/// Well within the hour that cloud tokens last.
const KEPT_FOR: Duration = Duration::from_secs(300);
const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);
const SHOWN_ERROR_CHARS: usize = 300;

pub(crate) enum Key {
    Fixed(String),
    Printed(Arc<KeyCommand>),
}

/// Every key that a command has printed, so that none is stored or shown.
#[derive(Clone, Default)]
pub struct PrintedKeys(Arc<Mutex<Vec<String>>>);

impl PrintedKeys {
    /// Those so far.
    pub fn all(&self) -> Vec<String> {
        lock(&self.0).clone()
    }

    fn add(&self, key: &str) {
        let mut keys = lock(&self.0);
        if !keys.iter().any(|known| known == key) {
            keys.push(key.to_owned());
        }
    }
}

pub(crate) struct KeyCommand {
    command: String,
    environment: Environment,
    printed: PrintedKeys,
    /// Locked while the command runs, so that calls made together share one key.
    last: tokio::sync::Mutex<Option<(String, Instant)>>,
}

impl KeyCommand {
    pub fn new(command: &str, environment: &Environment, printed: &PrintedKeys) -> Self {
        Self {
            command: command.to_owned(),
            environment: environment.clone(),
            printed: printed.clone(),
            last: Default::default(),
        }
    }

    /// The last key, unless that is old or is the one that was `refused`.
    pub async fn key(&self, refused: Option<&str>) -> Result<String, ModelError> {
        let mut last = self.last.lock().await;
        if let Some((key, printed_at)) = &*last
            && printed_at.elapsed() < KEPT_FOR
            && refused != Some(key)
        {
            return Ok(key.clone());
        }
        let key = self
            .run()
            .await
            .map_err(|why| ModelError::new(Fault::Key, format!("its `api_key_command` {why}")))?;
        self.printed.add(&key);
        *last = Some((key.clone(), Instant::now()));
        Ok(key)
    }

    async fn run(&self) -> Result<String, String> {
        let running = Command::new("/bin/sh")
            .args(["-c", &self.command])
            .env_clear()
            .envs(self.environment.iter())
            // It runs unconfined, so not in the workspace, where agents could change what it loads.
            .current_dir(self.environment.get("HOME").unwrap_or("/"))
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .output();
        let output = muster_clock::timeout(COMMAND_TIMEOUT, running)
            .await
            .map_err(|_| format!("had not ended after {COMMAND_TIMEOUT:?}"))?
            .map_err(|error| format!("did not start: {error}"))?;
        let printed = String::from_utf8_lossy(&output.stdout);
        let key = printed.trim();
        if !output.status.success() {
            let mut said = String::from_utf8_lossy(&output.stderr).into_owned();
            if !key.is_empty() {
                said = said.replace(key, "[key]");
            }
            let said: String = said.trim().chars().take(SHOWN_ERROR_CHARS).collect();
            return Err(format!("failed ({}): {said}", output.status));
        }
        if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("must print the key and nothing else".to_owned());
        }
        Ok(key.to_owned())
    }
}
