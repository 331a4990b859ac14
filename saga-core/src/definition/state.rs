//! States and events, and how they become JSON.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};

use crate::model::{
    event::StoredEvent,
    json::{self, Json, JsonError},
};

/// The data that a saga carries from step to step. Derive it, with serde's two traits.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a saga state",
    label = "add #[derive(Serialize, Deserialize, SagaState)] to `{Self}`"
)]
pub trait SagaState: Sized + Send + Sync + 'static {
    /// What its steps report. `String`, unless `#[saga_state(event = ...)]` names an enum.
    type Event: SagaEvent;
    #[doc(hidden)]
    const CODEC: Codec<Self>;
    #[doc(hidden)]
    const SECRETS: &'static [&'static str];
}

/// What a step reports when it finishes. Derive it on an enum.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a saga event",
    label = "add #[derive(SagaEvent)] to `{Self}`"
)]
pub trait SagaEvent: Sized + Send + Sync + 'static {
    /// The event as it is stored.
    fn to_stored(&self) -> Result<StoredEvent, JsonError>;

    /// The event that was stored, or `None` if no variant fits it any more.
    fn from_stored(stored: &StoredEvent) -> Option<Self>;
}

impl SagaEvent for String {
    fn to_stored(&self) -> Result<StoredEvent, JsonError> {
        Ok(StoredEvent::new(self, None))
    }

    fn from_stored(stored: &StoredEvent) -> Option<Self> {
        Some(stored.name().to_owned())
    }
}

/// An event of type `E`: `E` itself or, where events are strings, a `&str`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an event of this saga's state",
    label = "pass an event of type `{E}`",
    note = "a state names its event type with #[saga_state(event = ...)]"
)]
pub trait IntoEvent<E> {
    #[doc(hidden)]
    fn store(self) -> Result<StoredEvent, JsonError>;
}

#[diagnostic::do_not_recommend]
impl<E: SagaEvent> IntoEvent<E> for E {
    fn store(self) -> Result<StoredEvent, JsonError> {
        self.to_stored()
    }
}

#[diagnostic::do_not_recommend]
impl IntoEvent<String> for &str {
    fn store(self) -> Result<StoredEvent, JsonError> {
        Ok(StoredEvent::new(self, None))
    }
}

/// Serde's two traits as one, so that a type with neither gets one error.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be stored in a saga's journal",
    label = "add #[derive(Serialize, Deserialize)] to `{Self}`"
)]
pub trait Storable: Sized {
    /// Its codec.
    const CODEC: Codec<Self>;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned> Storable for T {
    const CODEC: Codec<Self> = Codec { store: json::round_trip, load: json::decode };
}

type Store<T> = fn(&T, usize) -> Result<(Bytes, T), JsonError>;

/// How a type becomes JSON and loads from it.
pub struct Codec<T> {
    store: Store<T>,
    load: fn(&[u8]) -> Result<T, JsonError>,
}

impl<T> Codec<T> {
    /// The JSON, and the value as it loads back from it.
    pub(crate) fn store(&self, value: &T, size_hint: usize) -> Result<(Bytes, T), JsonError> {
        (self.store)(value, size_hint)
    }

    pub(crate) fn load(&self, bytes: &[u8]) -> Result<T, JsonError> {
        (self.load)(bytes)
    }
}

/// The fields of one event variant, for `#[derive(SagaEvent)]`.
pub struct EventFields(BTreeMap<String, Json>);

impl EventFields {
    /// No fields yet.
    pub const NONE: Self = Self(BTreeMap::new());

    /// The fields of a stored event, if its payload is an object.
    pub fn of(stored: &StoredEvent) -> Option<Self> {
        stored.payload().map_or(Ok(BTreeMap::new()), Json::parse).ok().map(Self)
    }

    /// Adds a field.
    pub fn with<T>(mut self, name: &str, value: &T, codec: &Codec<T>) -> Result<Self, JsonError> {
        self.0.insert(name.to_owned(), Json::from_slice(&codec.store(value, 0)?.0)?);
        Ok(self)
    }

    /// A field that was added later reads as `null`.
    pub fn get<T>(&self, name: &str, codec: &Codec<T>) -> Option<T> {
        codec.load(self.0.get(name).map_or("null", Json::as_str).as_bytes()).ok()
    }

    /// The event with these fields.
    pub fn named(self, name: &str) -> Result<StoredEvent, JsonError> {
        let payload = (!self.0.is_empty()).then(|| Json::new(&self.0)).transpose()?;
        Ok(StoredEvent::new(name, payload))
    }
}
