//! `RunPermit`: the exclusive claim that running a saga takes, and the room that it has.

use std::{pin::Pin, time::Duration};

use tokio::time::timeout;

use super::{active::ActiveGuard, memory::Reservation, service::ServicePermit, slots::Slot};

/// A call to the store that takes this long may be stuck.
const SLOW: Duration = Duration::from_secs(1);

/// The right to run one saga on this node.
pub(crate) struct RunPermit {
    pub active: ActiveGuard,
    /// An attempt needs one. It is given up while the saga only waits for its listener.
    pub slot: Option<Slot>,
    /// Held in place of a slot while the saga only waits for its listener.
    pub listener_slot: Option<Slot>,
    /// For the attempt that is to be announced, if its step has a service.
    pub service: Option<ServicePermit>,
    /// For its state, if that is large.
    pub memory: Reservation,
}

impl RunPermit {
    pub fn new(active: ActiveGuard, slot: Option<Slot>, memory: Reservation) -> Self {
        Self { active, slot, listener_slot: None, service: None, memory }
    }

    /// Awaits a call to the store. If that is slow, the service is left to other sagas meanwhile.
    pub async fn during<F: Future>(&mut self, mut call: Pin<&mut F>) -> F::Output {
        if self.service.is_some() {
            match Box::pin(timeout(SLOW, &mut call)).await {
                Ok(answer) => return answer,
                Err(_) => self.service = None,
            }
        }
        call.await
    }
}
