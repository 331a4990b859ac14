//! The sagas whose own read or write keeps failing while the store works for others.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;

use super::telemetry::metrics;
use crate::{
    model::{failure::clip, ids::SagaId},
    store::StoreError,
};

/// How many of them a node names to operators.
const MAX_REPORTED: usize = 256;

/// Several calls can be stuck for one saga, so each has a number as well.
#[derive(Default)]
pub(crate) struct StuckSagas(Mutex<BTreeMap<(SagaId, u64), StoreError>>);

/// Lists a saga as stuck until it is dropped.
pub(crate) struct StuckGuard {
    list: Arc<StuckSagas>,
    key: (SagaId, u64),
}

impl StuckSagas {
    pub fn insert(self: &Arc<Self>, id: &SagaId, cause: StoreError) -> StuckGuard {
        let mut stuck = self.0.lock();
        let last = stuck.range(calls_of(id)).next_back();
        let key = (id.clone(), last.map_or(0, |((_, number), _)| number + 1));
        stuck.insert(key.clone(), cause);
        metrics::add_stuck(1.0);
        StuckGuard { list: self.clone(), key }
    }

    pub fn cause(&self, id: &SagaId) -> Option<StoreError> {
        self.0.lock().range(calls_of(id)).next().map(|(_, cause)| cause.clone())
    }

    pub fn any_cause(&self) -> Option<StoreError> {
        self.0.lock().values().next().cloned()
    }

    pub fn len(&self) -> usize {
        self.0.lock().len()
    }

    pub fn report(&self) -> BTreeMap<SagaId, String> {
        let stuck = self.0.lock();
        let named = stuck.iter().map(|((id, _), cause)| (id.clone(), clip(cause.to_string())));
        named.take(MAX_REPORTED).collect()
    }
}

fn calls_of(id: &SagaId) -> std::ops::RangeInclusive<(SagaId, u64)> {
    (id.clone(), 0)..=(id.clone(), u64::MAX)
}

impl StuckGuard {
    pub fn set_cause(&self, cause: StoreError) {
        self.list.0.lock().insert(self.key.clone(), cause);
    }
}

impl Drop for StuckGuard {
    fn drop(&mut self) {
        self.list.0.lock().remove(&self.key);
        metrics::add_stuck(-1.0);
    }
}
