use parking_lot::RwLock;
use serde::Serialize;
use tokio::sync::Notify;

use super::Engine;
use crate::{model::ids::NodeId, store::StoreError};

/// An engine's condition, for a readiness probe.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Health {
    /// Whether it can take work: the store answers, any lease holds, and it is not shutting down.
    pub ready: bool,
    /// Why the store is failing, if it is.
    pub store_error: Option<String>,
    /// Its node id, while it holds a lease.
    pub node: Option<NodeId>,
    /// How many sagas it has in memory.
    pub active_sagas: usize,
}

impl Engine {
    /// The engine's condition. It asks the store nothing.
    pub fn health(&self) -> Health {
        let node = &self.node;
        let error = node.writer.outage.error().or_else(|| node.heartbeat_outage.error());
        let leased = node.lease.current().is_some() || node.catalog.runnable.is_empty();
        Health {
            ready: error.is_none() && leased && !node.draining.is_thrown(),
            store_error: error.as_ref().map(ToString::to_string),
            node: node.lease.current(),
            active_sagas: node.present.len(),
        }
    }
}

/// The error of one kind of store call, for as long as it keeps failing.
#[derive(Default)]
pub(super) struct Outage {
    error: RwLock<Option<StoreError>>,
    ended: Notify,
}

impl Outage {
    pub fn error(&self) -> Option<StoreError> {
        self.error.read().clone()
    }

    /// Logs only a change, so that a long outage is two lines.
    pub fn record(&self, error: Option<StoreError>) {
        if *self.error.read() == error {
            return;
        }
        match &error {
            Some(error) => tracing::warn!(%error, "the store is failing; sagas wait for it"),
            None => tracing::info!("the store is back"),
        }
        *self.error.write() = error;
        self.ended.notify_waiters();
    }

    pub async fn over(&self) {
        loop {
            let ended = self.ended.notified();
            if self.error.read().is_none() {
                return;
            }
            ended.await;
        }
    }
}
