//! Timeouts that do not count the time for which the process was suspended.
//!
//! Commands and model servers go on while muster is stopped by Ctrl-Z. When it wakes, an ordinary
//! timer fires before their results are read, and finished work is taken for a timeout. So time is
//! counted in short sleeps, and one that ends far too late counts for less than its length.

mod paused;

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::Instant;

pub use paused::{ClockHold, hold_if_paused};

const LONGEST_TICK: Duration = Duration::from_secs(1);
/// A sleep that ends later than this was interrupted by a suspension.
const LATEST_WAKING: Duration = Duration::from_millis(250);

/// The time limit was reached first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TimedOut;

/// Sleeps for `most` or for a second, whichever is less, and gives the time that counts.
pub async fn tick(most: Duration) -> Duration {
    let length = most.min(LONGEST_TICK);
    let started = Instant::now();
    tokio::time::sleep(length).await;
    let elapsed = started.elapsed();
    if elapsed > length + LATEST_WAKING {
        // Not zero, so that a limit is still reached on a machine that is always late.
        length / 2
    } else {
        elapsed
    }
}

/// Gives the result of `work`, unless the process is awake for `limit` before there is one.
pub fn timeout<F: Future>(
    limit: Duration,
    work: F,
) -> impl Future<Output = Result<F::Output, TimedOut>> {
    let awake_for_the_limit = async move {
        let mut left = limit;
        while !left.is_zero() {
            left = left.saturating_sub(tick(left).await);
        }
    };
    // Work that is always ready uses up the task's turn, and would keep an ordinary timer from firing.
    Timeout {
        work,
        limit: tokio::task::coop::unconstrained(awake_for_the_limit),
    }
}

pin_project_lite::pin_project! {
    /// An `async fn` would have room for `work` twice, and every call in flight has several of these.
    struct Timeout<W, L> {
        #[pin]
        work: W,
        #[pin]
        limit: L,
    }
}

impl<W: Future, L: Future> Future for Timeout<W, L> {
    type Output = Result<W::Output, TimedOut>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        match this.work.poll(context) {
            Poll::Ready(result) => Poll::Ready(Ok(result)),
            Poll::Pending => this.limit.poll(context).map(|_| Err(TimedOut)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: Duration = Duration::from_millis(2500);

    #[tokio::test(start_paused = true)]
    async fn work_that_never_ends_times_out_at_the_limit() {
        let started = Instant::now();

        let result = timeout(LIMIT, std::future::pending::<()>()).await;

        assert_eq!((result, started.elapsed()), (Err(TimedOut), LIMIT));
    }

    #[tokio::test]
    async fn work_that_is_always_ready_times_out_too() {
        let busy = async {
            loop {
                tokio::task::coop::consume_budget().await;
            }
        };

        assert!(timeout(Duration::from_millis(5), busy).await.is_err());
    }

    #[tokio::test(start_paused = true)]
    async fn an_hour_of_suspension_is_no_timeout() {
        let work = async {
            tokio::time::sleep(Duration::from_millis(100)).await;
            tokio::time::advance(Duration::from_secs(3600)).await;
            tokio::time::sleep(Duration::from_secs(1)).await;
        };

        assert_eq!(timeout(LIMIT, work).await, Ok(()));
    }
}
