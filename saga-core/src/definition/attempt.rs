//! One call of an executor with its types erased: the engine's input, and the outcome that it gets
//! back.

use std::{any::Any, sync::Arc};

use bytes::Bytes;
use futures_util::future::BoxFuture;

use super::{
    context::{StepContext, Wake},
    error::Fault,
    state::{Codec, SagaState},
    transition::RawTransition,
};
use crate::model::{
    Name,
    failure::Failure,
    json::{Json, JsonError},
};

/// A state as JSON and, if it has been parsed already, as a value.
pub(crate) struct Snapshot {
    pub bytes: Bytes,
    pub loaded: Option<Box<dyn Any + Send>>,
}

pub(crate) struct Attempt {
    pub context: Arc<StepContext>,
    pub state: Snapshot,
    pub wake: Wake<Json>,
    /// Set after `pause_then_complete`: a valid callback ends the chain without calling the executor.
    pub callback_completes: bool,
    pub paused_state: Option<Bytes>,
    /// The step that forked, and its branches' final states.
    pub joined: Option<(Name, Vec<Bytes>)>,
    pub undo: Option<Undo>,
}

/// What a compensation is told about the command that it undoes.
pub(crate) struct Undo {
    pub failure: Failure,
    pub in_doubt: bool,
    pub committed_state: Bytes,
}

pub(crate) enum Outcome {
    Done(RawTransition, Snapshot),
    Failed(Box<Fault>),
    Uncalled(Uncalled),
}

/// Why an attempt ended without calling its executor.
pub(crate) enum Uncalled {
    /// Its state does not load.
    Unloadable(JsonError),
    /// The callback does not have its type.
    BadCallback(JsonError),
    /// The callback completes the chain.
    Completed,
}

/// One method of an executor, with its types erased.
#[derive(Clone)]
pub(crate) enum Runner {
    Async(Arc<dyn Fn(Attempt) -> BoxFuture<'static, Outcome> + Send + Sync>),
    Blocking(Arc<dyn Fn(Attempt) -> Outcome + Send + Sync>),
}

impl Attempt {
    pub(super) fn take_state<S: SagaState>(&mut self) -> Result<Box<S>, Uncalled> {
        match self.state.loaded.take().map(<Box<dyn Any + Send>>::downcast) {
            Some(Ok(state)) => Ok(state),
            _ => S::CODEC.load(&self.state.bytes).map(Box::new).map_err(Uncalled::Unloadable),
        }
    }

    pub(super) fn wake<P>(&self, codec: Option<Codec<P>>) -> Result<Wake<P>, Uncalled> {
        let payload = match &self.wake {
            Wake::First => return Ok(Wake::First),
            Wake::TimedOut => return Ok(Wake::TimedOut),
            Wake::Resumed(payload) => {
                read_payload(codec, payload).map_err(Uncalled::BadCallback)?
            }
        };
        if self.callback_completes { Err(Uncalled::Completed) } else { Ok(Wake::Resumed(payload)) }
    }
}

pub(super) fn read_payload<P>(codec: Option<Codec<P>>, payload: &Json) -> Result<P, JsonError> {
    let codec = codec.ok_or_else(|| JsonError("the step takes no callback".to_owned()))?;
    codec.load(payload.as_str().as_bytes())
}

/// The typed view of an attempt that one executor method takes.
pub(crate) trait Handle: Sized {
    /// Whether the method may change the state.
    const WRITES: bool;

    fn open(attempt: Attempt) -> Result<Self, Uncalled>;
}
