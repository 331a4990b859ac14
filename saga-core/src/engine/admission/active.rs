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
    /// Whether this node only means to take it, so that another may still run it.
    is_candidate: bool,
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
        self.insert_as(id, ActiveSaga::default())
    }

    /// The same for a saga that is yet to be claimed.
    pub fn insert_candidate(self: &Arc<Self>, id: &SagaId) -> Option<ActiveGuard> {
        self.insert_as(id, ActiveSaga { is_candidate: true, ..ActiveSaga::default() })
    }

    fn insert_as(self: &Arc<Self>, id: &SagaId, saga: ActiveSaga) -> Option<ActiveGuard> {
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

    /// Whether this node has the saga, and so sees its every step.
    pub fn runs(&self, id: &SagaId) -> bool {
        self.0.lock().get(id).is_some_and(|saga| !saga.is_candidate)
    }

    pub fn mark_claimed(&self, id: &SagaId) {
        if let Some(saga) = self.0.lock().get_mut(id) {
            saga.is_candidate = false;
        }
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
