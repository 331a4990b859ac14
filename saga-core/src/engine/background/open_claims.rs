//! The claims that a poller has begun, and that the store would list again if it were asked now.

use std::{pin::pin, sync::Arc, time::Duration};

use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

pub(super) const PAGE: usize = 1024;
/// How long a poller waits for one claim's read or commit.
const SLOW: Duration = Duration::from_secs(1);
/// A poller looks past at most this many claims that it no longer waits for.
const MAX_SET_ASIDE: usize = 16 * PAGE;

pub(super) struct OpenClaims {
    awaited: Arc<Semaphore>,
    /// Each claim that is set aside holds a clone.
    set_aside: Arc<()>,
}

/// One claim, until it is committed or given up. No poller waits for the default one.
#[derive(Default)]
pub(super) struct OpenClaim {
    awaited: Option<OwnedSemaphorePermit>,
    counter: std::sync::Weak<()>,
    set_aside: Option<Arc<()>>,
}

impl OpenClaims {
    pub fn new() -> Self {
        Self { awaited: Arc::new(Semaphore::new(PAGE)), set_aside: Arc::default() }
    }

    /// How many sagas to list, so that those that are set aside hide no others.
    pub fn page_size(&self) -> usize {
        PAGE + (Arc::strong_count(&self.set_aside) - 1).min(MAX_SET_ASIDE)
    }

    pub async fn open(&self) -> OpenClaim {
        let awaited = self.awaited.clone().acquire_owned().await.ok();
        OpenClaim { awaited, counter: Arc::downgrade(&self.set_aside), set_aside: None }
    }

    /// Waits until each is over or set aside.
    pub async fn settled(&self) {
        drop(self.awaited.acquire_many(PAGE as u32).await);
    }
}

impl OpenClaim {
    /// Lets the poller go on without it.
    pub fn set_aside(&mut self) {
        self.set_aside = self.counter.upgrade();
        self.awaited = None;
    }

    /// Awaits a call to the store, and is set aside if that is slow.
    pub async fn during<T>(&mut self, call: impl Future<Output = T>) -> T {
        let mut call = pin!(call);
        if let Ok(answer) = timeout(SLOW, &mut call).await {
            return answer;
        }
        self.set_aside();
        call.await
    }
}
