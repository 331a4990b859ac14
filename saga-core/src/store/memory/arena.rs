//! Keeps many small records in few allocations.

use std::cell::RefCell;

use bytes::{Bytes, BytesMut};

use crate::store::Record;

/// Copies stored bytes into large chunks, so that the engine's small buffers can be freed and reused.
#[derive(Default)]
pub(super) struct Arena {
    chunk: BytesMut,
    stored: usize,
}

thread_local! {
    /// It is outside the tables' lock, so that nobody waits while a new chunk is paged in.
    pub(super) static ARENA: RefCell<Arena> = RefCell::default();
}

impl Arena {
    pub fn copy(&mut self, record: &Record) -> Record {
        let state = record.state.as_ref().map(|state| self.keep(state));
        Record {
            entry: self.keep(&record.entry),
            state,
            checkpoint: record.checkpoint.clone(),
            undecrypted: None,
            ..*record
        }
    }

    fn keep(&mut self, bytes: &[u8]) -> Bytes {
        if self.chunk.capacity() < bytes.len() {
            self.chunk = BytesMut::with_capacity(self.stored.min(1 << 20).max(bytes.len()));
        }
        self.stored += bytes.len();
        self.chunk.extend_from_slice(bytes);
        self.chunk.split().freeze()
    }
}
