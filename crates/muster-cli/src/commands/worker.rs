use std::num::NonZeroUsize;

use clap::Args;

use crate::failure::Outcome;

#[derive(Args)]
pub struct Worker {
    /// The Temporal server [default: $TEMPORAL_ADDRESS, or else localhost:7233]
    #[arg(long, value_name = "HOST:PORT")]
    temporal: Option<String>,
    /// Conversations at once
    #[arg(long, value_name = "N", default_value = "16")]
    slots: NonZeroUsize,
}

impl Worker {
    #[cfg(feature = "cluster")]
    pub async fn run(self) -> Outcome {
        crate::engines::require_postgres()?;
        let engine = crate::engines::for_running(None)?.build()?;
        let mut signals = crate::follow::StopSignals::take_over()?;
        let stop = async move { signals.received().await };
        muster_temporal::work(
            engine,
            self.temporal.as_deref(),
            self.slots.get(),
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
