//! The traits that `#[saga_executor]` implements. Users implement those in `kinds`.

use super::{codec::Codec, error::IntoFault, state::SagaState};
use crate::model::field_spec::{FieldSpec, Link};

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
    const SPEC: FieldSpec;
    #[doc(hidden)]
    const RESUME: Option<Codec<Self::Resume>>;
    #[doc(hidden)]
    const REVERT_RESUME: Option<Codec<Self::RevertResume>>;
}

/// An executor or a saga that an edge can lead to.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an executor or a saga",
    label = "add #[saga_executor(...)] to `{Self}`"
)]
pub trait Named {
    // Separate from `SPEC`, or steps that form a loop would form a cycle of constants.
    #[doc(hidden)]
    const LINK: Link;
}

/// The state of an executor or a saga.
///
/// Both share this trait so that a saga in the place of a step, or the reverse, passes the type check
/// and reaches the graph check, whose error explains it better.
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
