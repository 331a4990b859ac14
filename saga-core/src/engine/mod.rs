//! Drives the machine on tokio: runs executors, batches writes, and owns leases and timers.

mod amend;
mod attempt;
mod batcher;
mod beacon;
pub(crate) mod builder;
mod catalog;
mod clock;
mod courier;
mod dispatcher;
mod driver;
pub(crate) mod error;
mod forking;
pub(crate) mod health;
pub(crate) mod inspector;
mod journal;
mod latch;
mod lease;
mod metrics;
mod migrate;
mod node;
pub(crate) mod operator;
mod pages;
mod presence;
mod reading;
pub(crate) mod reconcile;
pub(crate) mod report;
pub(crate) mod resume;
pub(crate) mod run;
mod seat;
mod service;
pub(crate) mod settings;
pub(crate) mod start;
mod states;
mod teller;
mod trace;
mod upkeep;

use std::{fmt, sync::Arc, time::Duration};

use self::{builder::EngineBuilder, node::Node};
use crate::store::Store;

/// Starts, runs, resumes and recovers sagas. Clones are cheap, and share one engine.
///
/// It runs until [`shutdown`](Self::shutdown) or the end of its tokio runtime, even if every clone
/// is dropped.
#[derive(Clone)]
pub struct Engine {
    node: Arc<Node>,
}

impl Engine {
    /// Begins to configure an engine on `store`.
    pub fn builder(store: impl Store) -> EngineBuilder {
        EngineBuilder::new(Arc::new(store))
    }

    /// Stops the engine, giving running attempts and listeners `grace` to finish.
    ///
    /// No further step starts, and other nodes can go on with each saga at once. Returns whether all
    /// finished in time. If not, the rest are cut off as by a crash, and are recovered once this
    /// node's lease has run out.
    pub async fn shutdown(&self, grace: Duration) -> bool {
        let node = &self.node;
        node.draining.throw();
        node.tasks.close();
        let drained = tokio::time::timeout(grace, node.tasks.wait()).await.is_ok();
        node.halt();
        if let Some(id) = node.lease.give_up().filter(|_| drained)
            && let Err(error) = node.patiently(node.store.end_lease(id)).await
        {
            tracing::warn!(%error, "the lease could not be ended, and will run out");
        }
        drained
    }

    /// Stops at once and writes nothing more, as if the process had been killed.
    #[cfg(feature = "testing")]
    pub async fn crash(&self) {
        self.node.halt();
        self.node.tasks.close();
        self.node.tasks.wait().await;
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("node", &self.node.lease.current()).finish_non_exhaustive()
    }
}
