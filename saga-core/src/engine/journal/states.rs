//! The states of one saga that are in memory, and whether a new one is stored whole or as an edit.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::model::{Seq, patch::Patch};

/// Older states are dropped past this size, and read again if a compensation needs them.
const BUDGET: usize = 64 << 10;

#[derive(Clone)]
pub(crate) struct States {
    /// As they are stored, whole or as patches.
    recent: VecDeque<(Seq, Bytes)>,
    bytes: usize,
    /// The last one known to be stored whole.
    base: Option<(Seq, Bytes)>,
    /// The last one that was written from here, whole.
    written: Option<(Seq, Bytes)>,
}

impl States {
    pub fn new() -> Self {
        Self { recent: VecDeque::with_capacity(8), bytes: 0, base: None, written: None }
    }

    /// What to store for the state of a new entry.
    pub fn write(&mut self, seq: Seq, state: Bytes) -> Bytes {
        let patch = self.base.as_ref().and_then(|(base, old)| Patch::between(*base, old, &state));
        let stored = patch.map_or_else(|| state.clone(), |patch| patch.to_bytes());
        self.written = Some((seq, state));
        stored
    }

    pub fn keep(&mut self, seq: Seq, stored: &Bytes) {
        if Patch::parse(stored).is_none() {
            self.base = Some((seq, stored.clone()));
        }
        self.bytes += stored.len();
        self.recent.push_back((seq, stored.clone()));
        while self.bytes > BUDGET && self.recent.len() > 1 {
            self.bytes -= self.recent.pop_front().map_or(0, |(_, state)| state.len());
        }
    }

    /// About the size of an entry's whole state, if it is in memory.
    pub fn size(&self, seq: Seq) -> Option<usize> {
        if let Some((_, state)) = self.written.as_ref().filter(|(of, _)| *of == seq) {
            return Some(state.len());
        }
        let stored = self.stored(seq)?;
        let base =
            Patch::parse(stored).map_or(Some(0), |patch| Some(self.stored(patch.base)?.len()))?;
        Some(base + stored.len())
    }

    /// The whole state of an entry.
    pub fn get(&self, seq: Seq) -> Option<Bytes> {
        if let Some((_, state)) = self.written.as_ref().filter(|(of, _)| *of == seq) {
            return Some(state.clone());
        }
        let stored = self.stored(seq)?;
        let Some(patch) = Patch::parse(stored) else { return Some(stored.clone()) };
        patch.apply(self.stored(patch.base)?)
    }

    fn stored(&self, seq: Seq) -> Option<&Bytes> {
        let index = self.recent.binary_search_by_key(&seq, |(kept, _)| *kept).ok();
        let base = || self.base.as_ref().filter(|(of, _)| *of == seq);
        index.map(|index| &self.recent[index]).or_else(base).map(|(_, stored)| stored)
    }
}
