//! A cache of the last few long journals that this node let go.
//!
//! A saga that pauses in a loop, or waits for many branches, would otherwise be read whole each time.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;

use super::loaded::Journal;
use crate::model::ids::SagaId;

/// A journal is worth keeping past this many entries and branches.
const MIN_LENGTH: usize = 32;
const CAPACITY: usize = 64;

#[derive(Default)]
pub(super) struct RecentJournals(Mutex<VecDeque<Arc<Journal>>>);

impl RecentJournals {
    pub fn remember(&self, journal: &Arc<Journal>) {
        let saga = &journal.instance;
        let length = || saga.head as usize + saga.forks.last().map_or(0, |fork| fork.len());
        if saga.owner.is_none() && length() > MIN_LENGTH && !saga.status().is_finished() {
            let mut recent = self.0.lock();
            recent.truncate(CAPACITY - 1);
            recent.push_front(journal.clone());
        }
    }

    pub fn take(&self, id: &SagaId) -> Option<Arc<Journal>> {
        let mut recent = self.0.lock();
        let index = recent.iter().position(|journal| journal.instance.id == *id)?;
        recent.remove(index)
    }
}
