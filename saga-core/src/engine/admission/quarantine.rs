//! Finds the saga that keeps killing its process, by running the suspects in ever smaller groups.

use tokio::sync::OwnedSemaphorePermit;

/// How many places the quarantine has.
pub(super) const PLACES: u32 = 128;

/// How a saga is run after the nodes that ran its step have died.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Isolation {
    /// Like any other.
    None,
    /// It takes this many of the quarantine's places.
    Suspect(u32),
    /// Beside no other saga.
    Alone,
    /// Not at all: it stops for a person.
    Parked,
}

impl Isolation {
    /// Only those that were running at a crash move up, so few ever wait for the small groups.
    pub fn after(crashes_in_a_row: u32) -> Self {
        match crashes_in_a_row {
            0..2 => Self::None,
            2 => Self::Suspect(1),
            3 => Self::Suspect(PLACES / 8),
            4 => Self::Alone,
            5.. => Self::Parked,
        }
    }
}

/// Holds a suspect's places until it is dropped.
pub(crate) struct Quarantine {
    _places: OwnedSemaphorePermit,
    other_slots: Option<OwnedSemaphorePermit>,
}

impl Quarantine {
    pub(super) fn new(
        places: OwnedSemaphorePermit,
        other_slots: Option<OwnedSemaphorePermit>,
    ) -> Self {
        Self { _places: places, other_slots }
    }

    /// Lets sagas that are not suspects run again.
    pub fn release_slots(&mut self) {
        self.other_slots = None;
    }
}
