//! The callbacks that one saga holds.

use std::collections::{BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::model::json::Json;

/// How many callbacks may wait for one step.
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
    /// A callback with this delivery id was stored before. Nothing changed.
    Duplicate,
    /// Its step is over. It is stored, and raises `on_needs_attention`.
    Stale,
    /// No saga issued this token. Nothing was stored.
    Unknown,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Mailbox {
    pub(super) queue: VecDeque<Callback>,
    /// The token and delivery id of every callback that was stored, to know a duplicate by.
    pub(super) received: BTreeSet<(Uuid, String)>,
    pub(super) stale: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Callback {
    pub(super) token: Uuid,
    pub(super) delivery: String,
    pub payload: Json,
    /// An attempt has had it, and failed.
    pub seen: bool,
}

impl Mailbox {
    pub fn first(&self) -> Option<&Callback> {
        self.queue.front()
    }

    pub fn has_unseen(&self) -> bool {
        self.queue.iter().any(|callback| !callback.seen)
    }

    pub fn has_room_for(&self, delivery: Delivery) -> bool {
        match delivery {
            Delivery::Accepted => self.queue.len() < MAX_QUEUED,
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
