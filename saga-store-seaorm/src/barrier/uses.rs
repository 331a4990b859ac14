//! Tells a handler's second use of its key, which would be skipped in silence, from a repeated call.

use std::{
    collections::HashSet,
    hash::{BuildHasher, RandomState},
};

use parking_lot::Mutex;
use saga_core::StepKey;

use super::error::BarrierError;

/// At least this many uses are remembered, which is far more than run at once.
const GENERATION: usize = 1 << 15;

/// The calls in this process that have used their key, each with the operation that it was for.
#[derive(Default)]
pub(crate) struct KeyUses {
    hasher: RandomState,
    /// The newer generation, and the older.
    seen: Mutex<[HashSet<(u64, u64)>; 2]>,
}

/// A use that is forgotten on drop, so that a handler may try again after an error.
pub(super) struct KeyUse<'a> {
    uses: &'a KeyUses,
    entry: Option<(u64, u64)>,
}

impl KeyUses {
    pub(super) fn begin(&self, key: &StepKey, operation: &str) -> Result<KeyUse<'_>, BarrierError> {
        let entry = key.call_id().map(|call| (call, self.hasher.hash_one(operation)));
        if let Some(entry) = entry {
            let [newer, older] = &mut *self.seen.lock();
            if older.contains(&entry) || !newer.insert(entry) {
                return Err(BarrierError::UsedTwice { operation: operation.to_owned() });
            } else if newer.len() >= GENERATION {
                *older = std::mem::take(newer);
            }
        }
        Ok(KeyUse { uses: self, entry })
    }
}

impl KeyUse<'_> {
    pub fn keep(mut self) {
        self.entry = None;
    }
}

impl Drop for KeyUse<'_> {
    fn drop(&mut self) {
        if let Some(entry) = &self.entry {
            self.uses.seen.lock().iter_mut().for_each(|generation| _ = generation.remove(entry));
        }
    }
}
