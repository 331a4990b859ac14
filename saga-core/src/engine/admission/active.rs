//! Which sagas this node has in memory. At most one task has each.

use std::{collections::hash_map::Entry, sync::Arc};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::model::ids::SagaId;

#[derive(Default)]
pub(crate) struct ActiveSagas(Mutex<HashMap<SagaId, ActiveSaga>>);

/// What the task that runs a saga shares with others on this node who append to it.
#[derive(Clone, Default)]
pub(crate) struct ActiveSaga {
    /// Held from reading the head to committing. Without it, a cancel could lose every race
    /// against a fast saga.
    pub append_lock: Arc<tokio::sync::Mutex<()>>,
    /// Notified when another task has appended.
    pub appended: Arc<Notify>,
}

/// Lists a saga as active until it is dropped.
pub(crate) struct ActiveGuard {
    list: Arc<ActiveSagas>,
    id: SagaId,
    pub saga: ActiveSaga,
}

impl ActiveSagas {
    /// `None` if the saga is active already.
    pub fn insert(self: &Arc<Self>, id: &SagaId) -> Option<ActiveGuard> {
        let saga = ActiveSaga::default();
        match self.0.lock().entry(id.clone()) {
            Entry::Occupied(_) => return None,
            Entry::Vacant(vacant) => vacant.insert(saga.clone()),
        };
        Some(ActiveGuard { list: self.clone(), id: id.clone(), saga })
    }

    pub fn get(&self, id: &SagaId) -> Option<ActiveSaga> {
        self.0.lock().get(id).cloned()
    }

    pub fn contains(&self, id: &SagaId) -> bool {
        self.0.lock().contains_key(id)
    }

    pub fn len(&self) -> usize {
        self.0.lock().len()
    }
}

impl Drop for ActiveGuard {
    fn drop(&mut self) {
        self.list.0.lock().remove(&self.id);
    }
}
