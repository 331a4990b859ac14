//! An event in its stored form.

use serde::{Deserialize, Serialize};

use super::{Name, json::Json};

/// An event as the journal holds it. It stays readable when its variant has been removed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredEvent {
    name: Name,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    payload: Option<Json>,
}

impl StoredEvent {
    /// An event with this stored name and, if its variant has fields, their JSON object.
    pub fn new(name: &str, payload: Option<Json>) -> Self {
        Self { name: name.into(), payload }
    }

    /// The stored name, such as `RESERVED_STOCK`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The variant's fields, as a JSON object.
    pub fn payload(&self) -> Option<&Json> {
        self.payload.as_ref()
    }

    pub(crate) fn size(&self) -> usize {
        self.name.len() + self.payload.as_ref().map_or(0, |json| json.as_str().len())
    }
}
