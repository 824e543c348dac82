//! A worker process.

use std::sync::Arc;
use std::time::Duration;

use muster::cluster::WorkerSettings;
use muster::{Engine, Error};
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{Runtime, Worker, WorkerOptions};

use crate::activities::{Activities, HEARTBEAT};
use crate::connection::Queue;
use crate::workflows::{ConversationWorkflow, RunWorkflow, conductors_of};

const RUNS_AT_ONCE: usize = 500;
const WORKFLOW_TASKS_AT_ONCE: usize = 16;
/// How long calls and commands in flight may take to end, once the worker is told to stop.
const DRAIN: Duration = Duration::from_secs(120);

fn slots(activities: usize) -> TunerHolder {
    TunerHolder::builder()
        .activity_task_slot_supplier(FixedSizeSlotSupplier::new(activities))
        .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(WORKFLOW_TASKS_AT_ONCE))
        .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(1))
        .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(1))
        .build()
}

fn failed(error: impl std::fmt::Display) -> Error {
    Error::Fleet(format!("the worker stopped: {error}"))
}

/// Works on up to `conversations` at once until `stop`, and then hands each over at its next turn.
pub async fn work(
    engine: Engine,
    server: Option<&str>,
    conversations: usize,
    settings: WorkerSettings,
    log: fn(&str),
    stop: impl Future<Output = ()>,
) -> Result<(), Error> {
    let identity = settings.name.clone();
    let worker = Arc::new(muster::cluster::Worker::new(engine, settings).await?);
    let queue = Queue::connect(server.unwrap_or_default())
        .await
        .map_err(Error::Fleet)?;
    let activities = Activities {
        worker: worker.clone(),
        queue: queue.clone(),
        log,
    };
    let runtime = Runtime::from_current_tokio(Default::default()).map_err(failed)?;
    // A cached workflow is tied to its worker, and would wait for a dead one. These are too short to gain from it.
    let options = |name: String, at_once, drain| {
        let options = WorkerOptions::new(name)
            .client_identity_override(identity.clone())
            .tuner(slots(at_once))
            .max_cached_workflows(0)
            .graceful_shutdown_period(drain);
        options
            .max_heartbeat_throttle_interval(HEARTBEAT)
            .register_activities(activities.clone())
    };
    let performing = options(queue.name.clone(), conversations, DRAIN)
        .register_workflow::<RunWorkflow>()
        .map_err(failed)?;
    let performing = performing
        .register_workflow::<ConversationWorkflow>()
        .map_err(failed)?
        .build();
    let conducting = options(conductors_of(&queue.name), RUNS_AT_ONCE, Duration::ZERO).build();
    let mut performer = Worker::new(&runtime, queue.client.clone(), performing).map_err(failed)?;
    let mut conductor = Worker::new(&runtime, queue.client.clone(), conducting).map_err(failed)?;

    let stop_performing = performer.shutdown_handle();
    let stop_conducting = conductor.shutdown_handle();
    let draining = async {
        stop.await;
        log("draining: calls and commands in flight may end, and the rest goes to other workers");
        stop_performing();
        stop_conducting();
        worker.drain();
        Ok(())
    };
    log(&format!(
        "{identity} is ready with {conversations} slot(s) on {}",
        queue.address
    ));
    tokio::try_join!(performer.run(), conductor.run(), draining)
        .map(drop)
        .map_err(failed)
}
