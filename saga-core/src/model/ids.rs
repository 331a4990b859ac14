//! The ids of sagas, nodes and graphs.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use uuid::Uuid;

use super::random;

/// Identifies one saga instance: a UUID, unless the saga supplies its own format.
///
/// An id has 1 to 64 ASCII letters, digits, `-`, `_` or `:`, so it is safe in a URL or a header.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct SagaId(SmolStr);

/// The text is not a [`SagaId`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("a saga id has 1 to 64 ASCII letters, digits, `-`, `_` or `:`")]
#[non_exhaustive]
pub struct InvalidSagaId;

impl SagaId {
    /// A new id that sorts by creation time.
    pub fn generate() -> Self {
        Self::from_uuid(random::timed_uuid())
    }

    pub(crate) fn from_uuid(uuid: Uuid) -> Self {
        Self(SmolStr::new(uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer())))
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for SagaId {
    type Err = InvalidSagaId;

    fn from_str(text: &str) -> Result<Self, InvalidSagaId> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_:".contains(&byte);
        let valid = (1..=64).contains(&text.len()) && text.bytes().all(allowed);
        valid.then(|| Self(text.into())).ok_or(InvalidSagaId)
    }
}

impl TryFrom<String> for SagaId {
    type Error = InvalidSagaId;

    fn try_from(text: String) -> Result<Self, InvalidSagaId> {
        text.parse()
    }
}

impl AsRef<str> for SagaId {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for SagaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Debug for SagaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Identifies one running engine for the length of one unbroken lease. Always positive.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeId(pub i64);

impl NodeId {
    pub(crate) fn generate() -> Self {
        // Below 2^53, so that every JSON reader keeps it exact.
        Self(random::within(1..1 << 53))
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The digest of a [`Graph`](crate::Graph): its name, its version and its shape.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct GraphId(pub i64);
