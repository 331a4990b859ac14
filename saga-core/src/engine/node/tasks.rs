//! The engine's tokio tasks, and the two stages in which they stop.

use std::sync::Arc;

use tokio_util::task::TaskTracker;

use super::latch::Latch;

#[derive(Default)]
pub(crate) struct Tasks {
    tracker: TaskTracker,
    /// Set first: no new attempt starts.
    pub draining: Latch,
    /// Set last: every task is dropped where it stands.
    halted: Arc<Latch>,
}

impl Tasks {
    /// Spawns work that a shutdown waits for.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tracker.spawn(until_halted(self.halted.clone(), work));
    }

    /// Spawns a loop that lasts as long as the engine.
    pub fn spawn_background(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(until_halted(self.halted.clone(), work));
    }

    /// Starts no more attempts, and waits for the work that is running.
    pub async fn drain(&self) {
        self.draining.set();
        self.tracker.close();
        self.tracker.wait().await;
    }

    pub fn is_halted(&self) -> bool {
        self.halted.is_set()
    }

    pub fn halt(&self) {
        self.halted.set();
        self.draining.set();
    }
}

/// The box keeps a large future from being copied into each wrapper around it.
fn until_halted(halted: Arc<Latch>, work: impl Future<Output = ()>) -> impl Future<Output = ()> {
    let work = Box::pin(work);
    async move { _ = halted.unless_set(work).await }
}
