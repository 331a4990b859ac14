//! Slow background chores: retention, and the gauges that need a query.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use super::{error::Error, inspector::Inspector, metrics, node::Node};

const PURGE_BATCH: usize = 512;

impl Node {
    pub async fn purge_batch(&self, older_than: Duration) -> Result<u64, Error> {
        self.patiently(self.store.purge(self.clock.now() - older_than, PURGE_BATCH)).await
    }
}

pub(super) async fn purge(node: Arc<Node>, keep: Duration) {
    let interval = keep.clamp(Duration::from_millis(100), Duration::from_secs(60));
    loop {
        match node.purge_batch(keep).await {
            Ok(purged) if purged == PURGE_BATCH as u64 => tokio::task::yield_now().await,
            Ok(_) => sleep(interval).await,
            Err(error) => {
                tracing::warn!(%error, "a purge failed");
                sleep(interval).await;
            }
        }
    }
}

pub(super) async fn measure_age(node: Arc<Node>) {
    let interval = node.settings.lease.max(Duration::from_secs(60));
    let inspector = Inspector { node };
    loop {
        // The heartbeat reports an outage.
        if let Ok(age) = inspector.running_age().await {
            metrics::record_age(age);
        }
        sleep(interval).await;
    }
}
