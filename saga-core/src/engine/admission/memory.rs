//! Bounds the bytes of the large states and writes that a node holds.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use tokio::sync::{Mutex, Notify};

/// Up to this size, the number of sagas is bound enough, and nothing is counted.
pub(crate) const SMALL: usize = 16 << 10;

/// Unlike a semaphore it can be overdrawn, because a step may grow a state that it already holds.
pub(crate) struct ByteBudget {
    limit: usize,
    used: AtomicUsize,
    /// Serves those who wait in order.
    queue: Mutex<()>,
    freed: Notify,
}

/// Bytes of a budget, which return to it on drop.
#[derive(Default)]
pub(crate) struct Reservation(Option<(Arc<ByteBudget>, usize)>);

impl ByteBudget {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: 0.into(), queue: Mutex::default(), freed: Notify::new() })
    }

    /// `None` if there is no room, or if others wait for it.
    pub fn try_reserve(self: &Arc<Self>, bytes: usize) -> Option<Reservation> {
        if bytes <= SMALL {
            return Some(Reservation::default());
        }
        let _turn = self.queue.try_lock().ok()?;
        self.reserve_if_room(bytes)
    }

    pub async fn reserve(self: &Arc<Self>, bytes: usize) -> Reservation {
        let _turn = self.queue.lock().await;
        loop {
            let freed = self.freed.notified();
            match self.reserve_if_room(bytes) {
                Some(reservation) => return reservation,
                None => freed.await,
            }
        }
    }

    /// What is larger than the whole budget gets in alone.
    fn reserve_if_room(self: &Arc<Self>, bytes: usize) -> Option<Reservation> {
        let used = self.used.load(Relaxed);
        (used == 0 || used.saturating_add(bytes) <= self.limit).then(|| self.overdraw(bytes))
    }

    /// Counts bytes that are in memory already.
    pub fn overdraw(self: &Arc<Self>, bytes: usize) -> Reservation {
        Reservation((bytes > SMALL).then(|| {
            self.used.fetch_add(bytes, Relaxed);
            (self.clone(), bytes)
        }))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some((budget, bytes)) = &self.0 {
            budget.used.fetch_sub(*bytes, Relaxed);
            budget.freed.notify_waiters();
        }
    }
}
