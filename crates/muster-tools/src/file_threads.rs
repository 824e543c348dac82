//! The threads on which file tools work.
//!
//! They are not the runtime's blocking pool, where slow searches would hold up name look-ups and the program's own
//! work. A burst of quick jobs shares a few threads. A job that proves slow gives its turn to the next, so that
//! quick ones do not wait for it to end.

use std::io;
use std::sync::LazyLock;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Semaphore, oneshot};

use crate::ToolError;

const QUICK_JOBS_AT_ONCE: usize = 8;
const SLOW_AFTER: Duration = Duration::from_millis(100);
const MOST_THREADS: usize = 256;

/// Only its blocking pool is used, which starts threads as they are needed and ends idle ones.
static POOL: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_current_thread()
        .max_blocking_threads(MOST_THREADS)
        .thread_name("muster-files")
        .build()
});

/// One workspace's queue for the threads.
pub(crate) struct FileThreads {
    turns: Semaphore,
}

impl FileThreads {
    pub fn new() -> Self {
        Self {
            turns: Semaphore::new(QUICK_JOBS_AT_ONCE),
        }
    }

    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, ToolError> + Send + 'static,
    ) -> Result<T, ToolError> {
        let pool = POOL.as_ref().map_err(ToString::to_string)?;
        let turn = self.turns.acquire().await?;
        let (answer, mut answered) = oneshot::channel();
        let clock_hold = muster_clock::hold_if_paused();
        pool.spawn_blocking(move || {
            let _ = answer.send(work());
            drop(clock_hold);
        });
        let quick_answer = tokio::time::timeout(SLOW_AFTER, &mut answered).await;
        drop(turn);
        let answer = match quick_answer {
            Ok(answer) => answer,
            Err(_) => answered.await,
        };
        answer.map_err(|_| "the tool stopped without a result")?
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Barrier};

    use super::*;

    #[test]
    fn jobs_that_do_not_end_hold_up_neither_later_ones_nor_the_runtimes_pool() {
        const JOBS: usize = 3 * QUICK_JOBS_AT_ONCE;
        let runtime = Builder::new_current_thread()
            .enable_time()
            .max_blocking_threads(1)
            .build()
            .unwrap();
        let threads = FileThreads::new();
        // None ends until all have started, the one on the runtime's pool included.
        let barrier = Arc::new(Barrier::new(JOBS + 1));
        let jobs = (0..JOBS).map(|_| {
            let barrier = barrier.clone();
            threads.run(move || Ok(barrier.wait()))
        });
        let jobs = futures_util::future::try_join_all(jobs);
        runtime.spawn_blocking(move || barrier.wait());

        assert_eq!(runtime.block_on(jobs).unwrap().len(), JOBS);
    }
}
