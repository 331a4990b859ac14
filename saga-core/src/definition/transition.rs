//! What a step returns when it succeeds: its event, and where the saga goes next.

use std::{fmt, marker::PhantomData, time::Duration};

use bytes::Bytes;

use super::{
    context::Placement, error::NonFatalError, event::IntoEvent, executor::Executor,
    markers::LeadsTo, state::SagaState,
};
use crate::model::{event::StoredEvent, json::JsonError};

/// What a step's `process` returns.
pub type StepResult<E> = Result<Transition<E>, <E as Executor>::Error>;
/// What a `revert`, or a step of a chain, returns.
pub type RevertResult<E> = Result<Transition<E>, NonFatalError>;
/// What a `confirm` returns. An error means "ask again later".
pub type ConfirmResult<E> = Result<Transition<E>, NonFatalError>;

pub(crate) type EventOf<E> = <<E as Executor>::State as SagaState>::Event;

/// A way out of a step, made by its handle. It takes effect when the step returns it.
#[must_use = "return it from the step"]
pub struct Transition<E> {
    pub(crate) raw: Result<RawTransition, JsonError>,
    executor: PhantomData<fn() -> E>,
}

/// A [`Transition`] without the type of its executor.
pub(crate) struct RawTransition {
    pub event: Option<StoredEvent>,
    pub exit: Exit,
}

/// Where the saga goes next. Steps are named by their stored names.
#[cfg_attr(
    feature = "testing",
    derive(Clone, serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
pub(crate) enum Exit<Step = &'static str, State = Bytes> {
    Next(Step),
    Complete,
    Pause(Option<Duration>),
    PauseThen(Step, Option<Duration>),
    PauseThenComplete(Option<Duration>),
    Sleep(Step, Duration),
    Fork(Vec<State>),
    Applied,
    NotApplied,
}

impl<E: Executor> Transition<E> {
    pub(crate) fn new(event: impl IntoEvent<EventOf<E>>, exit: Exit) -> Self {
        Self::of(event.store().map(|event| RawTransition { event: Some(event), exit }))
    }

    pub(crate) fn of(raw: Result<RawTransition, JsonError>) -> Self {
        Self { raw, executor: PhantomData }
    }
}

impl<E> fmt::Debug for Transition<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transition").finish_non_exhaustive()
    }
}

impl Placement {
    /// The stored name of `N`, as `E` declared it. An edge to its own type is a loop.
    pub fn edge<E: Executor + LeadsTo<N>, N>(self) -> &'static str {
        let named = E::SPEC.next[E::INDEX].name;
        if named == E::SPEC.link.name { self.name } else { named }
    }

    pub fn proceed(self) -> Exit {
        self.successor.map_or(Exit::Complete, Exit::Next)
    }
}
