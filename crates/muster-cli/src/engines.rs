//! The engines that commands use, all on the store that `--journal` names.

use std::sync::OnceLock;

use muster::{Engine, EngineBuilder, Error};

pub static JOURNAL: OnceLock<String> = OnceLock::new();

/// With `temporal`, new runs go to that server's workers.
fn builder(temporal: Option<&str>) -> Result<EngineBuilder, Error> {
    let builder = JOURNAL
        .get()
        .into_iter()
        .fold(Engine::builder(), EngineBuilder::postgres);
    #[cfg(feature = "cluster")]
    return Ok(builder.fleet(muster_temporal::Temporal::new(temporal.map(str::to_owned))));
    #[cfg(not(feature = "cluster"))]
    temporal.map_or(Ok(builder), |_| Err(Error::NoCluster))
}

/// For commands that run no agent.
pub fn plain() -> Result<Engine, Error> {
    builder(None)?.build()
}

/// For commands that may own runs.
pub fn owning(temporal: Option<&str>) -> Result<EngineBuilder, Error> {
    builder(temporal).map(crate::traces::traced)
}
