//! Whether an engine can take work.

use std::time::Duration;

use serde::Serialize;
use tokio::time::sleep;

use super::engine::Engine;
use crate::{model::ids::NodeId, store::StoreError};

/// An engine's condition, for a readiness probe.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Health {
    /// Whether it can take work: the store commits and reads, any lease holds, and it is not
    /// shutting down.
    pub ready: bool,
    /// Why the store is failing, if it is.
    pub store_error: Option<String>,
    /// Its node id, while it holds a lease.
    pub node: Option<NodeId>,
    /// How many sagas it has in memory.
    pub active_sagas: usize,
    /// How many of its sagas wait because the store keeps failing for them alone.
    pub stuck_sagas: usize,
}

impl Engine {
    /// Returns the cause once the store's heartbeat has been failing for a second. A tool can race its
    /// calls against it, to allow a slow query its time and yet report an outage at once.
    pub async fn store_outage(&self) -> StoreError {
        const LOOKS: u32 = 10;
        let mut failing = 0;
        loop {
            sleep(Duration::from_secs(1) / LOOKS).await;
            match self.node.lease.outage.error() {
                Some(cause) if failing >= LOOKS => return cause,
                Some(_) => failing += 1,
                None => failing = 0,
            }
        }
    }

    /// The engine's condition. It asks the store nothing.
    pub fn health(&self) -> Health {
        let node = &self.node;
        let error = node.store_error();
        let leased = node.lease.current().is_some() || node.catalog.runnable.is_empty();
        Health {
            ready: error.is_none() && leased && !node.tasks.draining.is_set(),
            store_error: error.as_ref().map(ToString::to_string),
            node: node.lease.current(),
            active_sagas: node.admission.active.len(),
            stuck_sagas: node.journals.stuck.len(),
        }
    }
}
