//! The connection's own thread.
//!
//! On the runtime's blocking pool a commit would queue behind whatever else the program runs there.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError, mpsc};

use rusqlite::Connection;
use tokio::sync::oneshot;

use super::Failure;
use crate::suspension::delay_suspension;

type Job = Box<dyn FnOnce() + Send>;

/// Runs work on one connection, in the order given. The thread ends when this is dropped and its work is done.
pub(super) struct ConnectionThread {
    /// Shared with the jobs and not given to the thread, so that dropping an idle journal closes it at once.
    connection: Arc<SharedConnection>,
    jobs: mpsc::Sender<Job>,
}

impl ConnectionThread {
    pub fn start(connection: Connection) -> io::Result<Self> {
        let (jobs, queue) = mpsc::channel::<Job>();
        std::thread::Builder::new()
            .name("muster-journal".to_owned())
            .spawn(move || {
                for job in queue {
                    // A panic fails the one call, whose answer is never sent.
                    let _ = catch_unwind(AssertUnwindSafe(job));
                }
            })?;
        Ok(Self {
            connection: Arc::new(SharedConnection(Mutex::new(Some(connection)))),
            jobs,
        })
    }

    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let (answer, answered) = oneshot::channel();
        let connection = self.connection.clone();
        let clock_hold = muster_clock::hold_if_paused();
        let job = move || {
            let result = connection.with(work);
            drop(connection);
            let _ = answer.send(result);
            drop(clock_hold);
        };
        // A job that cannot be sent is dropped, and so has no answer either.
        let _ = self.jobs.send(Box::new(job));
        answered
            .await
            .map_err(|_| io::Error::other("its thread gave no answer"))?
    }
}

/// `None` only while it is being dropped.
struct SharedConnection(Mutex<Option<Connection>>);

impl SharedConnection {
    fn with<T>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let _awake = delay_suspension();
        let mut connection = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        work(
            connection
                .as_mut()
                .ok_or_else(|| io::Error::other("it is closed"))?,
        )
    }
}

impl Drop for SharedConnection {
    fn drop(&mut self) {
        // The last connection to close locks the store, to move its log into the database.
        let _awake = delay_suspension();
        drop(
            self.0
                .get_mut()
                .unwrap_or_else(PoisonError::into_inner)
                .take(),
        );
    }
}
