//! Marker traits for what an executor declared, such as an edge or a callback.
//!
//! The macros implement them and the handles' methods require them, so using what was not declared
//! is a compile error. Their `on_unimplemented` messages are the errors that users read.

use super::{branch_states::BranchStates, executor::Executor};

/// An executor that has `N` in its `next(...)`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no edge to `{N}`",
    label = "add `{N}` to `next(...)` in the #[saga_executor] of `{Self}`"
)]
pub trait LeadsTo<N> {
    /// The edge's position in `next(...)`.
    const INDEX: usize;
}

/// An executor that has `_` in its `next(...)`, and so leaves that successor to its saga.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not leave its successor to the saga",
    label = "write `next(_)` in the #[saga_executor] of `{Self}`"
)]
pub trait Proceeds {}

/// An executor that the saga cannot skip, and that may therefore make its successor wait.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is `best_effort`, so if it failed, its successor would run without this wait",
    label = "go on with `proceed` or `next`, and wait in a step of its own"
)]
pub trait NotBestEffort {}

/// An executor that may end its saga or its chain.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot end here, because its `next(...)` has no `End`",
    label = "go on with `step.next` or `step.proceed`, or add `End` to `next(...)` in the #[saga_executor] of `{Self}`"
)]
pub trait Ends {}

/// An executor that declares `resume`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` takes no callback, so no pause can wake it",
    label = "add `resume = YourPayload` to the #[saga_executor] of `{Self}`"
)]
pub trait Resumes {
    /// The type of those callbacks.
    type Payload;
}

/// A command that declares `revert_resume`.
#[diagnostic::on_unimplemented(
    message = "the `revert` of `{Self}` takes no callback, so it cannot pause",
    label = "add `revert_resume = YourPayload` to the #[saga_executor] of `{Self}`"
)]
pub trait RevertResumes {
    /// The type of those callbacks.
    type Payload;
}

/// An executor whose `fork(...)` has sagas with these states.
#[diagnostic::on_unimplemented(
    message = "`{Self}` declares no `fork(...)`",
    label = "add `fork(FirstSaga, SecondSaga)` to the #[saga_executor] of `{Self}`"
)]
pub trait Forks<States> {}

/// An executor whose `fork_each(...)` has a saga with this state.
#[diagnostic::on_unimplemented(
    message = "`{Self}` declares no `fork_each(...)`",
    label = "add `fork_each(ChildSaga)` to the #[saga_executor] of `{Self}`"
)]
pub trait ForksEach<State> {}

/// An executor that has either kind of fork.
#[diagnostic::on_unimplemented(
    message = "`{Self}` declares no branches",
    label = "add `fork(...)` or `fork_each(...)` to the #[saga_executor] of `{Self}`"
)]
pub trait HasBranches {
    /// What they start with: a tuple of states, or a `Vec` for `fork_each`.
    type States: BranchStates;
}

/// An executor that declares `join = Join`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no branches that join at `{Join}`",
    label = "name the step that forks them, and give that `join = {Join}`"
)]
pub trait JoinsAt<Join> {
    /// What the join gets.
    type States: BranchStates;
}

/// An executor that is a command.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a command, so after `confirm` the saga goes on and must be told where",
    label = "write `applied_and_proceed(event)`, `applied_then::<NextStep>(event)` or `applied_and_complete(event)`"
)]
pub trait IsCommand: Executor {}

/// An executor that is a pivot.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a pivot, so after `confirm` the saga goes back, not on",
    label = "write `applied(event)`"
)]
pub trait IsPivot: Executor {}

/// Gives the element type of an array. The macros put an expression that must compile in the array's
/// length: if it does not, the type fails to resolve, and its uses cause no further errors.
pub trait Checked {
    /// That type.
    type Type;
}

impl<T, const PROOF: usize> Checked for [T; PROOF] {
    type Type = T;
}

/// What a `lock` function may return.
#[diagnostic::on_unimplemented(
    message = "a `lock` function must return the names to lock, and not `{Self}`",
    label = "return a list of strings, such as `[format!(\"wallet:{{}}\", order.buyer)]`"
)]
pub trait IntoLockNames {
    /// The names to lock.
    fn into_names(self) -> Vec<String>;
}

#[diagnostic::do_not_recommend]
impl<Names: IntoIterator<Item: Into<String>>> IntoLockNames for Names {
    fn into_names(self) -> Vec<String> {
        self.into_iter().map(Into::into).collect()
    }
}
