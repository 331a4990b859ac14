//! Serializes where a saga stands, so that loading it can skip the entries before.
//!
//! A checkpoint is only a cache of the journal. One that is damaged, or has another release's
//! layout, fails its checksum, and the reader folds the whole journal instead.

use bytes::Bytes;

use super::instance::Instance;
use crate::model::{Seq, ids::SagaId};

/// Change it whenever a field of [`Instance`], or of a part of it, is added or changes its meaning.
const LAYOUT: &[u8] = b"6";
const CHECKSUM_BYTES: usize = 16;

impl Instance {
    pub fn to_checkpoint(&self) -> Bytes {
        let mut bytes = vec![0; CHECKSUM_BYTES];
        serde_json::to_writer(&mut bytes, self).expect("an instance has only string keys");
        let (sum, json) = bytes.split_at_mut(CHECKSUM_BYTES);
        sum.copy_from_slice(&checksum(&self.id, self.head, json));
        bytes.into()
    }

    /// The saga `id` after entry `seq`. The caller must set its `graph` from its `graph_id`.
    pub fn from_checkpoint(id: &SagaId, seq: Seq, checkpoint: &[u8]) -> Option<Self> {
        let (sum, json) = checkpoint.split_at_checked(CHECKSUM_BYTES)?;
        if sum != checksum(id, seq, json) {
            return None;
        }
        serde_json::from_slice(json).ok()
    }
}

fn checksum(id: &SagaId, seq: Seq, json: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let mut hasher = blake3::Hasher::new();
    hasher.update(LAYOUT).update(&seq.to_be_bytes()).update(id.as_str().as_bytes()).update(json);
    let mut sum = [0; CHECKSUM_BYTES];
    hasher.finalize_xof().fill(&mut sum);
    sum
}
