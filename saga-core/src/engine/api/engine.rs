//! The engine's handle, and stopping it.

use std::{fmt, sync::Arc, time::Duration};

use crate::engine::node::Node;

/// Starts, runs, resumes and recovers sagas. Clones are cheap, and share one engine.
///
/// It runs until [`shutdown`](Self::shutdown) or the end of its tokio runtime, even if every clone
/// is dropped.
#[derive(Clone)]
pub struct Engine {
    pub(crate) node: Arc<Node>,
}

impl Engine {
    /// Stops the engine, giving running attempts and listeners `grace` to finish.
    ///
    /// No further step starts, and other nodes can go on with each saga at once. Returns whether all
    /// finished in time. If not, the rest are cut off as by a crash, and are recovered once this
    /// node's lease has run out.
    pub async fn shutdown(&self, grace: Duration) -> bool {
        let node = &self.node;
        let drained = tokio::time::timeout(grace, node.tasks.drain()).await.is_ok();
        node.tasks.halt();
        if let Some(id) = node.lease.give_up()
            && drained
            && let Err(error) = node.call_store(node.store.end_lease(id)).await
        {
            tracing::warn!(%error, "the lease could not be ended, and will run out");
        }
        drained
    }

    /// Stops at once and writes nothing more, as if the process had been killed.
    #[cfg(feature = "testing")]
    pub async fn crash(&self) {
        self.node.tasks.halt();
        self.node.tasks.drain().await;
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("node", &self.node.lease.current()).finish_non_exhaustive()
    }
}
