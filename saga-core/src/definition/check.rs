//! The handle of a `confirm`, with which it answers whether a step in doubt took effect.

use std::{marker::PhantomData, sync::Arc};

use super::{
    attempt::{Attempt, Handle, Uncalled},
    context::{StepContext, handle},
    event::IntoEvent,
    executor::Executor,
    markers::{Ends, HasBranches, IsCommand, IsPivot, LeadsTo, Proceeds},
    step::forked,
    transition::{EventOf, Exit, RawTransition, Transition},
};

/// The handle of a `confirm`. Its `key()` is the one that `process` had.
pub struct Check<E: Executor> {
    context: Arc<StepContext>,
    executor: PhantomData<fn() -> E>,
}

handle!(Check, context);

impl<E: Executor> Handle for Check<E> {
    const WRITES: bool = true;

    fn open(attempt: Attempt) -> Result<Self, Uncalled> {
        Ok(Self { context: attempt.context, executor: PhantomData })
    }
}

impl<E: Executor> Check<E> {
    /// The step did not happen. The saga goes back without it.
    pub fn not_applied(&self) -> Transition<E> {
        Transition::of(Ok(RawTransition { event: None, exit: Exit::NotApplied }))
    }

    /// The command happened. It is undone, and sees what `confirm` wrote to the state.
    pub fn applied(&self, event: impl IntoEvent<EventOf<E>>) -> Transition<E>
    where
        E: IsCommand,
    {
        Transition::new(event, Exit::Applied)
    }

    /// The pivot happened. The saga goes on to `N`.
    pub fn applied_then<N>(&self, event: impl IntoEvent<EventOf<E>>) -> Transition<E>
    where
        E: IsPivot + LeadsTo<N>,
    {
        Transition::new(event, Exit::Next(self.placement.edge::<E, N>()))
    }

    /// The pivot happened. The saga goes on to the successor that it has chosen, or to its end.
    pub fn applied_and_proceed(&self, event: impl IntoEvent<EventOf<E>>) -> Transition<E>
    where
        E: IsPivot + Proceeds,
    {
        Transition::new(event, self.placement.proceed())
    }

    /// The pivot happened. The saga ends.
    pub fn applied_and_complete(&self, event: impl IntoEvent<EventOf<E>>) -> Transition<E>
    where
        E: IsPivot + Ends,
    {
        Transition::new(event, Exit::Complete)
    }

    /// The pivot happened. The saga starts its branches, with a tuple or a `Vec` of their states.
    pub fn applied_and_fork(
        &self,
        states: E::States,
        event: impl IntoEvent<EventOf<E>>,
    ) -> Transition<E>
    where
        E: IsPivot + HasBranches,
    {
        forked(&states, event)
    }
}
