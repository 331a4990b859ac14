//! How a user's type becomes JSON, and loads from it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::{Serialize, de::DeserializeOwned};

use crate::model::{
    json::{self, JsonError},
    loss::{self, Reading},
};

/// Serde's two traits as one, so that a type with neither gets one error.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be stored in a saga's journal",
    label = "add #[derive(Serialize, Deserialize)] to `{Self}`"
)]
pub trait Storable: Sized {
    #[doc(hidden)]
    const CODEC: Codec<Self>;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned> Storable for T {
    const CODEC: Codec<Self> = Codec { write: json::write, load: json::decode };
}

/// How a type becomes JSON and loads from it.
pub struct Codec<T> {
    write: fn(&T, &mut Vec<u8>) -> Result<(), JsonError>,
    load: fn(&[u8]) -> Result<T, JsonError>,
}

impl<T> Codec<T> {
    /// Adds the value's JSON to `bytes` and loads it back, which proves that a later process can.
    ///
    /// The loaded copy is what the next step gets, so a live run and a recovered one see the same.
    pub(crate) fn store(&self, value: &T, mut bytes: Vec<u8>) -> Result<(Vec<u8>, T), JsonError> {
        let start = bytes.len();
        (self.write)(value, &mut bytes)?;
        let loaded = self.load(&bytes[start..])?;
        Ok((bytes, loaded))
    }

    /// Skips what the type does not know.
    pub(crate) fn load(&self, json: &[u8]) -> Result<T, JsonError> {
        (self.load)(json)
    }

    /// Fails if the type would drop anything but the `removed` paths.
    pub(crate) fn read(
        &self,
        json: &[u8],
        removed: &[&str],
        reading: Reading,
    ) -> Result<T, JsonError> {
        if reading == Reading::Partial {
            return self.load(json);
        }
        let rewrite = |json: &[u8]| catching(|| self.to_json(&self.load(json)?, json.len()));
        let value =
            catching(|| self.load(json)).map_err(|why| loss::locate(json, why, &rewrite))?;
        let written = catching(|| self.to_json(&value, json.len()))?;
        loss::check(json, &written, &rewrite, removed, reading).map(|()| value)
    }

    fn to_json(&self, value: &T, size_hint: usize) -> Result<Vec<u8>, JsonError> {
        let mut json = Vec::with_capacity(size_hint);
        (self.write)(value, &mut json).map(|()| json)
    }
}

/// Runs the user's code on stored data. A panic's text may quote that data, so it is left out.
pub(super) fn catching<T>(work: impl FnOnce() -> Result<T, JsonError>) -> Result<T, JsonError> {
    let panicked = |_| Err(JsonError("the code that reads it panicked".to_owned()));
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(panicked)
}
