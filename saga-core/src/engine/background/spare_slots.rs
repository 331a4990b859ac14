//! Adds a slot for each stuck saga, which holds one and runs no step.

use std::sync::Arc;

use tokio::time::{sleep, timeout};

use crate::engine::node::Node;

/// Past this, the sagas that a node takes on would only get stuck as well.
const MAX_SPARE: usize = 1024;

pub(crate) async fn run(node: Arc<Node>) {
    let interval = node.settings.heartbeat();
    let mut spare = 0;
    loop {
        sleep(interval).await;
        let wanted = node.journals.stuck.len().min(MAX_SPARE);
        if spare < wanted {
            node.admission.add_slots(wanted - spare);
            spare = wanted;
        }
        while spare > wanted && timeout(interval, node.admission.remove_slot()).await.is_ok() {
            spare -= 1;
        }
    }
}
