//! One call of an executor with its types erased: the engine's input, and the outcome that it gets
//! back.

use std::{any::Any, sync::Arc};

use bytes::Bytes;
use futures_util::future::BoxFuture;

use super::{
    branch_states::StoredBranch,
    codec::Codec,
    context::{StepContext, Wake},
    error::Fault,
    state::{self, SagaState},
    transition::RawTransition,
};
use crate::model::{
    Name,
    failure::Failure,
    json::{Json, JsonError},
    loss::Reading,
};

/// A state as JSON and, if it has been parsed already, as a value.
pub(crate) struct Snapshot {
    pub bytes: Bytes,
    pub loaded: Option<Box<dyn Any + Send>>,
}

impl Snapshot {
    pub fn as_any(&self) -> Option<&dyn Any> {
        self.loaded.as_deref().map(|state| state as &dyn Any)
    }
}

pub(crate) struct Attempt {
    pub context: Arc<StepContext>,
    pub state: Snapshot,
    pub wake: Wake<Json>,
    /// Set after `pause_then_complete`: a valid callback ends the chain without calling the executor.
    pub callback_completes: bool,
    pub paused_state: Option<Bytes>,
    /// The executor that forked, and its branches' results.
    pub joined: Option<(Name, Vec<StoredBranch>)>,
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
            _ => state::load::<S>(&self.state.bytes).map(Box::new).map_err(Uncalled::Unloadable),
        }
    }

    pub(super) fn wake<P>(&self, codec: Option<Codec<P>>) -> Result<Wake<P>, Uncalled> {
        let payload = match &self.wake {
            Wake::First => return Ok(Wake::First),
            Wake::TimedOut => return Ok(Wake::TimedOut),
            Wake::Resumed(payload) => {
                read_payload(codec, payload, Reading::Partial).map_err(Uncalled::BadCallback)?
            }
        };
        if self.callback_completes { Err(Uncalled::Completed) } else { Ok(Wake::Resumed(payload)) }
    }
}

pub(super) fn read_payload<P>(
    codec: Option<Codec<P>>,
    payload: &Json,
    reading: Reading,
) -> Result<P, JsonError> {
    let codec = codec.ok_or_else(|| JsonError("the step takes no callback".to_owned()))?;
    codec.read(payload.as_str().as_bytes(), &[], reading)
}

/// The typed view of an attempt that one executor method takes.
pub(crate) trait Handle: Sized {
    /// Whether the method may change the state.
    const WRITES: bool;

    fn open(attempt: Attempt) -> Result<Self, Uncalled>;
}
