//! Events, and how they become JSON.

use std::collections::BTreeMap;

use super::codec::Codec;
use crate::model::{
    event::StoredEvent,
    failure::Printable,
    json::{Json, JsonError},
    loss::{self, Reading},
};

/// What a step reports when it finishes. Derive it on an enum.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a saga event",
    label = "add #[derive(SagaEvent)] to `{Self}`"
)]
pub trait SagaEvent: Sized + Send + Sync + 'static {
    #[doc(hidden)]
    const REMOVED: &'static [&'static str] = &[];

    /// The event as it is stored.
    fn to_stored(&self) -> Result<StoredEvent, JsonError>;

    /// The event that was stored, or `None` if no variant fits it any more.
    fn from_stored(stored: &StoredEvent) -> Option<Self>;

    /// Like [`from_stored`](Self::from_stored), but it fails if any of the event would be lost.
    ///
    /// It is `None` only for a variant that `#[saga_event(removed(...))]` names.
    fn from_stored_whole(stored: &StoredEvent) -> Result<Option<Self>, JsonError> {
        read(stored, Reading::Whole)
    }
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
        self.0.insert(name.to_owned(), Json::from_slice(&codec.store(value, Vec::new())?.0)?);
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

/// `None` for a variant that was removed on purpose.
pub(crate) fn read<E: SagaEvent>(
    stored: &StoredEvent,
    reading: Reading,
) -> Result<Option<E>, JsonError> {
    let name = stored.name();
    if E::REMOVED.contains(&name) {
        return Ok(E::from_stored(stored));
    }
    let no_variant = || JsonError("no variant fits it".to_owned());
    let fields = |event: &StoredEvent| Vec::from(event.payload().map_or("{}", Json::as_str));
    let rewrite = |json: &[u8]| {
        let event = E::from_stored(&StoredEvent::new(name, Some(Json::from_slice(json)?)));
        Ok(fields(&event.ok_or_else(no_variant)?.to_stored()?))
    };
    let checked = || {
        let event = E::from_stored(stored).ok_or_else(no_variant)?;
        let within = |path: &&'static str| path.strip_prefix(name)?.strip_prefix('.');
        let removed: Vec<_> = E::REMOVED.iter().filter_map(within).collect();
        loss::check(&fields(stored), &fields(&event.to_stored()?), &rewrite, &removed, reading)?;
        Ok(Some(event))
    };
    checked().map_err(|why: JsonError| JsonError(format!("the event {}: {why}", Printable(name))))
}
