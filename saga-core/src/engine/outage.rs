//! Waiting for a store that fails, and remembering why it does.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use parking_lot::RwLock;
use tokio::{sync::Notify, time::timeout};

use crate::store::StoreError;

/// A call that takes this long is assumed to have lost its connection.
const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// The error of one kind of store call, for as long as that call keeps failing.
#[derive(Default)]
pub(crate) struct Outage {
    error: RwLock<Option<StoreError>>,
    changed: Notify,
}

impl Outage {
    pub fn error(&self) -> Option<StoreError> {
        self.error.read().clone()
    }

    /// Records how a call ended. Only a change is logged, so a long outage takes two lines.
    pub fn record(&self, error: Option<StoreError>) {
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
    pub async fn retry<T, F>(&self, call: impl Fn() -> F) -> T
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(5))
            .with_max_delay(Duration::from_millis(500))
            .with_jitter()
            .without_max_times();
        let once = || async {
            let no_answer = |_| Err(StoreError::new("it did not answer"));
            let result = timeout(CALL_TIMEOUT, call()).await.unwrap_or_else(no_answer);
            self.record(result.as_ref().err().cloned());
            result
        };
        loop {
            if let Ok(answer) = once.retry(backoff).await {
                return answer;
            }
        }
    }
}
