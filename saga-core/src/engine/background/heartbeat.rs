//! Renews the node's lease, and keeps its clock in step with the database's.

use std::{sync::Arc, time::Duration};

use tokio::time::{sleep, timeout};

use crate::{engine::node::Node, model::ids::NodeId, store::StoreError};

/// How soon a heartbeat that failed is tried again.
const RETRY: Duration = Duration::from_millis(250);

pub(crate) async fn take_first_lease(node: &Node) -> Result<(), StoreError> {
    // Ending any lease also deletes those that have run out, such as a crashed node's.
    node.store.end_lease(NodeId::generate()).await?;
    renew(node).await
}

/// A node that runs no sagas has no lease, and only sets its clock.
pub(crate) async fn run(node: Arc<Node>, has_lease: bool) {
    let interval = node.settings.heartbeat();
    loop {
        let is_failing = node.lease.outage.error().is_some();
        sleep(if is_failing { interval.min(RETRY) } else { interval }).await;
        let beat = async {
            if has_lease {
                renew(&node).await?;
            }
            node.clock.sync(&*node.store).await
        };
        let no_answer = |_| Err(StoreError::new("it did not answer a heartbeat"));
        node.lease.outage.record(timeout(interval, beat).await.unwrap_or_else(no_answer).err());
    }
}

async fn renew(node: &Node) -> Result<(), StoreError> {
    node.lease.renew(&*node.store, node.settings.lease).await
}
