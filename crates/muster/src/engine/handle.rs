//! A run in this process, and the ways to watch and steer it.

use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::Poll;

use futures_util::Stream;
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinHandle;

use super::{Driver, Engine, Lease, LiveRun};
use crate::runtime::Subscription;
use crate::store::Transition;
use crate::types::{Error, Event, Mail, Report};

/// A run under way. It is also a [`Stream`] of its events. Dropping it interrupts the run.
pub struct Run {
    id: String,
    control: Control,
    events: mpsc::UnboundedReceiver<Event>,
    driver: JoinHandle<Result<Report, Error>>,
}

impl Run {
    pub(super) fn spawn(driver: Driver, lease: impl Lease, start: Transition) -> Self {
        let (sender, events) = mpsc::unbounded_channel();
        let recorder = &driver.run.context.recorder;
        recorder.listen(move |event| sender.send(event.clone()).is_ok());
        Self {
            id: driver.run.id().to_owned(),
            control: Control {
                run: Arc::downgrade(&driver.run),
                stop: driver.interrupt.clone(),
            },
            events,
            driver: tokio::spawn(async move {
                let (engine, id) = (driver.run.engine.clone(), driver.run.id().to_owned());
                driver.drive(lease, start).await?;
                engine.report(&id).await
            }),
        }
    }

    /// A run that is driven elsewhere. Interrupting it only stops `follow`, which passes its events on.
    pub(crate) fn watching<F>(
        engine: Engine,
        id: String,
        follow: impl FnOnce(mpsc::UnboundedSender<Event>) -> F,
    ) -> Self
    where
        F: Future<Output = Result<(), Error>> + Send + 'static,
    {
        let (sender, events) = mpsc::unbounded_channel();
        let following = follow(sender);
        let control = Control::detached();
        let stop = control.stop.clone();
        let run = id.clone();
        let driver = tokio::spawn(async move {
            tokio::select! {
                followed = following => followed?,
                () = stop.notified() => {}
            }
            engine.report(&run).await
        });
        Self {
            id,
            control,
            events,
            driver,
        }
    }

    pub(super) fn ended(report: Report) -> Self {
        let (_, events) = mpsc::unbounded_channel();
        Self {
            id: report.run.clone(),
            control: Control::detached(),
            events,
            driver: tokio::spawn(async { Ok(report) }),
        }
    }

    /// The id under which it is stored.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// A handle that other tasks can hold.
    pub fn control(&self) -> Control {
        self.control.clone()
    }

    /// The next event, or `None` once the run has stopped. Events are kept until they are read.
    pub async fn next_event(&mut self) -> Option<Event> {
        self.events.recv().await
    }

    /// Waits until the run ends, pauses at a gate or is interrupted.
    ///
    /// A check whose program is missing is an error, as a faulty team is: no model has been called.
    pub async fn finish(mut self) -> Result<Report, Error> {
        self.events.close();
        let stopped = (&mut self.driver).await;
        let report = stopped
            .map_err(|error| Error::Store(format!("run {} stopped: {error}", self.id)))??;
        match report.could_not_start {
            true => Err(Error::Usage(report.error.unwrap_or_default())),
            false => Ok(report),
        }
    }
}

impl Stream for Run {
    type Item = Event;

    fn poll_next(
        mut self: Pin<&mut Self>,
        context: &mut std::task::Context<'_>,
    ) -> Poll<Option<Event>> {
        self.events.poll_recv(context)
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.control.interrupt();
    }
}

/// Steers a run for as long as it is going.
#[derive(Clone)]
pub struct Control {
    run: Weak<LiveRun>,
    stop: Arc<Notify>,
}

impl Control {
    fn detached() -> Self {
        Self {
            run: Weak::new(),
            stop: Arc::default(),
        }
    }

    /// Stops the run and kills its commands. It can be resumed.
    pub fn interrupt(&self) {
        self.stop.notify_one();
    }

    /// Sends a message, which each recipient reads once, at its next model call.
    pub fn publish(&self, mail: Mail) -> Result<(), Error> {
        let elsewhere = || Error::Usage("the run is not going in this process".to_owned());
        let run = self.run.upgrade().ok_or_else(elsewhere)?;
        let (context, bus) = (&run.context, &run.agent_loop.teamwork.bus);
        let record = |_: &_, writes| context.recorder.record(writes);
        bus.send(&context.team, mail, record).map_err(Error::Usage)
    }

    /// Listens to the messages sent to `topic` from now on.
    pub fn subscribe(&self, topic: impl Into<String>) -> Subscription {
        let run = self.run.upgrade();
        Subscription::new(run.as_ref().map(|run| &*run.context.recorder), topic.into())
    }
}
