//! The two activities: the engine's work, with a heartbeat beside it.

use std::sync::Arc;
use std::time::Duration;

use muster::RunStatus;
use muster::cluster::{Order, Progress, Worker};
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};

use crate::connection::Queue;

pub(crate) const HEARTBEAT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Activities {
    pub worker: Arc<Worker>,
    pub queue: Queue,
    pub log: fn(&str),
}

#[activities]
impl Activities {
    #[activity(name = "muster.conduct")]
    pub async fn conduct(
        self: Arc<Self>,
        ctx: ActivityContext,
        run: String,
    ) -> Result<RunStatus, ActivityError> {
        let status = self
            .beside_a_heartbeat(
                &ctx,
                &run,
                self.worker.conduct(&run, Arc::new(self.queue.clone())),
            )
            .await?;
        (self.log)(&format!("run {run} is {status}"));
        Ok(status)
    }

    #[activity(name = "muster.perform")]
    pub async fn perform(
        self: Arc<Self>,
        ctx: ActivityContext,
        order: Order,
    ) -> Result<Progress, ActivityError> {
        self.beside_a_heartbeat(&ctx, &order.run, self.worker.perform(&order))
            .await
    }
}

impl Activities {
    async fn beside_a_heartbeat<T>(
        &self,
        ctx: &ActivityContext,
        run: &str,
        work: impl Future<Output = Result<T, muster::Error>>,
    ) -> Result<T, ActivityError> {
        let beating = async {
            loop {
                tokio::time::sleep(HEARTBEAT).await;
                let _ = ctx.record_heartbeat(()).await;
            }
        };
        let why = tokio::select! {
            result = work => match result {
                Ok(value) => return Ok(value),
                Err(error) => error.to_string(),
            },
            () = ctx.cancelled() => "it was taken from this worker".to_owned(),
            never = beating => never,
        };
        (self.log)(&format!(
            "work on run {run} stopped here, and is tried again: {why}"
        ));
        // The reason stays out of Temporal's history, because it may quote the team.
        Err(std::io::Error::other("stopped; the worker's log says why").into())
    }
}
