//! A flag that is set once, and that tasks can wait for.

use std::{
    future::poll_fn,
    pin::pin,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    task::{Poll, Waker},
};

use tokio::sync::Notify;

/// Unlike a `CancellationToken`, it takes no lock to read, or each time a waiting task is polled.
#[derive(Default)]
pub(crate) struct Latch {
    flag: AtomicBool,
    changed: Notify,
}

impl Latch {
    pub fn set(&self) {
        self.flag.store(true, SeqCst);
        self.changed.notify_waiters();
    }

    pub fn is_set(&self) -> bool {
        self.flag.load(SeqCst)
    }

    /// Runs `work`, unless the latch is set first.
    pub async fn unless_set<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        let mut changed = pin!(self.changed.notified());
        let mut registered: Option<Waker> = None;
        poll_fn(|context| {
            if self.is_set() {
                return Poll::Ready(None);
            } else if let Poll::Ready(output) = work.as_mut().poll(context) {
                return Poll::Ready(Some(output));
            } else if registered.as_ref().is_some_and(|waker| waker.will_wake(context.waker())) {
                return Poll::Pending;
            }
            registered = Some(context.waker().clone());
            changed.as_mut().poll(context).map(|()| None)
        })
        .await
    }
}
