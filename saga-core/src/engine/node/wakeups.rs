//! Wakes the background loops for work that this node has just stored, ahead of their next poll.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};

use super::clock::Clock;
use crate::{engine::admission::Backlog, model::time::Timestamp};

/// The shortest wait between the polls that follow [`Wakeups::expect_start`].
const FASTEST_POLL: Duration = Duration::from_millis(5);

#[derive(Default)]
pub(crate) struct Wakeups {
    /// Notified when a commit has queued branch messages.
    pub branch_messages: Notify,
    /// Notified when a driver has let go of a saga that may still be stored as this node's.
    pub dropped_saga: Notify,
    /// Notified when the store may have been through a failover.
    pub store_recovered: Notify,
    /// The queues of the locks that may be free, and have a saga waiting.
    pub locks: Backlog,
    /// The correlation ids that commits have stored, for which callbacks may have been kept.
    correlation_ids: Mutex<Vec<String>>,
    has_correlated: Notify,
    next_due: Mutex<Option<Timestamp>>,
    expecting_since: Mutex<Option<Instant>>,
    dispatcher: Notify,
}

impl Wakeups {
    pub fn correlated(&self, ids: Vec<String>) {
        if !ids.is_empty() {
            self.correlation_ids.lock().extend(ids);
            self.has_correlated.notify_one();
        }
    }

    /// Waits for ids that [`correlated`](Self::correlated) was given.
    pub async fn next_correlation_ids(&self) -> Vec<String> {
        self.has_correlated.notified().await;
        std::mem::take(&mut self.correlation_ids.lock())
    }

    /// Has the dispatcher poll at `at`, or sooner.
    pub fn dispatch_at(&self, at: Timestamp) {
        let mut next_due = self.next_due.lock();
        if next_due.is_none_or(|next_due| at < next_due) {
            *next_due = Some(at);
            self.dispatcher.notify_one();
        }
    }

    /// A start is in a caller's transaction, whose commit the engine will not see. The dispatcher
    /// polls for it soon, and then less and less often.
    pub fn expect_start(&self) {
        *self.expecting_since.lock() = Some(Instant::now());
        self.dispatcher.notify_one();
    }

    /// Returns when the dispatcher should poll.
    pub async fn next_poll(&self, clock: &Clock, interval: Duration) {
        let mut next_poll = clock.now() + interval;
        loop {
            if let Some(since) = *self.expecting_since.lock() {
                next_poll = next_poll.min(clock.now() + (since.elapsed() / 2).max(FASTEST_POLL));
            }
            let at = self.next_due.lock().map_or(next_poll, |due| due.min(next_poll));
            let left = clock.until(at);
            if left.is_zero() || timeout(left, self.dispatcher.notified()).await.is_err() {
                // The poll also finds what is due next, and sets this again.
                *self.next_due.lock() = None;
                return;
            }
        }
    }
}
