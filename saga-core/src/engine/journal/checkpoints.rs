//! When a journal gets a checkpoint.
//!
//! One is written as a saga comes to rest, once the entries since the last one take more room than
//! that did. Short sagas therefore get none, and checkpoints add a fixed share to a long one's size.

use bytes::Bytes;

use crate::{machine::instance::Instance, model::Seq, store::Record};

/// Fewer bytes of entries than this, 25 to 50 of them, are folded faster than they are saved.
const MIN_ENTRY_BYTES: usize = 4096;

/// A larger one, which many queued callbacks can make, might keep the store from taking its entry.
const MAX_BYTES: usize = 1 << 20;

#[derive(Clone, Default)]
pub(super) struct Checkpoints {
    /// The position of the last one.
    pub last: Option<Seq>,
    last_bytes: usize,
    entry_bytes_since: usize,
}

impl Checkpoints {
    /// The checkpoint for the `record` that left the saga so, if it should carry one.
    pub fn make(&mut self, saga: &Instance, record: &Record) -> Option<Bytes> {
        let waits = saga.owner.is_none() && !saga.status().is_finished();
        let to_fold = self.entry_bytes_since + record.entry.len();
        if !waits || record.seq == 0 || to_fold < MIN_ENTRY_BYTES.max(self.last_bytes) {
            return None;
        }
        let checkpoint = saga.to_checkpoint();
        // One that is too large also puts off the next try.
        self.last_bytes = checkpoint.len();
        self.entry_bytes_since = 0;
        (checkpoint.len() <= MAX_BYTES).then_some(checkpoint)
    }

    pub fn count(&mut self, record: &Record) {
        match &record.checkpoint {
            Some(bytes) => {
                *self =
                    Self { last: Some(record.seq), last_bytes: bytes.len(), entry_bytes_since: 0 }
            }
            None => self.entry_bytes_since += record.entry.len(),
        }
    }
}
