//! Stores this node's graphs and secret names again if a failover has lost them. No other node could
//! read its sagas, or hide their secrets.

use std::{sync::Arc, time::Duration};

use tokio::time::timeout;

use crate::{
    engine::{catalog::UNCLAIMED, error::Error, node::Node},
    model::secrets::SecretNames,
};

/// For a failover that this node has not noticed.
const INTERVAL: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(1);

pub(crate) async fn run(node: Arc<Node>) {
    let mut wait = INTERVAL;
    while node.catalog.registered().next().is_some() {
        drop(timeout(wait, node.wakeups.store_recovered.notified()).await);
        wait = if store_missing(&node).await.is_ok() { INTERVAL } else { RETRY };
    }
}

async fn store_missing(node: &Node) -> Result<(), Error> {
    let stored = node.call_store(node.store.graphs()).await?;
    node.store_secret_names(&SecretNames::known(&stored)).await?;
    let stored: Vec<_> = stored.iter().map(|graph| graph.id()).collect();
    let has_kept_callbacks = node.kept_callbacks.lock().await.is_some();
    let used = node
        .catalog
        .definitions()
        .iter()
        .filter(|it| has_kept_callbacks || it.graph.name != UNCLAIMED);
    for missing in used.filter(|known| !stored.contains(&known.id)) {
        node.call_store(node.store.put_graph(&missing.graph)).await?;
    }
    Ok(())
}
