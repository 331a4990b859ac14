//! Deletes this application's sagas that settled longer ago than the `retention` setting.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use crate::{
    engine::{error::Error, node::Node},
    model::Name,
};

const BATCH: usize = 512;

/// Returns how many root sagas it deleted.
pub(crate) async fn purge_batch(
    node: &Node,
    names: &[Name],
    older_than: Duration,
) -> Result<u64, Error> {
    node.call_store(node.store.purge(names, node.clock.now() - older_than, BATCH)).await
}

pub(crate) async fn run(node: Arc<Node>, keep: Duration) {
    let interval = keep.clamp(Duration::from_millis(100), Duration::from_secs(60));
    let names = node.catalog.own_names();
    loop {
        match purge_batch(&node, &names, keep).await {
            Ok(0) => sleep(interval).await,
            Ok(_) => tokio::task::yield_now().await,
            Err(error) => {
                tracing::warn!(%error, "a purge failed");
                sleep(interval).await;
            }
        }
    }
}
