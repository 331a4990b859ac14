//! The time, as the database tells it.

use std::{
    sync::atomic::{AtomicI64, Ordering::Relaxed},
    time::Duration,
};

use tokio::time::Instant;

use crate::{
    model::time::Timestamp,
    store::{Store, StoreError},
};

/// The database's clock, carried forward on the monotonic one. The host's wall clock plays no part.
pub(crate) struct Clock {
    origin: Instant,
    /// The database's time at `origin`, in milliseconds.
    offset: AtomicI64,
}

impl Clock {
    pub fn new() -> Self {
        Self { origin: Instant::now(), offset: AtomicI64::new(0) }
    }

    pub fn now(&self) -> Timestamp {
        Timestamp::from_millis(self.offset.load(Relaxed)) + self.origin.elapsed()
    }

    pub fn until(&self, at: Timestamp) -> Duration {
        at.since(self.now())
    }

    pub async fn sync(&self, store: &dyn Store) -> Result<(), StoreError> {
        let before = self.now();
        let reading = store.now().await?;
        // The reading was taken at some point during the call. Move only if it lies outside that.
        let ours = reading.clamp(before, self.now().max(before));
        self.offset.fetch_add(reading.as_millis() - ours.as_millis(), Relaxed);
        Ok(())
    }
}
