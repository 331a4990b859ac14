//! `RunPermit`: the concurrency slot and the exclusive claim that running a saga takes.

use tokio::sync::OwnedSemaphorePermit;

use super::{active::ActiveGuard, memory::Reservation};

/// One of the node's `concurrency` places for running a step.
pub(crate) type Slot = OwnedSemaphorePermit;

/// The right to run one saga on this node.
pub(crate) struct RunPermit {
    pub active: ActiveGuard,
    /// Given up while the saga only waits for its listener or its service.
    pub slot: Option<Slot>,
    /// For its state, if that is large.
    pub memory: Reservation,
}

impl RunPermit {
    pub fn new(active: ActiveGuard, slot: Slot, memory: Reservation) -> Self {
        Self { active, slot: Some(slot), memory }
    }
}
