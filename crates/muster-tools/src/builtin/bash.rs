use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Call, Output, ToolError};

const DEFAULT_TIMEOUT_MS: u64 = 120_000;

/// Run a shell command and return its output.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub(super) struct Params {
    command: String,
    /// Milliseconds. Default 120000.
    timeout: Option<u64>,
    /// Default: the workspace.
    cwd: Option<String>,
}

pub(super) async fn run(params: Params, call: Call) -> Result<Output, ToolError> {
    let session = call.session;
    let given = params.cwd.as_deref().unwrap_or(".");
    let folder = session.workspace.resolve(given)?;
    if !session.workspace.root().join(&folder).is_dir() {
        return Err(format!("cwd `{given}` is not a folder").into());
    }
    let timeout = Duration::from_millis(
        params
            .timeout
            .filter(|ms| *ms > 0)
            .unwrap_or(DEFAULT_TIMEOUT_MS),
    );
    let before = session.unchanged_files();
    let finished = session.run(&params.command, &folder, timeout).await;
    let finished = finished.map_err(|error| format!("the command did not start: {error}"))?;
    Ok(Output {
        is_error: !finished.succeeded(),
        seen: session.changed_by_own_command(&before),
        ..Output::text(finished.describe())
    })
}
