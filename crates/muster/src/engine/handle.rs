//! A run in this process, and the ways to watch and steer it.

use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::Poll;

use futures_util::Stream;
use muster_journal::Ownership;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::run::{Context, drive};
use crate::{Error, Event, Mail, Report, Subscription};

/// A run under way. It is also a [`Stream`] of its events. Dropping it interrupts the run.
pub struct Run {
    id: String,
    control: Control,
    events: mpsc::UnboundedReceiver<Event>,
    driver: JoinHandle<Result<Report, Error>>,
}

impl Run {
    pub(super) fn spawn(context: Context, ownership: Ownership) -> Self {
        let opening = context.opening(&["running", "paused", "interrupted", "failed"]);
        let (context, (sender, events)) = (Arc::new(context), mpsc::unbounded_channel());
        context
            .recorder
            .listen(move |event| sender.send(event.clone()).is_ok());
        let (id, control) = (
            context.id.clone(),
            Control {
                run: Arc::downgrade(&context),
                stop: context.interrupt.clone(),
            },
        );
        Self {
            id,
            control,
            events,
            driver: tokio::spawn(drive(context, ownership, opening)),
        }
    }

    /// A run that workers drive. Interrupting it only stops this process from following.
    pub(super) fn elsewhere(engine: super::Engine, row: muster_journal::RunRow) -> Self {
        let (id, control, (sender, events)) = (
            row.id.clone(),
            Control::detached(),
            mpsc::unbounded_channel(),
        );
        let stop = control.stop.clone();
        let driver = tokio::spawn(async move {
            tokio::select! {
            followed = crate::cluster::follow(&engine, &row, sender) => followed?,
            () = stop.notified() => {}
            }
            engine.report(&row.id).await
        });
        Self {
            id,
            control,
            events,
            driver,
        }
    }

    pub(super) fn ended(report: Report) -> Self {
        let (id, events) = (report.run.clone(), mpsc::unbounded_channel().1);
        Self {
            id,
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
    pub async fn finish(mut self) -> Result<Report, Error> {
        self.events.close();
        (&mut self.driver)
            .await
            .map_err(|error| Error::Store(format!("run {} stopped: {error}", self.id)))?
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
    run: Weak<Context>,
    stop: Arc<tokio::sync::Notify>,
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
        let run = self
            .run
            .upgrade()
            .ok_or_else(|| Error::Usage("the run is not going in this process".to_owned()))?;
        run.bus
            .send(&run.team, mail, |_, change| run.recorder.record(change))
            .map_err(Error::Usage)
    }

    /// Listens to the messages sent to `topic` from now on.
    pub fn subscribe(&self, topic: impl Into<String>) -> Subscription {
        Subscription::new(self.run.upgrade().as_deref(), topic.into())
    }
}
