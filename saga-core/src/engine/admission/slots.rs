//! A node's slots, of which each saga name has a few to itself.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// One of the node's `concurrency` places.
pub(crate) type Slot = OwnedSemaphorePermit;

/// This part of the slots is divided between the saga names.
const RESERVED_PART: usize = 4;

pub(super) struct Slots {
    pub shared: Arc<Semaphore>,
    /// Each with its size, and the shared one first.
    pools: Vec<(Arc<Semaphore>, usize)>,
}

/// The slots that one saga name may use.
pub(crate) struct Share {
    reserved: Option<Arc<Semaphore>>,
    shared: Arc<Semaphore>,
}

pub(super) async fn acquire(semaphore: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    semaphore.clone().acquire_owned().await.expect("the semaphore is never closed")
}

pub(super) fn try_acquire(semaphore: &Arc<Semaphore>) -> Option<OwnedSemaphorePermit> {
    semaphore.clone().try_acquire_owned().ok()
}

impl Slots {
    pub fn new(slots: usize, names: usize) -> Self {
        let each = if names > 1 { slots / RESERVED_PART / names } else { 0 };
        let pool = |size| (Arc::new(Semaphore::new(size)), size);
        let shared = pool(slots - each * names);
        let reserved = (0..names).filter(|_| each > 0).map(|_| pool(each));
        Self { shared: shared.0.clone(), pools: [shared].into_iter().chain(reserved).collect() }
    }

    /// That of the name with this number. One past the last has only shared slots.
    pub fn share(&self, name: usize) -> Share {
        let reserved = self.pools.get(name + 1).map(|(pool, _)| pool.clone());
        Share { reserved, shared: self.shared.clone() }
    }

    /// Waits for every slot but `own`.
    pub async fn all_but(&self, own: &Slot) -> Vec<Slot> {
        let mut others = Vec::new();
        for (pool, size) in &self.pools {
            let wanted = size - usize::from(Arc::ptr_eq(pool, own.semaphore()));
            others.extend(pool.clone().acquire_many_owned(wanted as u32).await);
        }
        others
    }
}

impl Share {
    pub fn try_take(&self) -> Option<Slot> {
        self.reserved.as_ref().and_then(try_acquire).or_else(|| try_acquire(&self.shared))
    }

    pub async fn take(&self) -> Slot {
        let Some(reserved) = &self.reserved else { return acquire(&self.shared).await };
        tokio::select! {
            biased;
            slot = acquire(reserved) => slot,
            slot = acquire(&self.shared) => slot,
        }
    }

    pub fn free(&self) -> usize {
        self.reserved.iter().chain([&self.shared]).map(|pool| pool.available_permits()).sum()
    }
}
