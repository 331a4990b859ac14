//! Finds the saga that keeps killing its process, by running the suspects apart from each other.

use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit};

/// How a saga is run after the nodes that ran its step have died.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Isolation {
    /// Like any other.
    None,
    /// Beside no other suspect.
    Suspect,
    /// Beside no other saga.
    Alone,
    /// Not at all: it stops for a person.
    Parked,
}

impl Isolation {
    pub fn after(crashes_in_a_row: u32) -> Self {
        match crashes_in_a_row {
            0..2 => Self::None,
            2 => Self::Suspect,
            3..5 => Self::Alone,
            5.. => Self::Parked,
        }
    }
}

/// Keeps other suspects from running until it is dropped.
pub(crate) struct Quarantine {
    _lock: OwnedMutexGuard<()>,
    other_slots: Option<OwnedSemaphorePermit>,
}

impl Quarantine {
    pub(super) fn new(
        lock: OwnedMutexGuard<()>,
        other_slots: Option<OwnedSemaphorePermit>,
    ) -> Self {
        Self { _lock: lock, other_slots }
    }

    /// Lets sagas that are not suspects run again.
    pub fn release_slots(&mut self) {
        self.other_slots = None;
    }
}
