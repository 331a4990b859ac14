//! How a [`Run`](super::run::Run) learns of this node's commits without reading the store.

use std::sync::{
    Arc, Weak,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::journal::Journal;
use crate::{
    machine::{instance::Instance, schedule::Waiting},
    model::ids::SagaId,
};

#[derive(Default)]
pub(super) struct Beacons {
    by_saga: Mutex<HashMap<SagaId, Weak<Beacon>>>,
    /// How many `watch` streams want to hear of every commit.
    streams: AtomicUsize,
}

pub(super) struct Beacon {
    beacons: Arc<Beacons>,
    pub id: SagaId,
    /// The saga as it last came to rest, as far as this node knows.
    latest: Mutex<Option<Arc<Journal>>>,
    pub changed: Notify,
}

/// Whether the saga waits for something that may be long in coming, or has ended.
pub(super) fn is_idle(saga: &Instance) -> bool {
    !saga.status().is_active()
        || matches!(saga.waiting(), Some(Waiting::Callback { .. } | Waiting::Sleep { .. }))
}

impl Beacons {
    pub fn subscribe(self: &Arc<Self>, id: &SagaId) -> Arc<Beacon> {
        let mut by_saga = self.by_saga.lock();
        let known = by_saga.entry(id.clone()).or_default();
        known.upgrade().unwrap_or_else(|| {
            let (latest, changed) = Default::default();
            let beacon =
                Arc::new(Beacon { beacons: self.clone(), id: id.clone(), latest, changed });
            *known = Arc::downgrade(&beacon);
            beacon
        })
    }

    pub fn publish(&self, journal: &Arc<Journal>) {
        let idle = is_idle(&journal.instance);
        if !idle && self.streams.load(Relaxed) == 0 {
            return;
        }
        let beacon = self.by_saga.lock().get(&journal.instance.id).and_then(Weak::upgrade);
        let Some(beacon) = beacon else { return };
        if idle {
            beacon.show(journal);
        }
        beacon.changed.notify_waiters();
    }

    pub fn len(&self) -> usize {
        self.by_saga.lock().len()
    }

    /// Counts a stream for as long as the guard lives.
    pub fn stream(self: &Arc<Self>) -> impl Send + Sync + use<> {
        struct Counted(Arc<Beacons>);

        impl Drop for Counted {
            fn drop(&mut self) {
                self.0.streams.fetch_sub(1, Relaxed);
            }
        }

        self.streams.fetch_add(1, Relaxed);
        Counted(self.clone())
    }
}

impl Beacon {
    pub fn latest(&self) -> Option<Arc<Journal>> {
        self.latest.lock().clone()
    }

    pub fn show(&self, journal: &Arc<Journal>) {
        let age = |journal: &Journal| (journal.instance.created_at, journal.instance.head);
        let mut latest = self.latest.lock();
        if latest.as_ref().is_none_or(|shown| age(shown) < age(journal)) {
            *latest = Some(journal.clone());
        }
    }

    /// A purged saga's id may be given to a new one, which must not seem to have ended.
    pub fn forget(&self) {
        *self.latest.lock() = None;
    }
}

impl Drop for Beacon {
    fn drop(&mut self) {
        let mut by_saga = self.beacons.by_saga.lock();
        if by_saga.get(&self.id).is_some_and(|known| known.strong_count() == 0) {
            by_saga.remove(&self.id);
        }
    }
}
