//! The callbacks that one saga holds.

use std::collections::{BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::model::callback::Callback;

/// How many callbacks may wait in one saga.
const MAX_QUEUED: usize = 64;
/// How many stale callbacks one saga keeps.
const MAX_STALE: u32 = 1024;

/// What became of a callback.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Delivery {
    /// Stored for the step that waits for it.
    Accepted,
    /// Stored, though its step does not wait yet. The step gets it when it pauses.
    Kept,
    /// A callback with this delivery id was stored before. Nothing changed.
    Duplicate,
    /// Its step is over. It is stored, and the saga joins the queue that needs a person.
    Stale,
    /// No saga issued this token, or has this business key. Nothing was stored.
    Unknown,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Mailbox {
    /// For the current step.
    pub(super) queue: VecDeque<Queued>,
    /// For steps that have yet to pause.
    pub(super) early: Vec<Callback>,
    /// The token and delivery id of every callback that was stored, to know a duplicate by.
    pub(super) received: BTreeSet<(Uuid, String)>,
    pub(super) stale: u32,
    /// What became of those that no step took, until a person dismisses them.
    pub unanswered: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Queued {
    pub callback: Callback,
    /// An attempt has had it, and failed.
    pub seen: bool,
}

impl Mailbox {
    pub fn first(&self) -> Option<&Queued> {
        self.queue.front()
    }

    /// Every callback that a step may yet get.
    pub fn pending(&self) -> impl Iterator<Item = &Callback> {
        self.queue.iter().map(|queued| &queued.callback).chain(&self.early)
    }

    pub fn has_stored(&self, token: Uuid, callback: &Callback) -> bool {
        self.received.contains(&(token, callback.delivery.clone()))
    }

    pub fn has_unseen(&self) -> bool {
        self.queue.iter().any(|callback| !callback.seen)
    }

    pub fn has_room_for(&self, delivery: Delivery) -> bool {
        match delivery {
            Delivery::Accepted | Delivery::Kept => self.queue.len() + self.early.len() < MAX_QUEUED,
            Delivery::Stale => self.stale < MAX_STALE,
            Delivery::Duplicate | Delivery::Unknown => true,
        }
    }

    pub(super) fn consume(&mut self) {
        self.queue.pop_front();
    }

    pub(super) fn mark_seen(&mut self) {
        if let Some(callback) = self.queue.front_mut() {
            callback.seen = true;
        }
    }
}
