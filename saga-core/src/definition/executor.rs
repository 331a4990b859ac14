use super::{
    error::IntoFault,
    state::{Codec, SagaState},
};
use crate::model::node::{Link, Node};

/// A struct with `#[saga_executor]`. The attribute implements this; you implement its kind's trait.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an executor",
    label = "add #[saga_executor(...)] to `{Self}`"
)]
pub trait Executor: Sized + 'static {
    /// The state of the sagas that it can be a step of.
    type State: SagaState;
    /// The payload of its callbacks, from `resume = ...`.
    type Resume: Send + Sync + 'static;
    /// The payload of its `revert`'s callbacks, from `revert_resume = ...`.
    type RevertResume: Send + Sync + 'static;
    /// The error of its `process`: [`NonFatalError`](crate::NonFatalError) for a retriable, else
    /// [`StepError`](crate::StepError).
    type Error: IntoFault;
    /// Itself with its default type parameters, as edges name it.
    #[doc(hidden)]
    type Declared;
    #[doc(hidden)]
    const NODE: Node;
    #[doc(hidden)]
    const RESUME: Option<Codec<Self::Resume>>;
    #[doc(hidden)]
    const REVERT_RESUME: Option<Codec<Self::RevertResume>>;
}

/// The name that edges hold. It is apart from `NODE`, so that a loop is no cycle of constants.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an executor or a saga",
    label = "add #[saga_executor(...)] to `{Self}`"
)]
pub trait Named {
    /// An edge to it.
    const LINK: Link;
}

/// The state of an executor or a saga. One trait for both, so that naming the wrong one of the two
/// is left to the graph check, which can explain it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an executor or a saga",
    label = "add #[saga_executor(...)] to `{Self}`"
)]
pub trait HasState {
    /// That state.
    type State: SagaState;
}

/// The callback payload of an executor that declares none.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NoResume {}
