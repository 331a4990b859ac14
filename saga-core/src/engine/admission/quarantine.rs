//! Finds the saga that keeps killing its process, by running the suspects in ever smaller groups.

use tokio::sync::OwnedSemaphorePermit;

use crate::machine::instance::Instance;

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
    pub fn of(saga: &Instance) -> Self {
        // An attempt that is still running when its saga is claimed has been cut short too.
        match saga.recoveries + u32::from(saga.running) {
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
    pub(super) _places: OwnedSemaphorePermit,
    pub(super) _other_slots: Vec<OwnedSemaphorePermit>,
}
