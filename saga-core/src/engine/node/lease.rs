//! The node's one lease, which covers all its sagas.
//!
//! Once a lease may have run out, its node id is never used again. Others can therefore trust that
//! an owner they saw dead stays dead, and this node must win each saga back through its journal.

use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use tokio::{sync::Notify, time::Instant};

use crate::{
    engine::outage::Outage,
    model::ids::NodeId,
    store::{Store, StoreError},
};

#[derive(Default)]
pub(crate) struct NodeLease {
    grant: RwLock<Option<Grant>>,
    granted: Notify,
    /// The id to try next. It stays until it is granted, so that tries which hang in the database
    /// wait for one row, and do not each add another.
    proposed: Mutex<Option<NodeId>>,
    /// Why the heartbeat fails, while it does.
    pub outage: Outage,
}

#[derive(Clone, Copy)]
struct Grant {
    node: NodeId,
    until: Instant,
    /// After an outage, other nodes get the length of one lease to renew theirs.
    takeover_from: Instant,
}

impl NodeLease {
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
    pub async fn acquire(&self, other_than: Option<NodeId>) -> NodeId {
        loop {
            let granted = self.granted.notified();
            match self.valid() {
                Some(grant) if Some(grant.node) != other_than => return grant.node,
                _ => granted.await,
            }
        }
    }

    pub fn give_up(&self) -> Option<NodeId> {
        self.grant.write().take().map(|grant| grant.node)
    }

    /// Extends the lease to `duration` from now, or takes one under a new id if it has run out.
    pub async fn renew(&self, store: &dyn Store, duration: Duration) -> Result<(), StoreError> {
        let held = self.valid();
        let id = held.map_or_else(
            || *self.proposed.lock().get_or_insert_with(NodeId::generate),
            |grant| grant.node,
        );
        // The last tenth is a margin for clocks that run at different speeds.
        let safe = duration * 9 / 10;
        let until = Instant::now() + safe;
        store.renew_lease(id, duration).await?;

        let mut grant = self.grant.write();
        let now = Instant::now();
        if held.is_some_and(|held| held.until <= now) {
            return Err(StoreError::new("the lease ran out while it was being renewed"));
        }
        let ran_out = held.is_none() && grant.is_some();
        let takeover_from = match held {
            _ if ran_out || self.outage.error().is_some() => now + duration,
            Some(held) => held.takeover_from,
            None => now,
        };
        *grant = Some(Grant { node: id, until, takeover_from });
        if held.is_none() {
            *self.proposed.lock() = None;
            self.granted.notify_waiters();
        }
        Ok(())
    }
}
