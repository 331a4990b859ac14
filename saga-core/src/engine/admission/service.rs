//! The limit on attempts against one `service`.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Bounds the attempts against one participant, and the sagas that wait in memory for their turn.
pub(crate) struct Service {
    pub attempts: Arc<Semaphore>,
    queue: Arc<Semaphore>,
}

impl Service {
    pub fn new(attempts: u32, queue: u32) -> Self {
        let semaphore = |permits| Arc::new(Semaphore::new(permits as usize));
        Self { attempts: semaphore(attempts), queue: semaphore(queue) }
    }

    pub fn join_queue(&self) -> Option<OwnedSemaphorePermit> {
        self.queue.clone().try_acquire_owned().ok()
    }
}
