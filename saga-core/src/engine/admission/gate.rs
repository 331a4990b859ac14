//! The three things that a node may have no room in, behind one interface for whoever serves their
//! queues.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{
    backlog::Backlog,
    service::{Service, ServicePermit},
    slots::{Share, Slot, acquire, try_acquire},
};

/// A node's room for the sagas of one name.
pub(crate) struct SagaRoom {
    /// For running steps.
    pub slots: Share,
    pub slot_backlog: Backlog,
    /// Bounds how many queued sagas compete with new starts for the next free slot.
    pub(super) claims: Arc<Semaphore>,
    /// For staying in memory until the listener has caught up.
    pub listener_slots: Share,
    pub listener_backlog: Backlog,
}

#[derive(Clone)]
pub(crate) enum Gate {
    Slots(Arc<SagaRoom>),
    Listener(Arc<SagaRoom>),
    Service(Arc<Service>),
}

/// The right to take one saga from a gate's queues.
pub(crate) enum Pass {
    /// Held while it waits for its slot.
    Slots(OwnedSemaphorePermit),
    Listener(Slot),
    Service(ServicePermit),
}

impl Gate {
    pub fn backlog(&self) -> &Backlog {
        match self {
            Self::Slots(room) => &room.slot_backlog,
            Self::Listener(room) => &room.listener_backlog,
            Self::Service(service) => &service.backlog,
        }
    }

    /// About how many passes there are now.
    pub fn room(&self) -> usize {
        match self {
            Self::Slots(room) => room.claims.available_permits(),
            Self::Listener(room) => room.listener_slots.free(),
            Self::Service(service) => service.room(),
        }
    }

    pub fn try_enter(&self) -> Option<Pass> {
        match self {
            Self::Slots(room) => try_acquire(&room.claims).map(Pass::Slots),
            Self::Listener(room) => room.listener_slots.try_take().map(Pass::Listener),
            Self::Service(service) => service.try_enter().map(Pass::Service),
        }
    }

    pub async fn enter(&self) -> Pass {
        match self {
            Self::Slots(room) => Pass::Slots(acquire(&room.claims).await),
            Self::Listener(room) => Pass::Listener(room.listener_slots.take().await),
            Self::Service(service) => Pass::Service(service.enter().await),
        }
    }

    /// A long backlog for slots is taken from both ends, so that new starts and callbacks do not wait
    /// for all of it. So are probes, since the sagas at the front may be the cause of the failures.
    pub fn takes_both_ends(&self) -> bool {
        matches!(self, Self::Slots(_)) || self.only_probes()
    }

    /// Whether it is a service whose breaker is open.
    pub fn only_probes(&self) -> bool {
        matches!(self, Self::Service(service) if service.is_failing())
    }
}
