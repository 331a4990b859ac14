//! JSON as the journal stores it: checked on the way in, and never quoted in an error.

use std::{collections::BTreeMap, fmt, sync::Arc};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::finite;

const MAX_DEPTH: usize = 128;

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

impl From<finite::Unwritable> for JsonError {
    fn from(error: finite::Unwritable) -> Self {
        Self(error.0)
    }
}

/// Valid JSON text, kept as it was written, so that large numbers stay exact.
#[derive(Clone, Serialize, Deserialize)]
pub struct Json(Arc<RawValue>);

impl Json {
    /// Serializes `value`. Fails on NaN and infinity, which JSON would turn into `null`.
    pub fn new<T: Serialize + ?Sized>(value: &T) -> Result<Self, JsonError> {
        finite::check(value)?;
        Ok(Self(serde_json::value::to_raw_value(value)?.into()))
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
        let mut hasher = blake3::Hasher::new();
        hash_sorted(&self.0, &mut hasher, MAX_DEPTH);
        hasher.finalize().to_hex()[..32].to_owned()
    }

    /// A copy in which the value of every object key that `is_secret`, at any depth, is hidden.
    pub(crate) fn redacted(&self, is_secret: &dyn Fn(&str) -> bool) -> Self {
        fn hide(raw: &RawValue, is_secret: &dyn Fn(&str) -> bool, depth: usize) -> Json {
            let hidden = || Json::new("[secret]");
            let inner = |value| hide(value, is_secret, depth - 1);
            let copy = match Shape::of(raw) {
                Shape::Scalar => Ok(Json(raw.to_owned().into())),
                _ if depth == 0 => hidden(),
                Shape::Array(items) => Json::new(&items.into_iter().map(inner).collect::<Vec<_>>()),
                Shape::Object(fields) => fields
                    .iter()
                    .map(|(key, value)| {
                        Ok((key, if is_secret(key) { hidden()? } else { inner(value) }))
                    })
                    .collect::<Result<BTreeMap<_, _>, _>>()
                    .and_then(|fields| Json::new(&fields)),
            };
            copy.unwrap_or_else(|_| Json(RawValue::NULL.to_owned().into()))
        }
        hide(&self.0, is_secret, MAX_DEPTH)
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

enum Shape<'a> {
    Object(BTreeMap<String, &'a RawValue>),
    Array(Vec<&'a RawValue>),
    Scalar,
}

impl<'a> Shape<'a> {
    fn of(raw: &'a RawValue) -> Self {
        let text = raw.get();
        let parsed = match text.as_bytes().first() {
            Some(b'{') => serde_json::from_str(text).map(Self::Object),
            Some(b'[') => serde_json::from_str(text).map(Self::Array),
            _ => Ok(Self::Scalar),
        };
        parsed.unwrap_or(Self::Scalar)
    }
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

/// Serializes `value` and loads it back, which proves that a later process can.
///
/// The loaded copy is what the next step gets, so a live run and a recovered one see the same.
pub(crate) fn round_trip<T: Serialize + DeserializeOwned>(
    value: &T,
    size_hint: usize,
) -> Result<(bytes::Bytes, T), JsonError> {
    finite::check(value)?;
    let mut bytes = Vec::with_capacity(size_hint + 64);
    serde_json::to_writer(&mut bytes, value)?;
    let loaded = decode(&bytes)?;
    Ok((bytes.into(), loaded))
}
