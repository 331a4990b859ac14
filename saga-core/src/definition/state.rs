//! States, and reading them across revisions.

use std::{
    any::{Any, TypeId},
    collections::BTreeSet,
};

use bytes::Bytes;

use super::{
    codec::{Codec, catching},
    event::{self, SagaEvent},
};
use crate::model::{
    Name,
    event::StoredEvent,
    json::JsonError,
    label::{self, MAX_LABELS, MAX_VALUE},
    loss::Reading,
    revision,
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
    #[doc(hidden)]
    const REVISION: u32;
    #[doc(hidden)]
    const REMOVED: &'static [&'static str];
    #[doc(hidden)]
    const EARLIER: Option<Earlier<Self>>;
    #[doc(hidden)]
    const INDEXED: &'static [&'static str];

    /// Calls `add` with the name and each value of each indexed field.
    #[doc(hidden)]
    fn index(&self, add: &mut dyn FnMut(&'static str, &str));
}

/// The revision before that of the state `S`.
pub struct Earlier<S> {
    convert: fn(Stored<'_>) -> Result<S, JsonError>,
    secrets: fn() -> Vec<&'static str>,
}

impl<S> Earlier<S> {
    /// The revision whose type is `Old`. The macro writes `convert`, so that a missing `From` is an
    /// error in the user's code alone.
    pub const fn of<Old: SagaState>(convert: fn(Stored<'_>) -> Result<S, JsonError>) -> Self {
        Self { convert, secrets: secrets::<Old> }
    }
}

/// A stored state of an earlier revision.
pub struct Stored<'a>(&'a [u8], Reading);

impl Stored<'_> {
    /// Reads it as that revision's type.
    pub fn read<Old: SagaState>(self) -> Result<Old, JsonError> {
        read(self.0, self.1)
    }
}

/// The state as it is stored, and as it loads back from that.
pub(crate) fn store<S: SagaState>(state: &S, size_hint: usize) -> Result<(Bytes, S), JsonError> {
    let mut stored = Vec::with_capacity(size_hint + 64);
    revision::mark(S::REVISION, &mut stored);
    let (stored, loaded) = S::CODEC.store(state, stored)?;
    Ok((stored.into(), loaded))
}

/// Loads what `S` knows of a state. Before a step may run on it, the engine has [`read`] it whole.
pub(crate) fn load<S: SagaState>(stored: &[u8]) -> Result<S, JsonError> {
    read(stored, Reading::Partial)
}

/// Loads a state, and converts it if it has an earlier revision.
pub(crate) fn read<S: SagaState>(stored: &[u8], reading: Reading) -> Result<S, JsonError> {
    let (revision, json) = revision::split(stored);
    let problem = match S::EARLIER {
        _ if revision == S::REVISION => return S::CODEC.read(json, S::REMOVED, reading),
        _ if revision > S::REVISION => "is newer than this code's",
        Some(earlier) => return catching(|| (earlier.convert)(Stored(stored, reading))),
        None => "this code has no conversion from",
    };
    Err(JsonError(format!("it has revision {revision}, which {problem}")))
}

/// The secret fields of every revision, since a stored state may have any.
pub(super) fn secrets<S: SagaState>() -> Vec<&'static str> {
    let earlier = S::EARLIER.into_iter().flat_map(|earlier| (earlier.secrets)());
    S::SECRETS.iter().copied().chain(earlier.filter(|name| !S::SECRETS.contains(name))).collect()
}

/// The terms of the indexed values, sorted. `loaded` spares loading the state again.
fn index_terms<S: SagaState>(
    stored: &[u8],
    loaded: Option<&dyn Any>,
) -> Result<Vec<Name>, JsonError> {
    let parsed;
    let state: &S = match loaded.and_then(<dyn Any>::downcast_ref) {
        Some(state) => state,
        None => {
            parsed = load(stored)?;
            &parsed
        }
    };
    let (mut terms, mut too_long) = (BTreeSet::new(), None);
    state.index(&mut |field, value| match value.len() {
        0 => {}
        1..=MAX_VALUE => _ = terms.insert(label::field_term(field, value)),
        size => too_long = Some(format!("the indexed field `{field}` has a value of {size} bytes, and the limit is {MAX_VALUE}")),
    });
    let count = terms.len();
    let too_many = || {
        (count > MAX_LABELS)
            .then(|| format!("the state has {count} indexed values, and the limit is {MAX_LABELS}"))
    };
    too_long.or_else(too_many).map_or(Ok(Vec::from_iter(terms)), |problem| Err(JsonError(problem)))
}

type IndexTerms = fn(&[u8], Option<&dyn Any>) -> Result<Vec<Name>, JsonError>;

pub(crate) type AnyState = Box<dyn Any + Send>;

/// A state's type, erased.
#[derive(Clone, Copy)]
pub(crate) struct StateType {
    pub id: TypeId,
    pub read: fn(&[u8], Reading) -> Result<AnyState, JsonError>,
    pub check_event: fn(&StoredEvent, Reading) -> Result<(), JsonError>,
    index_terms: Option<IndexTerms>,
}

impl StateType {
    pub fn of<S: SagaState>() -> Self {
        Self {
            id: TypeId::of::<S>(),
            read: |stored, reading| Ok(Box::new(read::<S>(stored, reading)?)),
            check_event: |stored, reading| {
                catching(|| event::read::<S::Event>(stored, reading).map(drop))
            },
            index_terms: (!S::INDEXED.is_empty())
                .then_some(|stored, loaded| catching(|| index_terms::<S>(stored, loaded))),
        }
    }

    /// The terms of a state's indexed values, or `None` if the type has no indexed field.
    pub fn index(
        &self,
        stored: &[u8],
        loaded: Option<&dyn Any>,
    ) -> Result<Option<Vec<Name>>, JsonError> {
        self.index_terms.map(|terms| terms(stored, loaded)).transpose()
    }
}
