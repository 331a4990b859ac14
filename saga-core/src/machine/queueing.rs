//! Waiting for a slot, a service, a listener or a lock.
//!
//! All four wait in the same way. The saga's entry gives it a place in a stored queue, and from then
//! on it is not due. Whoever has room takes the saga at the head.

use serde::{Deserialize, Serialize};

use super::instance::{Instance, Position};
use crate::model::{
    Seq,
    entry::Custody,
    keys::Direction,
    queue::{Lack, Place, Queue},
    time::Timestamp,
};

/// When a saga took a place, and with which entry.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Joined {
    pub at: Timestamp,
    pub seq: Seq,
}

/// An attempt that is due, and for which there was no room.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct QueuedAttempt {
    pub lack: Lack,
    direction: Direction,
    pub joined: Joined,
}

impl Instance {
    pub(super) fn join(&self) -> Joined {
        Joined { at: self.updated_at, seq: self.head }
    }

    fn heading(&self) -> Direction {
        if self.failure.is_some() { Direction::Revert } else { Direction::Forward }
    }

    /// Call it while `owner` is still the one from before `custody`.
    pub(super) fn queue_as(&mut self, custody: &Custody) {
        if custody.owner.is_some() {
            self.notices.queued = None;
        }
        if self.queued.is_none() && custody.lacks.is_none() {
            return;
        }
        let (now, head) = (self.join(), self.head);
        let keeps_place = |queued: &QueuedAttempt| {
            !custody.starts && custody.lacks.as_ref().is_none_or(|lack| *lack == queued.lack)
        };
        let left = self.queued.take_if(|queued| !keeps_place(queued));
        if let (Some(left), Position::At(visit)) = (left, &mut self.position) {
            // Waiting takes nothing from a retry budget.
            let waited = now.at.since(left.joined.at);
            visit.failing_since = visit.failing_since.map(|since| since + waited);
        }
        match (&mut self.queued, custody.lacks.clone()) {
            // It is stored again, and must differ from the row that was deleted.
            (Some(queued), _) if self.owner.is_some() => queued.joined.seq = head,
            (None, Some(lack)) => {
                let direction = self.heading();
                self.queued = Some(Box::new(QueuedAttempt { lack, direction, joined: now }));
            }
            _ => {}
        }
    }

    /// Leaves each queue whose turn would be of no use any more.
    pub(super) fn leave_stale_queues(&mut self) {
        self.withdraw_stale_lock_request();
        let Some(queued) = &self.queued else { return };
        // No node that takes it from the queue could get past that signal.
        let is_blocked = self.declined.is_some() && self.due_signal().is_some();
        let is_due = self.is_attempt_due() && !self.lacks_locks();
        if is_blocked || !is_due || queued.direction != self.heading() {
            self.queued = None;
        }
    }

    /// Whether an attempt is due, and waits for its turn.
    pub fn awaits_turn(&self) -> bool {
        self.queued.is_some() || self.awaited_locks().is_some()
    }

    /// A pivot that only waits for its turn is not yet the point of no return.
    pub(super) fn waits_before_pivot(&self) -> bool {
        self.awaits_turn() && self.can_skip_pivot()
    }

    /// The rows that the store must have for it. While a node has the saga, that node waits for room.
    pub fn places(&self) -> Vec<Place> {
        let mut places = Vec::new();
        let graph = self.graph_id;
        let mut add = |queue: Queue, label: &str, Joined { at, seq }, holds| {
            places.push(Place::new(queue.key(), self.id.clone(), seq, at, holds, label.into()));
        };
        if let Some(queued) = self.queued.as_deref().filter(|_| self.owner.is_none()) {
            let QueuedAttempt { lack, direction, joined } = queued.clone();
            let label =
                if let Lack::Service(name) = &queued.lack { name } else { &*self.graph.name };
            add(Queue::Attempt { lack, graph, direction }, label, joined, false);
        }
        if let Some(joined) = self.notices.queued {
            add(Queue::Listener(graph), &self.graph.name, joined, false);
        }
        if let Some(locks) = &self.locks {
            for name in &locks.names {
                add(Queue::Lock(name.clone()), &locks.declared.label, locks.joined, locks.are_held);
            }
        }
        places
    }
}
