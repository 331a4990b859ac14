//! Stores which sagas are stuck on this node, for operators on any other to see.

use std::sync::Arc;

use tokio::time::sleep;

use crate::{engine::node::Node, model::json};

/// While nothing is stuck, it writes nothing.
pub(crate) async fn run(node: Arc<Node>) {
    let mut is_stored = false;
    loop {
        sleep(node.settings.heartbeat()).await;
        let report = node.journals.stuck.report();
        let is_needed = !report.stuck.is_empty();
        if let Some(me) = node.lease.current().filter(|_| is_needed || is_stored) {
            let stored = node.call_store(node.store.put_report(me, json::encode(&report))).await;
            is_stored = is_needed || stored.is_err();
        }
    }
}
