//! The traits that users implement: an async one and a blocking one for each kind of executor.

use super::{
    check::Check,
    executor::Executor,
    revert::{Revert, SubStep},
    step::Step,
    transition::{ConfirmResult, RevertResult, StepResult},
};

macro_rules! kinds {
    ($(
        $(#[$doc:meta])*
        $name:ident ($message:tt, $label:tt)
        $blocking:ident ($blocking_message:tt, $blocking_label:tt)
        {$(
            $(#[$method_doc:meta])*
            fn $method:ident($state:ty, $handle:ty) -> $result:ty;
        )*}
    )*) => {$(
        $(#[$doc])*
        #[diagnostic::on_unimplemented(message = $message, label = $label)]
        pub trait $name: Executor {$(
            $(#[$method_doc])*
            fn $method(&self, state: $state, step: $handle) -> impl Future<Output = $result> + Send;
        )*}

        #[doc = concat!("[`", stringify!($name), "`] for an executor with the `blocking` flag. It runs on tokio's blocking pool.")]
        #[diagnostic::on_unimplemented(message = $blocking_message, label = $blocking_label)]
        pub trait $blocking: Executor {$(
            $(#[$method_doc])*
            fn $method(&self, state: $state, step: $handle) -> $result;
        )*}
    )*};
}

kinds! {
    /// A step that changes nothing outside the state, so it is never undone.
    Query("`{Self}` is declared a `query`, but does not implement `Query`", "write `impl Query for {Self}` with `async fn process`")
    BlockingQuery("`{Self}` is declared a blocking `query`, but does not implement `BlockingQuery`", "write `impl BlockingQuery for {Self}` with `fn process`")
    {
        /// Does the step. It runs at least once.
        fn process(&mut Self::State, Step<Self>) -> StepResult<Self>;
    }

    /// A step with an effect, which `revert` undoes when the saga turns back.
    Command("`{Self}` is declared a `command`, but does not implement `Command`", "write `impl Command for {Self}` with `async fn process` and `async fn revert`")
    BlockingCommand("`{Self}` is declared a blocking `command`, but does not implement `BlockingCommand`", "write `impl BlockingCommand for {Self}` with `fn process` and `fn revert`")
    {
        /// Does the step. It runs at least once, with the same key each time.
        fn process(&mut Self::State, Step<Self>) -> StepResult<Self>;
        /// Undoes the step. It runs at least once, and sees the last committed state.
        fn revert(&Self::State, Revert<Self>) -> RevertResult<Self>;
    }

    /// The point of no return. It may fail, but once it has succeeded nothing is undone.
    Pivot("`{Self}` is declared a `pivot`, but does not implement `Pivot`", "write `impl Pivot for {Self}` with `async fn process`")
    BlockingPivot("`{Self}` is declared a blocking `pivot`, but does not implement `BlockingPivot`", "write `impl BlockingPivot for {Self}` with `fn process`")
    {
        /// Does the step. It runs at least once, with the same key each time.
        fn process(&mut Self::State, Step<Self>) -> StepResult<Self>;
    }

    /// A step that must succeed in the end: it retries, or asks for a person.
    Retriable("`{Self}` is declared a `retriable`, but does not implement `Retriable`", "write `impl Retriable for {Self}` with `async fn process`")
    BlockingRetriable("`{Self}` is declared a blocking `retriable`, but does not implement `BlockingRetriable`", "write `impl BlockingRetriable for {Self}` with `fn process`")
    {
        /// Does the step. It runs at least once, with the same key each time.
        fn process(&mut Self::State, Step<Self>) -> StepResult<Self>;
    }

    /// A step that the saga can do without. If it fails for good, that is recorded and the saga goes
    /// on. It is never undone, and may stand on either side of the pivot.
    BestEffort("`{Self}` is declared `best_effort`, but does not implement `BestEffort`", "write `impl BestEffort for {Self}` with `async fn process`")
    BlockingBestEffort("`{Self}` is declared a blocking `best_effort`, but does not implement `BlockingBestEffort`", "write `impl BlockingBestEffort for {Self}` with `fn process`")
    {
        /// Does the step. It may run several times, with the same key each time.
        fn process(&mut Self::State, Step<Self>) -> StepResult<Self>;
    }

    /// A step of the chain that runs before its command's `revert`.
    RevertBefore("`{Self}` is declared `revert_before`, but does not implement `RevertBefore`", "write `impl RevertBefore for {Self}` with `async fn run`")
    BlockingRevertBefore("`{Self}` is declared a blocking `revert_before`, but does not implement `BlockingRevertBefore`", "write `impl BlockingRevertBefore for {Self}` with `fn run`")
    {
        /// Does the step. It runs at least once, with a key of its own.
        fn run(&Self::State, SubStep<Self>) -> RevertResult<Self>;
    }

    /// A step of the chain that runs after its command's `revert`.
    RevertAfter("`{Self}` is declared `revert_after`, but does not implement `RevertAfter`", "write `impl RevertAfter for {Self}` with `async fn run`")
    BlockingRevertAfter("`{Self}` is declared a blocking `revert_after`, but does not implement `BlockingRevertAfter`", "write `impl BlockingRevertAfter for {Self}` with `fn run`")
    {
        /// Does the step. It runs at least once, with a key of its own.
        fn run(&Self::State, SubStep<Self>) -> RevertResult<Self>;
    }

    /// Settles the doubt of a command or a pivot that declares `in_doubt = confirm`.
    Confirm("`{Self}` declares `in_doubt = confirm`, but does not implement `Confirm`", "write `impl Confirm for {Self}` with `async fn confirm`, or choose another `in_doubt`")
    BlockingConfirm("`{Self}` is blocking and declares `in_doubt = confirm`, but does not implement `BlockingConfirm`", "write `impl BlockingConfirm for {Self}` with `fn confirm`, or choose another `in_doubt`")
    {
        /// Asks the participant, by `step.key()`, whether the step happened.
        ///
        /// After answering "not applied", the participant must refuse that key.
        fn confirm(&mut Self::State, Check<Self>) -> ConfirmResult<Self>;
    }
}
