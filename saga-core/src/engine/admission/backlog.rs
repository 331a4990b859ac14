//! What a node knows of the stored queues behind one gate.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::model::Name;

#[derive(Default)]
pub(crate) struct Backlog {
    /// The queues that may have a saga.
    queues: Mutex<BTreeSet<Name>>,
    /// Notified when one may have got another.
    pub grown: Notify,
    is_blocked: AtomicBool,
}

impl Backlog {
    pub fn add(&self, queue: &Name) {
        self.queues.lock().insert(queue.clone());
        self.grown.notify_one();
    }

    /// Waits for queues to read. The caller gives back those that are not empty.
    pub async fn take(&self) -> Vec<Name> {
        loop {
            let queues = std::mem::take(&mut *self.queues.lock());
            if !queues.is_empty() {
                return Vec::from_iter(queues);
            }
            self.grown.notified().await;
        }
    }

    pub fn give_back(&self, queue: &Name) {
        self.queues.lock().insert(queue.clone());
    }

    /// Whether sagas are known to wait for room, so that a new one must join the end.
    pub fn is_blocked(&self) -> bool {
        self.is_blocked.load(Relaxed)
    }

    pub fn set_blocked(&self, is_blocked: bool) {
        self.is_blocked.store(is_blocked, Relaxed);
    }
}
