//! JSON as the journal stores it: checked on the way in, and never quoted in an error.

use std::{collections::BTreeMap, fmt, sync::Arc};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::strict::Strict;

pub(super) const MAX_DEPTH: usize = 128;

/// A value cannot be written as JSON or read from it. The text never quotes the value.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct JsonError(pub(crate) String);

impl From<serde_json::Error> for JsonError {
    fn from(error: serde_json::Error) -> Self {
        let text = error.to_string();
        if !error.is_data() || text.starts_with("missing field") {
            return Self(text);
        }
        // serde quotes the offending value, and names what it wanted last.
        Self(match text.rsplit_once(", expected ") {
            Some((_, wanted)) => format!("expected {wanted}"),
            None => format!("a value was refused at column {}", error.column()),
        })
    }
}

impl JsonError {
    /// An error in writing quotes no value, so it keeps its whole text.
    fn unwritable(error: serde_json::Error) -> Self {
        Self(error.to_string())
    }
}

/// Valid JSON text, kept as it was written, so that large numbers stay exact.
#[derive(Clone, Serialize, Deserialize)]
pub struct Json(Arc<RawValue>);

impl Json {
    /// Serializes `value`. Fails on NaN and infinity, which JSON would turn into `null`.
    ///
    /// A `HashSet` is written sorted, so that equal values have equal digests.
    pub fn new<T: Serialize + ?Sized>(value: &T) -> Result<Self, JsonError> {
        let written = serde_json::value::to_raw_value(&Strict(value));
        Ok(Self(written.map_err(JsonError::unwritable)?.into()))
    }

    /// Takes JSON text as it arrived. A leading byte order mark is dropped.
    pub fn from_slice(text: &[u8]) -> Result<Self, JsonError> {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        Ok(Self(decode::<Box<RawValue>>(text)?.into()))
    }

    /// The JSON text.
    pub fn as_str(&self) -> &str {
        self.0.get()
    }

    /// Deserializes it.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, JsonError> {
        decode(self.as_str().as_bytes())
    }

    /// A digest, in hexadecimal, that ignores white space and the order of object keys.
    pub fn digest(&self) -> String {
        blake3::Hash::from(digest(&self.0)).to_hex()[..32].to_owned()
    }

    pub(super) fn raw(&self) -> &RawValue {
        &self.0
    }

    pub(super) fn from_raw(raw: &RawValue) -> Self {
        Self(raw.to_owned().into())
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Json {}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Json({} bytes)", self.as_str().len())
    }
}

pub(super) enum Shape<'a> {
    Object(BTreeMap<String, &'a RawValue>),
    Array(Vec<&'a RawValue>),
    Scalar,
}

impl<'a> Shape<'a> {
    pub fn of(raw: &'a RawValue) -> Self {
        let text = raw.get();
        let parsed = match text.as_bytes().first() {
            Some(b'{') => serde_json::from_str(text).map(Self::Object),
            Some(b'[') => serde_json::from_str(text).map(Self::Array),
            _ => Ok(Self::Scalar),
        };
        parsed.unwrap_or(Self::Scalar)
    }
}

pub(super) fn digest(raw: &RawValue) -> [u8; 32] {
    let mut hasher = blake3::Hasher::new();
    hash_sorted(raw, &mut hasher, MAX_DEPTH);
    hasher.finalize().into()
}

fn hash_sorted(raw: &RawValue, hasher: &mut blake3::Hasher, depth: usize) {
    let mut tagged = |tag: u8, len: usize| {
        hasher.update(&[tag]).update(&(len as u64).to_be_bytes());
    };
    match if depth == 0 { Shape::Scalar } else { Shape::of(raw) } {
        Shape::Object(fields) => {
            tagged(b'{', fields.len());
            for (key, value) in fields {
                hasher.update(&(key.len() as u64).to_be_bytes()).update(key.as_bytes());
                hash_sorted(value, hasher, depth - 1);
            }
        }
        Shape::Array(items) => {
            tagged(b'[', items.len());
            items.into_iter().for_each(|item| hash_sorted(item, hasher, depth - 1));
        }
        Shape::Scalar => {
            tagged(b'=', raw.get().len());
            hasher.update(raw.get().as_bytes());
        }
    }
}

/// For our own stored types, which cannot fail to serialize.
pub(crate) fn encode(value: &impl Serialize) -> bytes::Bytes {
    let mut bytes = Vec::with_capacity(256);
    serde_json::to_writer(&mut bytes, value).expect("entries and messages have only string keys");
    bytes.into()
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, JsonError> {
    Ok(serde_json::from_slice(bytes)?)
}

/// Serializes `value` after what `bytes` already has.
pub(crate) fn write<T: Serialize>(value: &T, bytes: &mut Vec<u8>) -> Result<(), JsonError> {
    serde_json::to_writer(bytes, &Strict(value)).map_err(JsonError::unwritable)
}

pub(crate) fn is_valid(text: &[u8]) -> bool {
    decode::<serde::de::IgnoredAny>(text).is_ok()
}
