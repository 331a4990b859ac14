//! The node's one lease, which covers all its sagas.
//!
//! Once a lease may have run out, its node id is never used again. Others can therefore trust that
//! an owner they saw dead stays dead, and this node must win each saga back through its journal.

use std::{sync::Arc, time::Duration};

use parking_lot::RwLock;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};

use super::node::Node;
use crate::{
    model::{ids::NodeId, time::Timestamp},
    store::StoreError,
};

#[derive(Default)]
pub(super) struct Lease {
    grant: RwLock<Option<Grant>>,
    granted: Notify,
}

#[derive(Clone, Copy)]
pub(super) struct Grant {
    pub node: NodeId,
    until: Instant,
    /// `until` on the database's clock.
    pub until_there: Timestamp,
    /// After an outage, other nodes get one lease to renew theirs.
    takeover_from: Instant,
}

impl Lease {
    fn valid(&self) -> Option<Grant> {
        self.grant.read().filter(|grant| Instant::now() < grant.until)
    }

    pub fn current(&self) -> Option<NodeId> {
        self.valid().map(|grant| grant.node)
    }

    pub fn may_take_over(&self) -> bool {
        self.valid().is_some_and(|grant| grant.takeover_from <= Instant::now())
    }

    /// Waits for a valid lease under any id but `other_than`.
    pub async fn acquire(&self, other_than: Option<NodeId>) -> Grant {
        loop {
            let granted = self.granted.notified();
            match self.valid() {
                Some(grant) if Some(grant.node) != other_than => return grant,
                _ => granted.await,
            }
        }
    }

    pub fn give_up(&self) -> Option<NodeId> {
        self.grant.write().take().map(|grant| grant.node)
    }
}

async fn renew(node: &Node, after_outage: bool) -> Result<(), StoreError> {
    let (held, sent, duration) = (node.lease.valid(), Instant::now(), node.settings.lease);
    let id = held.map_or_else(NodeId::generate, |grant| grant.node);
    // The last tenth is a margin for clocks that run at different speeds.
    let safe = duration * 9 / 10;
    let until_there = node.clock.now() + safe;
    node.store.renew_lease(id, duration).await?;
    let (mut grant, now) = (node.lease.grant.write(), Instant::now());
    if held.is_some_and(|held| held.until <= now) {
        return Err(StoreError::new("the lease ran out while it was being renewed"));
    }
    let takeover_from = match held {
        _ if after_outage || (held.is_none() && grant.is_some()) => now + duration,
        Some(held) => held.takeover_from,
        None => now,
    };
    *grant = Some(Grant { node: id, until: sent + safe, until_there, takeover_from });
    if held.is_none() {
        node.lease.granted.notify_waiters();
    }
    Ok(())
}

pub(super) async fn take_first(node: &Node) -> Result<(), StoreError> {
    // Clears away the leases of nodes that crashed.
    node.store.end_lease(NodeId::generate()).await?;
    renew(node, false).await
}

/// The heartbeat. A client only keeps its clock in step.
pub(super) async fn keep(node: Arc<Node>, leased: bool) {
    let (interval, mut failed) = (node.settings.heartbeat(), false);
    loop {
        sleep(if failed { interval.min(Duration::from_millis(250)) } else { interval }).await;
        let beat = async {
            if leased {
                renew(&node, failed).await?;
            }
            node.clock.sync(&*node.store).await
        };
        let silent = |_| Err(StoreError::new("it did not answer a heartbeat"));
        let result = timeout(interval, beat).await.unwrap_or_else(silent);
        failed = result.is_err();
        node.heartbeat_outage.record(result.err());
    }
}
