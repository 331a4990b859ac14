//! Waiting for a store that fails, and remembering why it does.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder};
use parking_lot::{Mutex, RwLock};
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use crate::store::{Store, StoreError};

/// The longest that a call is waited for, however often it has been too slow.
pub(crate) const MAX_CALL_TIMEOUT: Duration = Duration::from_secs(600);

pub(crate) fn no_answer() -> StoreError {
    StoreError::new("it did not answer")
}

/// The waits between the tries of a call, which never end.
pub(crate) fn backoff(longest: Duration) -> impl FnMut() -> Duration + Send {
    let growing = ExponentialBuilder::new().with_min_delay(Duration::from_millis(5));
    let mut delays = growing.with_max_delay(longest).without_max_times().build();
    move || delays.next().unwrap_or(longest)
}

/// Every kind of store call that a node needs in order to make progress.
#[derive(Default)]
pub(crate) struct Outages(Mutex<Vec<Arc<Outage>>>);

impl Outages {
    pub fn add(&self) -> Arc<Outage> {
        let outage = Arc::<Outage>::default();
        self.0.lock().push(outage.clone());
        outage
    }

    pub fn error(&self) -> Option<StoreError> {
        self.0.lock().iter().find_map(|outage| outage.error())
    }
}

/// The error of one kind of store call, for as long as that call keeps failing.
#[derive(Default)]
pub(crate) struct Outage {
    error: RwLock<Option<StoreError>>,
    failures: AtomicU64,
    changed: Notify,
}

impl Outage {
    pub fn error(&self) -> Option<StoreError> {
        self.error.read().clone()
    }

    /// How many failures it has recorded.
    pub fn failures(&self) -> u64 {
        self.failures.load(Relaxed)
    }

    /// Records how a call ended. Only a change is logged, so a long outage takes two lines.
    pub fn record(&self, error: Option<StoreError>) {
        if error.is_some() {
            self.failures.fetch_add(1, Relaxed);
        }
        if *self.error.read() == error {
            return;
        }
        match &error {
            Some(error) => tracing::warn!(%error, "the store is failing; sagas wait for it"),
            None => tracing::info!("the store is back"),
        }
        *self.error.write() = error;
        self.changed.notify_waiters();
    }

    /// Waits until a call has succeeded.
    pub async fn over(&self) {
        loop {
            let changed = self.changed.notified();
            if self.error.read().is_none() {
                return;
            }
            changed.await;
        }
    }

    /// Repeats a store call, unchanged, until it succeeds.
    ///
    /// A call that takes `call_timeout` has lost its connection, or is slow. If the store still
    /// tells the time, the next try gets twice as long.
    pub async fn retry<T, F>(
        &self,
        store: &dyn Store,
        call_timeout: Duration,
        call: impl Fn() -> F,
    ) -> T
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        let mut delay = backoff(Duration::from_millis(500));
        let mut allowed = call_timeout;
        loop {
            match timeout(allowed, call()).await {
                Ok(Ok(answer)) => {
                    self.record(None);
                    return answer;
                }
                Ok(Err(error)) => self.record(Some(error)),
                Err(_) => {
                    self.record(Some(no_answer()));
                    let is_up = matches!(timeout(call_timeout / 2, store.now()).await, Ok(Ok(_)));
                    allowed =
                        if is_up { (allowed * 2).min(MAX_CALL_TIMEOUT) } else { call_timeout };
                }
            }
            sleep(delay()).await;
        }
    }
}
