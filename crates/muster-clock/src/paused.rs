//! Work on muster's own threads, in a program that has paused tokio's clock.
//!
//! A paused clock jumps to the next timer whenever the runtime has nothing to do. tokio counts its own blocking
//! pool as something to do, but cannot see other threads, so every limit would pass during a single commit.

use std::sync::mpsc;

/// Keeps a paused clock from jumping, until it is dropped.
#[derive(Debug)]
pub struct ClockHold {
    _release: mpsc::Sender<()>,
}

/// Holds the current runtime's clock if it is paused. A clock that runs needs nothing.
pub fn hold_if_paused() -> Option<ClockHold> {
    let before = std::time::Instant::now();
    let runtime_now = tokio::time::Instant::now().into_std();
    let after = std::time::Instant::now();
    if (before..=after).contains(&runtime_now) {
        return None;
    }
    let (release, released) = mpsc::channel();
    tokio::task::spawn_blocking(move || released.recv());
    Some(ClockHold { _release: release })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_paused_clock_waits_for_a_thread_that_holds_it() {
        let (sender, receiver) = tokio::sync::oneshot::channel();
        let hold = hold_if_paused();
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_millis(20));
            sender.send(()).unwrap();
            drop(hold);
        });

        assert!(
            crate::timeout(Duration::from_millis(1), receiver)
                .await
                .is_ok()
        );
    }

    #[tokio::test]
    async fn a_running_clock_is_not_held() {
        assert!(hold_if_paused().is_none());
    }
}
