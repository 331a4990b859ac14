//! What a saga is found by, beside its id and its business key. The digests are part of the stored
//! format.

use serde::{Deserialize, Serialize};

use super::{Name, callback::Receiver};

/// The longest indexed value or correlation id, in bytes.
pub(crate) const MAX_VALUE: usize = 255;
/// How many indexed values one state, or correlation ids one saga, may have.
pub(crate) const MAX_LABELS: usize = 1024;

/// How an entry changes its saga's labels.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Labels {
    /// The terms of all indexed values, sorted, if they have changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub indexed: Option<Vec<Name>>,
    /// The terms of the correlation ids that now stand for the token of the step that this entry ends.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub correlated: Vec<Name>,
}

pub(crate) fn field_term(field: &str, value: &str) -> Name {
    term(&["field", field, value])
}

pub(crate) fn correlation_term(receiver: &Receiver, id: &str) -> Name {
    term(&["correlation", &receiver.qualified(), id])
}

/// The term of the sagas that had a correlation id before another took it.
pub(crate) fn former_term(correlation: &Name) -> Name {
    term(&["former", "correlation", correlation])
}

fn term(parts: &[&str]) -> Name {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(&(part.len() as u64).to_be_bytes()).update(part.as_bytes());
    }
    hasher.finalize().to_hex()[..32].into()
}
