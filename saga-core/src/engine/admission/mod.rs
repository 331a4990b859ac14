//! Limits on what one node runs at once.
//!
//! A saga needs a [`RunPermit`] to be in this node's memory, and a slot in that permit to run a step.

mod active;
mod memory;
mod permit;
mod quarantine;
mod service;

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(super) use self::{
    active::{ActiveGuard, ActiveSagas},
    memory::{ByteBudget, Reservation, SMALL},
    permit::{RunPermit, Slot},
    quarantine::{Isolation, Quarantine},
    service::Service,
};
use super::settings::Settings;

pub(crate) struct Admission {
    pub active: Arc<ActiveSagas>,
    concurrency: u32,
    /// One for each saga that may run a step.
    slots: Arc<Semaphore>,
    /// One for each saga that stays in memory only until its listener has caught up.
    listener_slots: Arc<Semaphore>,
    quarantine: Arc<Semaphore>,
    /// For the states of the sagas that it runs.
    pub running_bytes: Arc<ByteBudget>,
    /// For the starts and callbacks that are on their way to the store.
    pub incoming_bytes: Arc<ByteBudget>,
    unread_state_bytes: usize,
}

impl Admission {
    pub fn new(settings: &Settings) -> Self {
        let Settings { concurrency, memory_limit, limits, .. } = *settings;
        let slots = || Arc::new(Semaphore::new(concurrency as usize));
        Self {
            active: Arc::default(),
            concurrency,
            slots: slots(),
            listener_slots: slots(),
            quarantine: Arc::new(Semaphore::new(quarantine::PLACES as usize)),
            running_bytes: ByteBudget::new(memory_limit),
            incoming_bytes: ByteBudget::new(memory_limit / 4),
            unread_state_bytes: limits.state_bytes.min(memory_limit / 4),
        }
    }

    pub fn add_slots(&self, slots: usize) {
        self.slots.add_permits(slots);
    }

    pub fn try_slot(&self) -> Option<Slot> {
        self.slots.clone().try_acquire_owned().ok()
    }

    pub async fn slot(&self) -> Slot {
        self.slots.clone().acquire_owned().await.expect("the semaphore is never closed")
    }

    /// What to reserve for a saga's state, which is a guess until that has been read.
    pub fn room_for(&self, state_size: Option<usize>) -> usize {
        state_size.unwrap_or(self.unread_state_bytes)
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
        let places =
            if let Isolation::Suspect(places) = isolation { places } else { quarantine::PLACES };
        let places = self.quarantine.clone().acquire_many_owned(places).await;
        let places = places.expect("the semaphore is never closed");
        let slot = self.slot().await;
        let others = if isolation == Isolation::Alone { self.concurrency - 1 } else { 0 };
        let others = tokio::time::timeout(patience, self.slots.clone().acquire_many_owned(others));
        (Quarantine::new(places, others.await.ok().and_then(Result::ok)), slot)
    }
}
