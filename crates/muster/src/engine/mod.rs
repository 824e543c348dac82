//! The public face: starting, resuming, deciding and reading runs.

mod builder;
mod changes;
mod confinement;
mod core;
mod cut_calls;
mod deciding;
mod delivery_files;
mod diagnosis;
mod driver;
mod earlier_work;
mod extent;
mod followup;
mod handle;
mod hosting;
mod inspection;
mod landings;
mod launcher;
mod leftovers;
mod live_run;
mod merge_checks;
mod merging;
mod outside_agents;
mod prepare;
mod reading;
mod remote_work;
mod rerun;
mod reuse;
mod run_branch;
mod servers;
mod setting_sources;
mod starting;
mod stored_run;
mod telling;
mod watching;
mod worktree_settings;

use std::sync::Arc;

pub use self::builder::EngineBuilder;
pub use self::changes::Undone;
use self::core::EngineCore;
pub use self::delivery_files::DeliveryFiles;
pub use self::diagnosis::{Finding, FindingStatus};
pub(crate) use self::driver::{Driver, Lease};
pub use self::handle::{Control, Run};
pub use self::inspection::Inspection;
pub use self::landings::{Landing, LandingOutcome};
pub(crate) use self::launcher::{InProcess, Launcher};
pub(crate) use self::live_run::{LiveRun, Wiring};
pub use self::merging::{Merge, Merged};
pub use self::rerun::{Rerun, RerunPlan, RerunTask};
pub use self::setting_sources::Setting;
pub use self::starting::Resume;
pub use self::watching::Until;

/// Runs teams in one workspace, on a store that any number of processes share. Clones are cheap.
///
/// Its methods need a Tokio runtime with I/O and time enabled.
///
/// ```
/// use muster::{Engine, Job, RunStatus, Task, Team};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let state = tempfile::tempdir()?;
/// let builder = Engine::builder().model("test/model", muster_testkit::Script::turns(["All done!"]));
/// # let builder = builder.home(state.path()).environment(muster::Environment::default());
/// let team = Team::new().model("test/model").task(Task::new("build", "Build it").check("exit 1"));
///
/// // What the model says does not count against a check.
/// assert_eq!(builder.build()?.run(team, Job::tasks()).await?.status, RunStatus::Failed);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<EngineCore>);
