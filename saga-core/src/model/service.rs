//! What all nodes share about one service. The records' names and JSON are part of the stored format.

use serde::{Deserialize, Serialize};

use super::time::Timestamp;

/// With a service's name, it names the record that holds its [`ServicePause`], or `null`.
pub(crate) const PAUSE_RECORD: &str = "pause/";
/// Likewise for its [`Reservations`]. They change so often that a pause beside them could not be set.
pub(crate) const RATE_RECORD: &str = "rate/";

/// How much of a rate's time the nodes have reserved. Times are nanoseconds since 1970.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Reservations {
    /// The first moment that no node has reserved.
    pub free_from: i64,
    /// When that was last changed.
    pub changed_at: i64,
}

/// An operator's pause of a service.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ServicePause {
    /// Who paused it.
    pub by: String,
    /// Why.
    pub reason: String,
    /// When.
    pub since: Timestamp,
}
