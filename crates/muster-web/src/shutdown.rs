//! An orderly stop for the runs that a server owns, so that each stores when it was interrupted.

use muster::Run;
use tokio::sync::watch;

/// Interrupts a server's runs, and waits for them.
#[derive(Clone, Default)]
pub struct Shutdown(watch::Sender<()>);

impl Shutdown {
    /// Spawns `follow`, which takes the run to its end.
    pub fn spawn<F>(&self, run: Run, follow: impl FnOnce(Run) -> F)
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let mut asked = self.0.subscribe();
        let control = run.control();
        let mut following = Box::pin(follow(run));
        tokio::spawn(async move {
            tokio::select! {
                _ = &mut following => return,
                _ = asked.changed() => control.interrupt(),
            }
            following.await;
        });
    }

    /// Returns once every run has stopped.
    pub async fn interrupt_all(&self) {
        self.0.send_replace(());
        self.0.closed().await;
    }
}
