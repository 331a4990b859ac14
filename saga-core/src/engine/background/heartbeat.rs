//! Renews the node's lease, and keeps its clock in step with the database's.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep_until, timeout};

use crate::{engine::node::Node, model::ids::NodeId, store::StoreError};

/// How soon a heartbeat that failed is tried again.
const RETRY: Duration = Duration::from_millis(250);
/// Long enough to connect.
const MIN_RETRY_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) async fn take_first_lease(node: &Node) -> Result<(), StoreError> {
    // Ending any lease also deletes those that have run out, such as a crashed node's.
    node.store.end_lease(NodeId::generate()).await?;
    renew(node).await
}

/// A node that runs no sagas has no lease, and only sets its clock.
pub(crate) async fn run(node: Arc<Node>, has_lease: bool) {
    let interval = node.settings.heartbeat();
    let mut allowed = interval;
    let mut next = Instant::now() + interval;
    loop {
        sleep_until(next).await;
        let was_failing = node.lease.outage.error().is_some();
        next = Instant::now() + interval;
        let beat = async {
            if has_lease {
                renew(&node).await?;
            }
            node.clock.sync(&*node.store).await
        };
        let answer = timeout(allowed, beat).await;
        // The first try is short, to leave time for one on a new connection. A slow store gets longer.
        allowed =
            if Instant::now() >= next { (interval * 2).max(MIN_RETRY_TIMEOUT) } else { interval };
        let no_answer = |_| Err(StoreError::new("it did not answer a heartbeat"));
        let error = answer.unwrap_or_else(no_answer).err();
        if error.is_some() {
            next = next.min(Instant::now() + RETRY);
        } else if was_failing {
            node.wakeups.store_recovered.notify_one();
        }
        node.lease.outage.record(error);
    }
}

async fn renew(node: &Node) -> Result<(), StoreError> {
    node.lease.renew(&*node.store, node.settings.lease).await
}
