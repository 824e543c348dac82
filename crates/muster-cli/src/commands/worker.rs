use std::num::NonZeroUsize;

use clap::Args;

use crate::failure::Outcome;

#[derive(Args)]
pub struct Worker {
    /// The Temporal server [default: $TEMPORAL_ADDRESS, or else localhost:7233]
    #[arg(long, value_name = "HOST:PORT")]
    temporal: Option<String>,
    /// Serve only runs that work from this git remote; repeat it for more [default: any run]
    #[arg(long = "remote", value_name = "URL")]
    remotes: Vec<String>,
    /// The gigabytes that clones, worktrees and caches may keep between runs
    #[arg(long, value_name = "GB", default_value = "50")]
    disk: u32,
    /// Conversations and checks at once
    #[arg(long, value_name = "N", default_value = "16")]
    slots: NonZeroUsize,
}

impl Worker {
    #[cfg(feature = "cluster")]
    pub async fn run(self) -> Outcome {
        crate::engines::require_postgres()?;
        let engine = crate::engines::for_running(&Default::default())?.build()?;
        let mut signals = crate::follow::StopSignals::take_over()?;
        let stop = async move { signals.received().await };
        let host = rustix::system::uname()
            .nodename()
            .to_string_lossy()
            .into_owned();
        let settings = muster::cluster::WorkerSettings {
            // Containers may have the same host name and process id.
            name: format!("{host}-{:.4}", muster::Engine::new_run_id()),
            remotes: self.remotes,
            disk_limit: u64::from(self.disk) << 30,
        };
        muster_temporal::work(
            engine,
            self.temporal.as_deref(),
            self.slots.get(),
            settings,
            crate::terminal::note,
            stop,
        )
        .await?;
        Ok(std::process::ExitCode::SUCCESS)
    }

    #[cfg(not(feature = "cluster"))]
    pub async fn run(self) -> Outcome {
        Err(muster::Error::NoCluster.into())
    }
}
