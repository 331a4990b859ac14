//! The last record of a saga that has been erased. Its JSON is part of the stored format.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{json, time::Timestamp};

/// Who erased a saga's data, and why.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Erased {
    /// The operator's name.
    pub by: String,
    /// The reason that they gave.
    pub reason: String,
    /// When.
    pub at: Timestamp,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    erased: T,
}

impl Erased {
    pub(crate) fn to_bytes(&self) -> Bytes {
        json::encode(&Stored { erased: self })
    }

    /// `None` for any other entry.
    pub(crate) fn from_bytes(stored: &[u8]) -> Option<Self> {
        let parse = || json::decode::<Stored<Self>>(stored).ok();
        stored.starts_with(br#"{"erased":"#).then(parse)?.map(|stored| stored.erased)
    }
}
