//! The engines that commands use, all on the store that `--journal` names.

use std::sync::OnceLock;

use muster::{Engine, EngineBuilder, Environment, Error};

use crate::commands::FleetFlags;
use crate::failure::Failure;

pub static JOURNAL: OnceLock<String> = OnceLock::new();

fn builder(fleet: &FleetFlags) -> Result<EngineBuilder, Error> {
    if fleet.temporal.is_some() && !cfg!(feature = "cluster") {
        return Err(Error::NoCluster);
    }
    let mut builder = Engine::builder().personal_config();
    if let Some(url) = JOURNAL.get() {
        builder = builder.postgres(url);
    }
    #[cfg(feature = "cluster")]
    let builder = builder.fleet(
        muster_temporal::Temporal::new(fleet.temporal.clone()),
        fleet.remote.clone(),
    );
    Ok(builder)
}

/// For commands that run no agent.
pub fn for_reading() -> Result<Engine, Error> {
    builder(&FleetFlags::default())?.build()
}

/// For commands that may own runs.
pub fn for_running(fleet: &FleetFlags) -> Result<EngineBuilder, Failure> {
    let builder = builder(fleet)?;
    if fleet.temporal.is_some() {
        require_postgres()?;
    }
    Ok(crate::traces::traced(builder))
}

pub fn uses_postgres() -> bool {
    JOURNAL.get().is_some() || Environment::inherited().get("MUSTER_JOURNAL").is_some()
}

/// For whatever involves workers.
pub fn require_postgres() -> Result<(), Failure> {
    if uses_postgres() {
        return Ok(());
    }
    let failure = Failure::usage("workers need a store that they share");
    Err(failure.hint("give --journal postgres://… or set MUSTER_JOURNAL"))
}
