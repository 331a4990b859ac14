//! Whether an engine can take work.

use std::time::Duration;

use serde::Serialize;
use tokio::time::{sleep, timeout};

use super::engine::Engine;
use crate::{engine::outage::no_answer, model::ids::NodeId, store::StoreError};

const OUTAGE_LOOK: Duration = Duration::from_millis(250);
const OUTAGE_SILENCE: Duration = Duration::from_millis(2500);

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
    /// Returns the cause once the store is out of reach: a heartbeat has failed, and so has a query after
    /// it. A tool can race its calls against this, to give a slow one its time and yet report an outage at once.
    pub async fn store_outage(&self) -> StoreError {
        loop {
            sleep(OUTAGE_LOOK).await;
            // A heartbeat also fails while it only waits for a writer.
            if self.node.lease.outage.error().is_some() {
                match timeout(OUTAGE_SILENCE, self.node.store.now()).await {
                    Ok(Ok(_)) => {}
                    Ok(Err(cause)) => return cause,
                    Err(_) => return no_answer(),
                }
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
