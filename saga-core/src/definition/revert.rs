//! The handles of compensations: [`Revert`] for a command's `revert`, and [`SubStep`] for a chained
//! step.

use std::{sync::Arc, time::Duration};

use super::{
    attempt::{Attempt, Handle, Uncalled, Undo},
    codec::Codec,
    context::{Hints, StepContext, Wake, handle},
    error::NonFatalError,
    event::IntoEvent,
    executor::Executor,
    markers::{Ends, LeadsTo, NotBestEffort, Resumes, RevertResumes},
    state,
    step::shared_transitions,
    transition::{EventOf, Exit, Transition},
};
use crate::model::{failure::Failure, json::JsonError, keys::StepKey};

/// The handle of a command's `revert`. It has the methods of [`StepContext`] too.
pub struct Revert<E: Executor> {
    context: Arc<StepContext>,
    wake: Wake<E::RevertResume>,
    undo: Undo,
}

/// The handle of a step in a before or after chain. It has the methods of [`StepContext`] too.
pub struct SubStep<E: Executor> {
    context: Arc<StepContext>,
    wake: Wake<E::Resume>,
    undo: Undo,
}

fn open<P>(
    attempt: Attempt,
    codec: Option<Codec<P>>,
) -> Result<(Arc<StepContext>, Wake<P>, Undo), Uncalled> {
    let wake = attempt.wake(codec)?;
    let not_undoing = || Uncalled::Unloadable(JsonError("the saga has not turned back".to_owned()));
    Ok((attempt.context, wake, attempt.undo.ok_or_else(not_undoing)?))
}

macro_rules! compensation {
    ($($handle:ident $codec:ident),*) => {$(
        handle!($handle, context);

        impl<E: Executor> Handle for $handle<E> {
            const WRITES: bool = false;

            fn open(attempt: Attempt) -> Result<Self, Uncalled> {
                open(attempt, E::$codec).map(|(context, wake, undo)| Self { context, wake, undo })
            }
        }

        impl<E: Executor> $handle<E> {
            /// The key that the command's `process` had.
            pub fn forward_key(&self) -> &StepKey {
                self.context.undone_key().unwrap_or_else(|| self.key())
            }

            /// Whether the state lacks the command's result, so that only [`forward_key`](Self::forward_key)
            /// can find what it did.
            ///
            /// With `in_doubt = revert`, the command may not have happened at all. Under any policy, its
            /// result may have been too large to store, or a person may have marked it as applied.
            pub fn in_doubt(&self) -> bool {
                self.undo.in_doubt
            }

            /// Why the saga turned back.
            pub fn failure(&self) -> &Failure {
                &self.undo.failure
            }

            /// The notes that compensations leave for each other.
            pub fn hints(&self) -> &Hints {
                &self.context.hints
            }

            /// The state as the command's own visit committed it.
            ///
            /// The error stops the saga for a person: that state does not load any more.
            pub fn committed_state(&self) -> Result<E::State, NonFatalError> {
                state::load::<E::State>(&self.undo.committed_state).map_err(NonFatalError::manual)
            }
        }
    )*};
}

compensation!(Revert REVERT_RESUME, SubStep RESUME);

impl<E: Executor> Revert<E> {
    /// Why the `revert` is running.
    pub fn wake(&self) -> &Wake<E::RevertResume> {
        &self.wake
    }

    /// The command is undone.
    pub fn done(&self, event: impl IntoEvent<EventOf<E>>) -> Transition<E> {
        Transition::new(event, Exit::Complete)
    }

    /// Waits for a callback, or for `timeout` (`None` is forever), then runs `revert` again.
    pub fn pause(
        &self,
        event: impl IntoEvent<EventOf<E>>,
        timeout: impl Into<Option<Duration>>,
    ) -> Transition<E>
    where
        E: RevertResumes,
    {
        Transition::new(event, Exit::Pause(timeout.into()))
    }
}

impl<E: Executor> SubStep<E> {
    shared_transitions!();

    /// Waits. A callback completes the chain; a time-out runs this step again.
    pub fn pause_then_complete(
        &self,
        event: impl IntoEvent<EventOf<E>>,
        timeout: impl Into<Option<Duration>>,
    ) -> Transition<E>
    where
        E: Resumes + Ends,
    {
        Transition::new(event, Exit::PauseThenComplete(timeout.into()))
    }
}
