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
pub(super) struct Clock {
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
        let asked = self.now();
        let told = store.now().await?;
        // A reading between the question and the answer agrees with ours.
        let ours = told.clamp(asked, self.now().max(asked));
        self.offset.fetch_add(told.as_millis() - ours.as_millis(), Relaxed);
        Ok(())
    }
}
