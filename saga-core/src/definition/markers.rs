//! Marker traits for what an executor declared, such as an edge or a callback.
//!
//! The macros implement them and the handles' methods require them, so using what was not declared
//! is a compile error. Their `on_unimplemented` messages are the errors that users read.

use bytes::Bytes;

use super::{executor::Executor, state::SagaState};
use crate::model::json::JsonError;

#[diagnostic::on_unimplemented(
    message = "`{Self}` has no edge to `{N}`",
    label = "add `{N}` to `next(...)` in the #[saga_executor] of `{Self}`"
)]
pub trait LeadsTo<N> {
    /// The edge's position in `next(...)`.
    const INDEX: usize;
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot end here, because its `next(...)` has no `End`",
    label = "go on with `step.next`, or add `End` to `next(...)` in the #[saga_executor] of `{Self}`"
)]
pub trait Ends {}

#[diagnostic::on_unimplemented(
    message = "`{Self}` takes no callback, so no pause can wake it",
    label = "add `resume = YourPayload` to the #[saga_executor] of `{Self}`"
)]
pub trait Resumes {
    type Payload;
}

#[diagnostic::on_unimplemented(
    message = "the `revert` of `{Self}` takes no callback, so it cannot pause",
    label = "add `revert_resume = YourPayload` to the #[saga_executor] of `{Self}`"
)]
pub trait RevertResumes {
    type Payload;
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` declares no `fork(...)`",
    label = "add `fork(FirstSaga, SecondSaga), join = NextStep` to the #[saga_executor] of `{Self}`"
)]
pub trait Forks<States> {}

#[diagnostic::on_unimplemented(
    message = "`{Self}` declares no `fork_each(...)`",
    label = "add `fork_each(ChildSaga), join = NextStep` to the #[saga_executor] of `{Self}`"
)]
pub trait ForksEach<State> {}

#[diagnostic::on_unimplemented(
    message = "`{Self}` has no branches that join at `{Join}`",
    label = "name the step that declares `join = {Join}`"
)]
pub trait JoinsAt<Join> {
    type States: BranchStates;
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a command, so after `confirm` the saga goes on and must be told where",
    label = "write `applied_then::<NextStep>(event)` or `applied_and_complete(event)`"
)]
pub trait IsCommand: Executor {}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a pivot, so after `confirm` the saga goes back, not on",
    label = "write `applied(event)`"
)]
pub trait IsPivot: Executor {}

/// Gives the element type of an array. The macros put an expression that must compile in the array's
/// length: if it does not, the type fails to resolve, and its uses cause no further errors.
pub trait Checked {
    type Type;
}

impl<T, const PROOF: usize> Checked for [T; PROOF] {
    type Type = T;
}

/// The states of a fork's branches: a tuple, or a `Vec` for `fork_each`.
pub trait BranchStates: Sized {
    fn store(&self) -> Result<Vec<Bytes>, JsonError>;
    fn load(states: &[Bytes]) -> Result<Self, JsonError>;
}

impl<S: SagaState> BranchStates for Vec<S> {
    fn store(&self) -> Result<Vec<Bytes>, JsonError> {
        self.iter().map(|state| Ok(S::CODEC.store(state, 0)?.0)).collect()
    }

    fn load(states: &[Bytes]) -> Result<Self, JsonError> {
        states.iter().map(|state| S::CODEC.load(state)).collect()
    }
}

macro_rules! tuples {
    ($(($($state:ident $index:tt),+))*) => {$(
        impl<$($state: SagaState),+> BranchStates for ($($state,)+) {
            fn store(&self) -> Result<Vec<Bytes>, JsonError> {
                Ok(vec![$($state::CODEC.store(&self.$index, 0)?.0),+])
            }

            fn load(states: &[Bytes]) -> Result<Self, JsonError> {
                let missing = || JsonError("the fork had fewer branches".to_owned());
                Ok(($($state::CODEC.load(states.get($index).ok_or_else(missing)?)?,)+))
            }
        }
    )*};
}

tuples! {
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}
