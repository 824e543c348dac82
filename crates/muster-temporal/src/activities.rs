//! The two activities: the engine's work, with a heartbeat beside it.

use std::sync::Arc;
use std::time::Duration;

use muster::RunStatus;
use muster::cluster::{Order, Progress, Setback, Worker};
use temporalio_common::error::ApplicationFailure;
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};

use crate::connection::Queue;

pub(crate) const HEARTBEAT: Duration = Duration::from_secs(3);
/// How soon work that a worker has declined is offered again.
const PASS_ON: Duration = Duration::from_millis(250);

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
        self.beside_a_heartbeat(&ctx, &order.run, self.worker.perform(&order, &self.queue))
            .await
    }
}

impl Activities {
    fn passed_on(&self, run: &str, why: Option<String>) -> ActivityError {
        if let Some(why) = why {
            (self.log)(&format!("run {run} is left to other workers: {why}"));
        }
        let failure = ApplicationFailure::builder("declined; the worker's log says why");
        ActivityError::application(failure.next_retry_delay(PASS_ON).build())
    }

    async fn beside_a_heartbeat<T>(
        &self,
        ctx: &ActivityContext,
        run: &str,
        work: impl Future<Output = Result<T, Setback>>,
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
                Err(Setback::Stopped(error)) => error.to_string(),
                Err(Setback::Declined(why)) => return Err(self.passed_on(run, why)),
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
