//! Signals, with which the application changes a running saga's state.

use std::{
    any::TypeId,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use super::{
    attempt::Snapshot,
    codec::Codec,
    executor::Executor,
    saga::Saga,
    state::{self, SagaState},
};
use crate::model::{
    Name,
    failure::{Printable, clip},
    field_spec::ExecutorId,
    graph::Graph,
    json::{Json, JsonError},
    loss::Reading,
};

/// A change that may be asked of a saga whose state is `S`, at any step.
///
/// Declare it with `#[saga(signals(...))]`, and send it with [`Run::signal`](crate::Run::signal).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a signal for a saga whose state is `{S}`",
    label = "add `impl Signal<{S}> for {Self}`"
)]
pub trait Signal<S: SagaState>: Send + 'static {
    /// Changes the state, or refuses to. It runs between attempts, or while the saga waits, and
    /// never once the saga has turned back.
    ///
    /// It must do nothing else, since it runs again if its result is not stored. A rejection discards
    /// what it has written.
    fn apply(self, state: &mut S, saga: &Progress) -> Result<(), Rejected>;
}

/// Why a signal was not applied. Its sender gets this, and the saga's history shows it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}", Printable(.0))]
pub struct Rejected(pub(crate) String);

impl Rejected {
    /// A rejection with this reason, cut to 4 KiB.
    pub fn because(reason: impl Into<String>) -> Self {
        Self(clip(reason.into()))
    }

    /// The reason.
    pub fn reason(&self) -> &str {
        &self.0
    }
}

/// How far a saga has come, as a [`Signal`] sees it. The default is a saga that has not begun.
#[derive(Debug, Clone, Default)]
pub struct Progress {
    /// By the names of their executors.
    pub(crate) begun: Vec<Name>,
    pub(crate) finished: Vec<Name>,
    /// The type of the saga's state.
    pub(crate) state: Option<TypeId>,
    /// Present once the saga has forked, to tell its own steps from those of its branches.
    pub(crate) forked: Option<Arc<Graph>>,
}

impl Progress {
    /// Whether `E` has been attempted, so that its request may have been sent.
    ///
    /// A step of a branch counts as begun once the saga has forked. Where `E` stands twice, either
    /// counts, here and in [`has_finished`](Self::has_finished).
    pub fn has_begun<E: Executor>(&self) -> bool {
        fn has(graph: &Graph, executor: &str) -> bool {
            graph.steps.iter().any(|step| step.executor_name() == executor)
        }
        fn is_below(graph: &Graph, executor: &str) -> bool {
            graph.branches.iter().any(|branch| has(branch, executor) || is_below(branch, executor))
        }
        let name = E::SPEC.link.name;
        let is_in_branch = |graph: &Arc<Graph>| is_below(graph, name) || !has(graph, name);
        self.lists::<E>(&self.begun) || self.forked.as_ref().is_some_and(is_in_branch)
    }

    /// Whether the saga's own step `E` has succeeded.
    pub fn has_finished<E: Executor>(&self) -> bool {
        self.lists::<E>(&self.finished)
    }

    fn lists<E: Executor>(&self, executors: &[Name]) -> bool {
        let ExecutorId { name, state } = E::SPEC.executor;
        (state.is_none() || state == self.state) && executors.iter().any(|listed| *listed == *name)
    }
}

/// A saga that declares the signal `T`.
#[diagnostic::on_unimplemented(
    message = "the saga `{Self}` does not declare this signal",
    label = "add its type to `signals(..)` in the #[saga] of `{Self}`"
)]
pub trait Accepts<T>: Saga {
    #[doc(hidden)]
    const SIGNAL: &'static str;
    #[doc(hidden)]
    const CODEC: Codec<T>;
    #[doc(hidden)]
    const APPLY: fn(T, &mut Self::State, &Progress) -> Result<(), Rejected>;
}

/// A signal with its type erased.
#[derive(Clone, Copy)]
pub struct SignalType {
    pub(crate) name: &'static str,
    pub(crate) check: fn(&Json) -> Result<(), JsonError>,
    /// Takes a stored state, and returns the new one.
    pub(crate) apply: fn(&Json, &[u8], &Progress) -> Result<Snapshot, Rejected>,
}

impl SignalType {
    /// The signal `T` of the saga `S`.
    pub fn of<S: Accepts<T>, T>() -> Self {
        Self {
            name: S::SIGNAL,
            check: |signal| {
                S::CODEC.read(signal.as_str().as_bytes(), &[], Reading::Whole).map(drop)
            },
            apply: |signal, stored, progress| {
                let applied = AssertUnwindSafe(|| apply::<S, T>(signal, stored, progress));
                catch_unwind(applied)
                    .unwrap_or_else(|_| Err(Rejected::because("its `apply` panicked")))
            },
        }
    }
}

fn apply<S: Accepts<T>, T>(
    signal: &Json,
    stored: &[u8],
    progress: &Progress,
) -> Result<Snapshot, Rejected> {
    let failed = |what: &'static str| move |why| Rejected::because(format!("{what}: {why}"));
    let signal = S::CODEC.load(signal.as_str().as_bytes()).map_err(failed("it does not load"))?;
    let mut state = state::load(stored).map_err(failed("the state does not load"))?;
    S::APPLY(signal, &mut state, progress)?;
    let (bytes, state) =
        state::store(&state, stored.len()).map_err(failed("the state would not load back"))?;
    Ok(Snapshot { bytes, loaded: Some(Box::new(state)) })
}
