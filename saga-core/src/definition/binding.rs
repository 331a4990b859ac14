//! Erases an executor's type, so that one engine can run every saga.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;

use super::{
    attempt::{Attempt, Handle, Outcome, Runner, Snapshot, Uncalled, read_payload},
    check::Check,
    error::{Fault, IntoFault},
    executor::Executor,
    kinds::*,
    revert::{Revert, SubStep},
    state::SagaState,
    step::Step,
    transition::Transition,
};
use crate::model::{
    failure::Cause,
    json::{Json, JsonError},
    retry::RetryPolicy,
};

/// Retry and time-out settings. An executor's override its saga's, which override the engine's.
#[derive(Debug, Clone, Copy, Default)]
pub struct Policy {
    pub retry: Option<RetryPolicy>,
    pub timeout: Option<Duration>,
}

impl Policy {
    pub(crate) fn or(self, outer: Self) -> Self {
        Self { retry: self.retry.or(outer.retry), timeout: self.timeout.or(outer.timeout) }
    }
}

/// Checks that a callback's payload has the type that the step declared.
pub(crate) type PayloadCheck = fn(&Json) -> Result<(), JsonError>;

/// An executor with its types erased. It has a runner for each method that its kind has.
#[derive(Clone)]
pub(crate) struct BoundStep {
    pub name: &'static str,
    pub service: Option<&'static str>,
    pub policy: Policy,
    pub process: Option<Runner>,
    pub confirm: Option<Runner>,
    /// A command's `revert`, or a chained step's `run`.
    pub revert: Option<Runner>,
    pub takes: PayloadCheck,
    pub revert_takes: PayloadCheck,
}

/// Builds a `BoundStep`. The macro calls the method that is named after the executor's kind.
pub struct Binding<E> {
    executor: Arc<E>,
    pub(super) step: BoundStep,
}

macro_rules! runner {
    (async $executor:ident, $kind:ident :: $method:ident, $handle:ident) => {
        Runner::Async(Arc::new(move |attempt| {
            let executor = $executor.clone();
            Box::pin(async move {
                let (mut state, before, step) = match open::<E, $handle<E>>(attempt) {
                    Ok(opened) => opened,
                    Err(why) => return Outcome::Uncalled(why),
                };
                let result = $kind::$method(&*executor, state.as_mut(), step).await;
                close::<E, $handle<E>>(result, state, before)
            })
        }))
    };
    (blocking $executor:ident, $kind:ident :: $method:ident, $handle:ident) => {
        Runner::Blocking(Arc::new(move |attempt| match open::<E, $handle<E>>(attempt) {
            Ok((mut state, before, step)) => {
                let result = $kind::$method(&*$executor, state.as_mut(), step);
                close::<E, $handle<E>>(result, state, before)
            }
            Err(why) => Outcome::Uncalled(why),
        }))
    };
}

macro_rules! kinds {
    ($($bind:ident: $mode:tt $kind:ident { $($slot:ident = $method:ident($handle:ident)),+ })*) => {$(
        pub fn $bind(mut self) -> Self
        where
            E: $kind,
        {
            $(
                let executor = self.executor.clone();
                self.step.$slot = Some(runner!($mode executor, $kind::$method, $handle));
            )+
            self
        }
    )*};
}

impl<E: Executor + Send + Sync> Binding<E> {
    pub fn new(executor: E, policy: Policy) -> Self {
        let step = BoundStep {
            name: E::SPEC.link.name,
            service: E::SPEC.service,
            policy,
            process: None,
            confirm: None,
            revert: None,
            takes: |payload| read_payload(E::RESUME, payload).map(drop),
            revert_takes: |payload| read_payload(E::REVERT_RESUME, payload).map(drop),
        };
        Self { executor: Arc::new(executor), step }
    }

    kinds! {
        query: async Query { process = process(Step) }
        command: async Command { process = process(Step), revert = revert(Revert) }
        pivot: async Pivot { process = process(Step) }
        retriable: async Retriable { process = process(Step) }
        revert_before: async RevertBefore { revert = run(SubStep) }
        revert_after: async RevertAfter { revert = run(SubStep) }
        confirm: async Confirm { confirm = confirm(Check) }
        blocking_query: blocking BlockingQuery { process = process(Step) }
        blocking_command: blocking BlockingCommand { process = process(Step), revert = revert(Revert) }
        blocking_pivot: blocking BlockingPivot { process = process(Step) }
        blocking_retriable: blocking BlockingRetriable { process = process(Step) }
        blocking_revert_before: blocking BlockingRevertBefore { revert = run(SubStep) }
        blocking_revert_after: blocking BlockingRevertAfter { revert = run(SubStep) }
        blocking_confirm: blocking BlockingConfirm { confirm = confirm(Check) }
    }
}

/// Prepares a call: returns the typed state, its JSON from before the call, and the handle.
pub(crate) fn open<E: Executor, H: Handle>(
    mut attempt: Attempt,
) -> Result<(Box<E::State>, Bytes, H), Uncalled> {
    Ok((attempt.take_state()?, attempt.state.bytes.clone(), H::open(attempt)?))
}

/// Turns what the method returned into an outcome. If it may write, the state is serialized and
/// loaded back, so that the next step sees what it would see after a restart.
pub(crate) fn close<E: Executor, H: Handle>(
    result: Result<Transition<E>, impl IntoFault>,
    mut state: Box<E::State>,
    mut bytes: Bytes,
) -> Outcome {
    let stored = match result {
        Ok(transition) => transition.raw.and_then(|raw| {
            if H::WRITES {
                (bytes, *state) = E::State::CODEC.store(&state, bytes.len())?;
            }
            Ok(raw)
        }),
        Err(error) => return Outcome::Failed(error.into_fault()),
    };
    match stored {
        Ok(raw) => Outcome::Done(raw, Snapshot { bytes, loaded: Some(state) }),
        Err(error) => {
            let message =
                format!("the step succeeded, but its result would not load back: {error}");
            Outcome::Failed(Fault::new(Cause::Unstorable, message))
        }
    }
}
