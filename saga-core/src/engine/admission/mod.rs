//! Limits on what one node runs at once.
//!
//! A saga needs a [`RunPermit`] to be in this node's memory, and a slot in that permit to run a step.

mod active;
mod permit;
mod quarantine;
mod service;

use std::sync::Arc;

use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

pub(super) use self::{
    active::{ActiveGuard, ActiveSagas},
    permit::{RunPermit, Slot},
    quarantine::{Isolation, Quarantine},
    service::Service,
};

pub(crate) struct Admission {
    pub active: Arc<ActiveSagas>,
    concurrency: u32,
    /// One for each saga that may run a step.
    slots: Arc<Semaphore>,
    /// One for each saga that stays in memory only until its listener has caught up.
    listener_slots: Arc<Semaphore>,
    quarantine_lock: Arc<Mutex<()>>,
}

impl Admission {
    pub fn new(concurrency: u32) -> Self {
        let slots = || Arc::new(Semaphore::new(concurrency as usize));
        Self {
            active: Arc::default(),
            concurrency,
            slots: slots(),
            listener_slots: slots(),
            quarantine_lock: Arc::default(),
        }
    }

    pub fn try_slot(&self) -> Option<Slot> {
        self.slots.clone().try_acquire_owned().ok()
    }

    pub async fn slot(&self) -> Slot {
        self.slots.clone().acquire_owned().await.expect("the semaphore is never closed")
    }

    pub fn try_listener_slot(&self) -> Option<OwnedSemaphorePermit> {
        self.listener_slots.clone().try_acquire_owned().ok()
    }

    /// Waits for the quarantine, and then for a slot to run in.
    ///
    /// To run [`Alone`](Isolation::Alone), it also waits up to `patience` for every other slot.
    pub async fn quarantine(
        &self,
        isolation: Isolation,
        patience: std::time::Duration,
    ) -> (Quarantine, Slot) {
        let lock = self.quarantine_lock.clone().lock_owned().await;
        let slot = self.slot().await;
        let others = if isolation == Isolation::Alone { self.concurrency - 1 } else { 0 };
        let others = tokio::time::timeout(patience, self.slots.clone().acquire_many_owned(others));
        (Quarantine::new(lock, others.await.ok().and_then(Result::ok)), slot)
    }
}
