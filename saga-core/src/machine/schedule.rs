//! What a saga does next, and when that is due.

use serde::Serialize;

use super::instance::{Instance, Position};
use crate::model::{queue::Lack, time::Timestamp};

/// What a saga that is not running a step waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(tag = "for", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Waiting {
    /// A callback.
    Callback {
        /// When the pause times out, if it ever does.
        until: Option<Timestamp>,
    },
    /// The end of a `sleep`.
    Sleep {
        /// When it ends.
        until: Timestamp,
    },
    /// Its next try.
    Retry {
        /// When that is due.
        at: Timestamp,
    },
    /// Its branches, to finish or to be undone.
    Branches,
    /// Its turn at its step's `service`, which is at a limit, paused, or failing.
    Service {
        /// When the wait began.
        since: Timestamp,
    },
    /// Room on a node.
    Slot {
        /// When the wait began.
        since: Timestamp,
    },
    /// Its step's locks.
    Lock {
        /// When the wait began.
        since: Timestamp,
    },
}

impl Instance {
    /// When the next attempt may start, if nothing else happens first.
    fn attempt_due(&self) -> Option<Timestamp> {
        if self.running || !self.status().is_active() {
            return None;
        }
        let visit = self.visit()?;
        let backoff = visit.not_before.unwrap_or(self.updated_at);
        match (visit.pause, self.mailbox.first()) {
            (Some(pause), None) => Some(pause.until?.max(backoff)),
            // A new callback cuts short the backoff of a failed time-out.
            (Some(_), Some(first)) if !first.seen && visit.failures > 0 => Some(self.updated_at),
            _ => Some(backoff),
        }
    }

    /// Whether an attempt may start with the last entry.
    pub fn can_attempt(&self) -> bool {
        self.due_signal().is_none() && self.is_attempt_due() && !self.lacks_locks()
    }

    pub(super) fn is_attempt_due(&self) -> bool {
        self.attempt_due().is_some_and(|due| due <= self.updated_at)
    }

    pub fn pending_deadline(&self) -> Option<Timestamp> {
        let is_irrelevant = self.overdue || self.failure.is_some() || self.cancel.is_some();
        if is_irrelevant || self.status().is_finished() { None } else { self.start.deadline }
    }

    /// When the saga's steps next need a node, other than for their turn in a queue.
    pub fn steps_due(&self) -> Option<Timestamp> {
        let deadline = self.pending_deadline().filter(|_| self.status().is_active());
        let signal = self.due_signal().map(|_| self.updated_at);
        let attempt = self.attempt_due().filter(|_| !self.awaits_turn());
        attempt.into_iter().chain(deadline).chain(signal).min()
    }

    /// When the saga next needs a node, for its steps or for its listener.
    pub fn due(&self) -> Option<Timestamp> {
        let is_pending = !self.notices.all_delivered() && self.notices.queued.is_none();
        let listener = self.notices.next_delivery_at().filter(|_| is_pending);
        let listener = listener.map(|from| from.max(self.updated_at));
        self.steps_due().into_iter().chain(listener).min()
    }

    /// Whether the listener may be called, as of the last entry.
    pub fn may_notify(&self) -> bool {
        self.notices.next_delivery_at().is_some_and(|from| from <= self.updated_at)
    }

    pub fn waiting(&self) -> Option<Waiting> {
        if self.running || !self.status().is_active() {
            return None;
        }
        let Position::At(visit) = &self.position else { return Some(Waiting::Branches) };
        if let Some(locks) = self.awaited_locks() {
            return Some(Waiting::Lock { since: locks.joined.at });
        } else if let Some(queued) = &self.queued {
            let since = queued.joined.at;
            return Some(match queued.lack {
                Lack::Slot => Waiting::Slot { since },
                Lack::Service(_) => Waiting::Service { since },
            });
        }
        match (visit.not_before, visit.pause) {
            _ if self.is_attempt_due() => None,
            (Some(until), _) if visit.sleeping => Some(Waiting::Sleep { until }),
            (Some(at), _) => Some(Waiting::Retry { at }),
            (None, pause) => pause.map(|pause| Waiting::Callback { until: pause.until }),
        }
    }

    /// Whether nothing more will happen to the saga, and its listener knows.
    pub fn is_settled(&self) -> bool {
        let closed = self.status().is_finished()
            && self.mismatch().is_none()
            && self.mailbox.unanswered.is_empty();
        closed
            && self.notices.all_delivered()
            && !self.lineage.is_provisional()
            && !self.has_branch_undoing_alone()
    }
}
