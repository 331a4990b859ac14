//! Which sagas this node has in memory. At most one task has each.

use std::{collections::hash_map::Entry, sync::Arc};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::model::ids::SagaId;

#[derive(Default)]
pub(super) struct Present(Mutex<HashMap<SagaId, Door>>);

/// How others on this node reach the task that has a saga.
#[derive(Clone, Default)]
pub(super) struct Door {
    /// Held from reading the head to committing, so that a fast saga cannot outrun a cancel.
    pub turn: Arc<tokio::sync::Mutex<()>>,
    /// Rung when somebody else has appended.
    pub bell: Arc<Notify>,
}

/// The right to have one saga, until it is dropped.
pub(super) struct Presence {
    present: Arc<Present>,
    id: SagaId,
    pub door: Door,
}

impl Present {
    pub fn enter(self: &Arc<Self>, id: &SagaId) -> Option<Presence> {
        let door = Door::default();
        match self.0.lock().entry(id.clone()) {
            Entry::Occupied(_) => return None,
            Entry::Vacant(vacant) => vacant.insert(door.clone()),
        };
        Some(Presence { present: self.clone(), id: id.clone(), door })
    }

    pub fn door(&self, id: &SagaId) -> Option<Door> {
        self.0.lock().get(id).cloned()
    }

    pub fn contains(&self, id: &SagaId) -> bool {
        self.0.lock().contains_key(id)
    }

    pub fn len(&self) -> usize {
        self.0.lock().len()
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.present.0.lock().remove(&self.id);
    }
}
