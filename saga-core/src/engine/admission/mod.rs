//! Limits on what one node runs at once.
//!
//! A saga needs a [`RunPermit`] to be in this node's memory. To announce an attempt it needs a slot
//! in that permit and, if its step has a service, a permit of that. One that lacks either joins a
//! stored queue and leaves memory. Each [`Gate`] has a task that takes sagas from its queues as room
//! comes free.

mod active;
mod backlog;
mod breaker;
mod gate;
mod memory;
mod permit;
mod quarantine;
mod rate;
mod service;
mod slots;

use std::{sync::Arc, time::Duration};

use tokio::{sync::Semaphore, time::timeout};

pub(super) use self::{
    active::{ActiveGuard, ActiveSagas},
    backlog::Backlog,
    gate::{Gate, Pass},
    memory::{ByteBudget, Reservation, SMALL},
    permit::RunPermit,
    quarantine::{Isolation, Quarantine},
    rate::has_stepped_back,
    service::{Service, ServicePermit},
    slots::Slot,
};
use self::{gate::SagaRoom, slots::Slots};
use super::settings::Settings;
use crate::model::Name;

/// Queued sagas of one name may wait in memory for up to this part of the slots.
const CLAIMS_PART: usize = 8;

pub(crate) struct Admission {
    pub active: Arc<ActiveSagas>,
    slots: Slots,
    /// By saga name. The last has no name, and serves any other.
    rooms: Vec<(Name, Arc<SagaRoom>)>,
    quarantine: Arc<Semaphore>,
    /// For the states of the sagas that it runs.
    pub running_bytes: Arc<ByteBudget>,
    /// For the starts and callbacks that are on their way to the store.
    pub incoming_bytes: Arc<ByteBudget>,
    unread_state_bytes: usize,
}

impl Admission {
    /// `names` are the application's sagas that this node runs.
    pub fn new(settings: &Settings, names: Vec<Name>) -> Self {
        let Settings { concurrency, memory_limit, limits, .. } = *settings;
        let concurrency = concurrency as usize;
        let [slots, listener_slots] = [(); 2].map(|()| Slots::new(concurrency, names.len()));
        let room = |number| SagaRoom {
            slots: slots.share(number),
            slot_backlog: Default::default(),
            claims: Arc::new(Semaphore::new(concurrency.div_ceil(CLAIMS_PART))),
            listener_slots: listener_slots.share(number),
            listener_backlog: Default::default(),
        };
        let names = names.into_iter().chain([Name::default()]);
        Self {
            active: Arc::default(),
            rooms: names.zip((0..).map(room).map(Arc::new)).collect(),
            slots,
            quarantine: Arc::new(Semaphore::new(quarantine::PLACES as usize)),
            running_bytes: ByteBudget::new(memory_limit),
            incoming_bytes: ByteBudget::new(memory_limit / 4),
            unread_state_bytes: limits.state_bytes.min(memory_limit / 4),
        }
    }

    pub fn room(&self, saga: &str) -> &Arc<SagaRoom> {
        let own = self.rooms.iter().position(|(name, _)| name == saga);
        &self.rooms[own.unwrap_or(self.rooms.len() - 1)].1
    }

    /// The gates of every saga name.
    pub fn gates(&self) -> impl Iterator<Item = Gate> {
        self.rooms
            .iter()
            .flat_map(|(_, room)| [Gate::Slots(room.clone()), Gate::Listener(room.clone())])
    }

    pub fn add_slots(&self, slots: usize) {
        self.slots.shared.add_permits(slots);
    }

    /// Waits for a free slot, and does away with it.
    pub async fn remove_slot(&self) {
        slots::acquire(&self.slots.shared).await.forget();
    }

    /// What to reserve for a saga's state, which is a guess until that has been read.
    pub fn bytes_for(&self, state_size: Option<usize>) -> usize {
        state_size.unwrap_or(self.unread_state_bytes)
    }

    /// Waits for the quarantine, and then for a slot to run in.
    ///
    /// To run [`Alone`](Isolation::Alone), it also waits up to `patience` for every other slot.
    pub async fn quarantine(
        &self,
        saga: &str,
        isolation: Isolation,
        patience: Duration,
    ) -> (Quarantine, Slot) {
        let places =
            if let Isolation::Suspect(places) = isolation { places } else { quarantine::PLACES };
        let places = self.quarantine.clone().acquire_many_owned(places).await;
        let places = places.expect("the semaphore is never closed");
        let slot = self.room(saga).slots.take().await;
        let mut others = Vec::new();
        if isolation == Isolation::Alone {
            others = timeout(patience, self.slots.all_but(&slot)).await.unwrap_or_default();
        }
        (Quarantine { _places: places, _other_slots: others }, slot)
    }
}
