//! Tells callers who wait for a saga about this node's commits, so that they need not read the store.

use std::sync::{
    Arc, Weak,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    engine::journal::Journal,
    machine::{instance::Instance, schedule::Waiting},
    model::ids::SagaId,
};

#[derive(Default)]
pub(crate) struct Waiters {
    by_saga: Mutex<HashMap<SagaId, Weak<Subscription>>>,
    /// How many `watch` streams and eager waiters want to hear of every commit.
    streams: AtomicUsize,
}

/// Shared by everybody on this node who waits for one saga.
pub(crate) struct Subscription {
    waiters: Arc<Waiters>,
    pub id: SagaId,
    /// The saga as it last came to rest, as far as this node knows.
    latest: Mutex<Option<Arc<Journal>>>,
    /// Each waiter who wants `latest` after every commit holds a clone.
    pub eager: Arc<()>,
    pub changed: Notify,
}

/// Whether the saga waits for something that may be long in coming, or has ended.
pub(crate) fn is_idle(saga: &Instance) -> bool {
    !saga.status().is_active()
        || matches!(saga.waiting(), Some(Waiting::Callback { .. } | Waiting::Sleep { .. }))
}

impl Waiters {
    pub fn subscribe(self: &Arc<Self>, id: &SagaId) -> Arc<Subscription> {
        let mut by_saga = self.by_saga.lock();
        let known = by_saga.entry(id.clone()).or_default();
        known.upgrade().unwrap_or_else(|| {
            let (latest, eager, changed) = Default::default();
            let subscription = Arc::new(Subscription {
                waiters: self.clone(),
                id: id.clone(),
                latest,
                eager,
                changed,
            });
            *known = Arc::downgrade(&subscription);
            subscription
        })
    }

    pub fn publish(&self, journal: &Arc<Journal>) {
        let idle = is_idle(&journal.instance);
        if !idle && self.streams.load(Relaxed) == 0 {
            return;
        }
        let subscription = self.by_saga.lock().get(&journal.instance.id).and_then(Weak::upgrade);
        let Some(subscription) = subscription else { return };
        if idle || Arc::strong_count(&subscription.eager) > 1 {
            subscription.update(journal);
        }
        subscription.changed.notify_waiters();
    }

    pub fn len(&self) -> usize {
        self.by_saga.lock().len()
    }

    /// Counts a stream for as long as the guard lives.
    pub fn stream(self: &Arc<Self>) -> impl Send + Sync + use<> {
        struct Counted(Arc<Waiters>);

        impl Drop for Counted {
            fn drop(&mut self) {
                self.0.streams.fetch_sub(1, Relaxed);
            }
        }

        self.streams.fetch_add(1, Relaxed);
        Counted(self.clone())
    }
}

impl Subscription {
    pub fn latest(&self) -> Option<Arc<Journal>> {
        self.latest.lock().clone()
    }

    pub fn update(&self, journal: &Arc<Journal>) {
        let age = |journal: &Journal| (journal.instance.created_at, journal.instance.head);
        let mut latest = self.latest.lock();
        if latest.as_ref().is_none_or(|known| age(known) < age(journal)) {
            *latest = Some(journal.clone());
        }
    }

    /// Call it before a start. A new saga may reuse a purged one's id, and must not seem finished.
    pub fn forget(&self) {
        *self.latest.lock() = None;
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut by_saga = self.waiters.by_saga.lock();
        if by_saga.get(&self.id).is_some_and(|known| known.strong_count() == 0) {
            by_saga.remove(&self.id);
        }
    }
}
