//! A paused step as its participant sees it, and the callbacks with which a test answers it.

use std::{fmt, ops::Deref, rc::Rc, sync::Arc};

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use serde::Serialize;

use crate::{
    definition::{
        context::StepContext,
        executor::Executor,
        state::{self, SagaState},
    },
    machine::instance::Task,
    model::{
        field_spec::ExecutorId,
        json::{Json, JsonError},
        message::Message,
    },
};

/// One method of one executor, at whichever steps it stands.
pub(super) type Method = (ExecutorId, Task);

/// The method of `E` that takes a [`Step`](crate::Step) or a [`SubStep`](crate::SubStep).
pub(super) fn main_method<E: Executor>() -> Method {
    let chained = E::SPEC.kind().is_some_and(|kind| kind.is_chained());
    (E::SPEC.executor, if chained { Task::Revert } else { Task::Process })
}

pub(super) fn revert_method<E: Executor>() -> Method {
    (E::SPEC.executor, Task::Revert)
}

#[derive(Clone)]
pub(super) struct RawPause {
    /// The method that gets the callback.
    pub receiver: Method,
    /// The stored name of that method's step.
    pub receiving_step: &'static str,
    pub saga: String,
    /// If the step has stored one, the callback comes by that.
    pub correlation_id: Option<String>,
    pub context: Arc<StepContext>,
    pub state: Bytes,
    pub messages: Vec<Message>,
}

/// A step that has paused. It has the methods of that step's [`StepContext`], such as `key()`.
pub struct Pause<S> {
    raw: RawPause,
    state: S,
}

impl<S> Pause<S> {
    /// The state as the step left it.
    pub fn state(&self) -> &S {
        &self.state
    }

    /// What the step sent with [`StepContext::send`].
    pub fn messages(&self) -> &[Message] {
        &self.raw.messages
    }
}

impl<S> Deref for Pause<S> {
    type Target = StepContext;

    fn deref(&self) -> &StepContext {
        &self.raw.context
    }
}

impl<S> fmt::Debug for Pause<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.raw.context.fmt(f)
    }
}

/// Acts as the participant that a pause waits for, and returns its callback's payload.
pub(super) type Answer = Rc<dyn Fn(RawPause) -> LocalBoxFuture<'static, Result<Json, JsonError>>>;

pub(super) fn answer<S: SagaState, Payload: Serialize>(
    participant: impl AsyncFn(&Pause<S>) -> Payload + 'static,
) -> Answer {
    let participant = Rc::new(participant);
    Rc::new(move |raw| {
        let participant = participant.clone();
        Box::pin(async move {
            let state = state::load::<S>(&raw.state)?;
            Json::new(&participant(&Pause { raw, state }).await)
        })
    })
}
