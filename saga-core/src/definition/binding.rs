//! Erases an executor's type, so that one engine can run every saga.

use std::{any::Any, sync::Arc, time::Duration};

use bytes::Bytes;

use super::{
    attempt::{Attempt, Handle, Outcome, Runner, Snapshot, Uncalled, read_payload},
    check::Check,
    context::Placement,
    error::{Fault, IntoFault},
    executor::Executor,
    kinds::*,
    revert::{Revert, SubStep},
    state,
    step::Step,
    transition::Transition,
};
use crate::model::{
    failure::Cause,
    field_spec::ExecutorId,
    json::{Json, JsonError},
    loss::Reading,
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

/// The type of a method's callbacks, erased.
#[derive(Clone, Copy)]
pub(crate) struct PayloadType {
    pub check: fn(&Json, Reading) -> Result<(), JsonError>,
    /// The part of a payload that the type reads, if it can write that and load it back.
    pub known_part: fn(&Json) -> Option<Json>,
}

macro_rules! payload_type {
    ($codec:expr) => {
        Self {
            check: |payload, reading| read_payload($codec, payload, reading).map(drop),
            known_part: |payload| {
                let known = read_payload($codec, payload, Reading::Partial).ok()?;
                Json::from_slice(&$codec?.store(&known, Vec::new()).ok()?.0).ok()
            },
        }
    };
}

impl PayloadType {
    pub fn of<E: Executor>() -> Self {
        payload_type!(E::RESUME)
    }

    pub fn of_revert<E: Executor>() -> Self {
        payload_type!(E::REVERT_RESUME)
    }
}

const DEFAULT_KEY_LIFETIME: Duration = Duration::from_hours(24);

/// A `lock` function, which is given a stored state and, if that has been loaded, its value.
pub(crate) type LockNames =
    Arc<dyn Fn(&[u8], Option<&dyn Any>) -> Result<Vec<String>, JsonError> + Send + Sync>;

/// An executor with its types erased. It has a runner for each method that its kind has.
#[derive(Clone)]
pub(crate) struct BoundStep {
    #[cfg_attr(not(feature = "testing"), expect(dead_code, reason = "only the test kit reads it"))]
    pub executor: ExecutorId,
    pub placement: Placement,
    pub service: Option<&'static str>,
    pub policy: Policy,
    /// Whether a time-out gives it the state from before the step.
    pub rewinds: bool,
    /// For how long the participant remembers a key.
    pub key_lifetime: Duration,
    pub lock: Option<LockNames>,
    pub process: Option<Runner>,
    pub confirm: Option<Runner>,
    /// A command's `revert`, or a chained step's `run`.
    pub revert: Option<Runner>,
    pub takes: PayloadType,
    pub revert_takes: PayloadType,
}

/// Joins an executor to the trait of its kind, which it must therefore implement.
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
        #[doc = concat!("Requires [`", stringify!($kind), "`].")]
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
    #[doc(hidden)]
    pub fn new(executor: E, policy: Policy) -> Self {
        let step = BoundStep {
            executor: E::SPEC.executor,
            placement: Placement { name: E::SPEC.link.name, successor: None },
            service: E::SPEC.service,
            policy,
            rewinds: E::SPEC.rewinds,
            key_lifetime: DEFAULT_KEY_LIFETIME,
            lock: None,
            process: None,
            confirm: None,
            revert: None,
            takes: PayloadType::of::<E>(),
            revert_takes: PayloadType::of_revert::<E>(),
        };
        Self { executor: Arc::new(executor), step }
    }

    #[doc(hidden)]
    pub fn key_lifetime(mut self, lifetime: Duration) -> Self {
        self.step.key_lifetime = lifetime;
        self
    }

    #[doc(hidden)]
    pub fn lock(mut self, names: fn(&E::State) -> Vec<String>) -> Self {
        self.step.lock = Some(Arc::new(move |stored, loaded| {
            Ok(match loaded.and_then(<dyn Any>::downcast_ref) {
                Some(state) => names(state),
                None => names(&state::load(stored)?),
            })
        }));
        self
    }

    kinds! {
        query: async Query { process = process(Step) }
        command: async Command { process = process(Step), revert = revert(Revert) }
        pivot: async Pivot { process = process(Step) }
        retriable: async Retriable { process = process(Step) }
        best_effort: async BestEffort { process = process(Step) }
        revert_before: async RevertBefore { revert = run(SubStep) }
        revert_after: async RevertAfter { revert = run(SubStep) }
        confirm: async Confirm { confirm = confirm(Check) }
        blocking_query: blocking BlockingQuery { process = process(Step) }
        blocking_command: blocking BlockingCommand { process = process(Step), revert = revert(Revert) }
        blocking_pivot: blocking BlockingPivot { process = process(Step) }
        blocking_retriable: blocking BlockingRetriable { process = process(Step) }
        blocking_best_effort: blocking BlockingBestEffort { process = process(Step) }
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
                (bytes, *state) = state::store::<E::State>(&state, bytes.len())?;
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
