//! The handle of a forward step. Its methods make the transition that the step returns.

use std::{sync::Arc, time::Duration};

use super::{
    attempt::{Attempt, Handle, Uncalled},
    branch_states::{BranchStates, StoredBranch},
    context::{StepContext, Wake, handle},
    error::NonFatalError,
    event::IntoEvent,
    executor::{Executor, Named},
    markers::{Ends, Forks, ForksEach, JoinsAt, LeadsTo, NotBestEffort, Proceeds, Resumes},
    state::{self, SagaState},
    transition::{EventOf, Exit, Transition},
};
use crate::model::{Name, graph::END};

/// The handle of a step that goes forward. It has the methods of [`StepContext`] too.
pub struct Step<E: Executor> {
    context: Arc<StepContext>,
    wake: Wake<E::Resume>,
    paused_state: Option<E::State>,
    joined: Option<(Name, Vec<StoredBranch>)>,
}

handle!(Step, context);

impl<E: Executor> Handle for Step<E> {
    const WRITES: bool = true;

    fn open(attempt: Attempt) -> Result<Self, Uncalled> {
        let paused_state =
            attempt.paused_state.as_ref().map(|bytes| state::load::<E::State>(bytes));
        Ok(Self {
            wake: attempt.wake(E::RESUME)?,
            paused_state: paused_state.transpose().map_err(Uncalled::Unloadable)?,
            context: attempt.context,
            joined: attempt.joined,
        })
    }
}

/// The methods that forward steps and chained steps share.
macro_rules! shared_transitions {
    () => {
        /// Why the step is running.
        pub fn wake(&self) -> &Wake<E::Resume> {
            &self.wake
        }

        /// Finishes this step and goes on to `N`.
        pub fn next<N>(&self, event: impl IntoEvent<EventOf<E>>) -> Transition<E>
        where
            E: LeadsTo<N>,
        {
            Transition::new(event, Exit::Next(self.placement.edge::<E, N>()))
        }

        /// Finishes this step, and with it the saga or the chain.
        pub fn complete(&self, event: impl IntoEvent<EventOf<E>>) -> Transition<E>
        where
            E: Ends,
        {
            Transition::new(event, Exit::Complete)
        }

        /// Waits for a callback, or for `timeout` (`None` is forever), then runs this step again.
        pub fn pause(
            &self,
            event: impl IntoEvent<EventOf<E>>,
            timeout: impl Into<Option<Duration>>,
        ) -> Transition<E>
        where
            E: Resumes,
        {
            Transition::new(event, Exit::Pause(timeout.into()))
        }

        /// Finishes this step and waits. `N` gets the callback to this step's token, or the time-out.
        pub fn pause_then<N: Resumes>(
            &self,
            event: impl IntoEvent<EventOf<E>>,
            timeout: impl Into<Option<Duration>>,
        ) -> Transition<E>
        where
            E: LeadsTo<N> + NotBestEffort,
        {
            Transition::new(event, Exit::PauseThen(self.placement.edge::<E, N>(), timeout.into()))
        }
    };
}

pub(super) use shared_transitions;

impl<E: Executor> Step<E> {
    shared_transitions!();

    /// Finishes this step, and goes on to the successor that the saga has chosen, or to its end.
    pub fn proceed(&self, event: impl IntoEvent<EventOf<E>>) -> Transition<E>
    where
        E: Proceeds,
    {
        Transition::new(event, self.placement.proceed())
    }

    /// Like [`proceed`](Self::proceed), but the successor runs after `duration`, as with
    /// [`sleep`](Self::sleep). Where the saga has none, it stops for a person.
    pub fn proceed_after(
        &self,
        event: impl IntoEvent<EventOf<E>>,
        duration: Duration,
    ) -> Transition<E>
    where
        E: Proceeds + NotBestEffort,
    {
        Transition::new(event, Exit::Sleep(self.placement.successor.unwrap_or(END), duration))
    }

    /// After a time-out, the state as this step left it at its pause.
    ///
    /// With `on_timeout = rewind`, the state that `process` gets is the one from before the step.
    pub fn paused_state(&self) -> Option<&E::State> {
        self.paused_state.as_ref()
    }

    /// Finishes this step, and goes on to `N` after `duration`. The wait survives restarts.
    pub fn sleep<N>(&self, event: impl IntoEvent<EventOf<E>>, duration: Duration) -> Transition<E>
    where
        E: LeadsTo<N> + NotBestEffort,
    {
        Transition::new(event, Exit::Sleep(self.placement.edge::<E, N>(), duration))
    }

    /// Finishes this step and starts its branches: a tuple with a state for each saga in `fork(...)`.
    pub fn fork<States: BranchStates>(
        &self,
        states: States,
        event: impl IntoEvent<EventOf<E>>,
    ) -> Transition<E>
    where
        E: Forks<States>,
    {
        forked(&states, event)
    }

    /// Finishes this step and starts the saga in `fork_each(...)` once for each state.
    pub fn fork_each<State: SagaState>(
        &self,
        states: Vec<State>,
        event: impl IntoEvent<EventOf<E>>,
    ) -> Transition<E>
    where
        E: ForksEach<State>,
    {
        forked(&states, event)
    }

    /// In a join, what became of the branches that step `F` started, in input order.
    ///
    /// | `wait` | for `fork(A, B)` | for `fork_each(A)` |
    /// |---|---|---|
    /// | `all` | a tuple of their final states | a `Vec` of them |
    /// | `settled` | a tuple of `Result<State, Failure>` | a `Vec` of those |
    /// | `first` | a tuple of `Option<State>`, in which only the winner is `Some` | the winner's state |
    ///
    /// The error stops the saga for a person: it came here by another edge, or a state does not load.
    pub fn branches<F: JoinsAt<E::Declared> + Named>(&self) -> Result<F::States, NonFatalError> {
        let states = match &self.joined {
            Some((fork, states)) if fork == F::LINK.name => states,
            _ => {
                let reason = format!("the saga did not come from the fork `{}`", F::LINK.name);
                return Err(NonFatalError::manual(reason));
            }
        };
        F::States::load(states).map_err(|error| {
            NonFatalError::manual(format!("a branch's state does not load: {error}"))
        })
    }
}

pub(super) fn forked<E: Executor>(
    states: &impl BranchStates,
    event: impl IntoEvent<EventOf<E>>,
) -> Transition<E> {
    match states.store() {
        Ok(states) => Transition::new(event, Exit::Fork(states.into_iter().flatten().collect())),
        Err(error) => Transition::of(Err(error)),
    }
}
