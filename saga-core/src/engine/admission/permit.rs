//! What a node must hold before it takes a saga.

use tokio::sync::OwnedSemaphorePermit;

use super::active::ActiveGuard;

/// One of the node's `concurrency` places for running a step.
pub(crate) type Slot = OwnedSemaphorePermit;

/// The right to run one saga on this node.
pub(crate) struct RunPermit {
    pub active: ActiveGuard,
    /// Given up while the saga only waits for its listener or its service.
    pub slot: Option<Slot>,
}
