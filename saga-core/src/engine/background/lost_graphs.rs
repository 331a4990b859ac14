//! Stores this node's graphs again if a failover has lost them. No other node could read its sagas.

use std::{sync::Arc, time::Duration};

use tokio::time::timeout;

use crate::engine::{error::Error, node::Node};

/// For a failover that this node has not noticed.
const INTERVAL: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(1);

pub(crate) async fn run(node: Arc<Node>) {
    let mut wait = INTERVAL;
    while !node.catalog.definitions().is_empty() {
        drop(timeout(wait, node.wakeups.store_recovered.notified()).await);
        wait = if store_missing(&node).await.is_ok() { INTERVAL } else { RETRY };
    }
}

async fn store_missing(node: &Node) -> Result<(), Error> {
    let stored = node.call_store(node.store.graphs()).await?;
    let stored: Vec<_> = stored.iter().map(|graph| graph.id()).collect();
    for missing in node.catalog.definitions().iter().filter(|known| !stored.contains(&known.id)) {
        node.call_store(node.store.put_graph(&missing.graph)).await?;
    }
    Ok(())
}
