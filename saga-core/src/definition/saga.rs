//! The traits that `#[saga]` implements, and [`Blueprint`], the untyped form in which the engine
//! takes a saga.

use std::{marker::PhantomData, time::Duration};

use super::{
    binding::{Binding, BoundStep, Policy},
    context::{KeyFormat, Placement},
    signal::SignalType,
    state::{self, SagaState, StateType},
};
use crate::model::{field_spec::FieldSpec, graph::Graph};

/// A struct with `#[saga]`, whose fields are its executors and child sagas.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a saga",
    label = "add #[saga(name = \"...\", version = 1)] to `{Self}`"
)]
pub trait Saga: Sized + 'static {
    /// The state that its steps share.
    type State: SagaState;
    /// Its stored name.
    const NAME: &'static str;
    /// Its version.
    const VERSION: u32;
    #[doc(hidden)]
    const FIELDS: &'static [FieldSpec];
    #[doc(hidden)]
    const START: usize;
    #[doc(hidden)]
    const CUSTOM_KEYS: bool;

    /// Its steps and edges.
    fn graph() -> Graph {
        let start = Self::FIELDS[Self::START].link.name;
        let owned = |fields: &[&str]| fields.iter().map(|&field| field.to_owned()).collect();
        Graph {
            custom_keys: Self::CUSTOM_KEYS,
            secrets: owned(&state::secrets::<Self::State>()),
            indexed: owned(Self::State::INDEXED),
            ..Graph::from_fields(Self::NAME, Self::VERSION, start, Self::FIELDS)
        }
    }

    #[doc(hidden)]
    fn options() -> SagaOptions;

    #[doc(hidden)]
    fn signals() -> Vec<SignalType> {
        Vec::new()
    }

    #[doc(hidden)]
    fn install(self, blueprint: &mut Blueprint);
}

/// A saga that has the step `E`, itself or in a branch. The compiler finds `Path`, the way there.
#[diagnostic::on_unimplemented(
    message = "`{E}` is not a step of the saga `{Self}`",
    label = "name an executor that is a field of `{Self}`, or of one of its branches"
)]
pub trait HasStep<E, Path> {}

/// A `Path` through the field with this index.
pub struct Field<const INDEX: usize, Rest>(PhantomData<Rest>);

/// A field of a saga whose state is `S`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a field of a saga whose state is `{S}`",
    label = "a field is a child #[saga], or a #[saga_executor] with `state = {S}`",
    note = "a saga has the state of its #[start] field",
    note = "an executor with type parameters must implement its kind's trait for the types given here"
)]
pub trait Part<S> {
    #[doc(hidden)]
    const SPEC: FieldSpec;

    #[doc(hidden)]
    fn install(self, blueprint: &mut Blueprint);
}

/// The optional arguments of `#[saga]`.
#[derive(Clone, Copy, Default)]
pub struct SagaOptions {
    /// For steps that set none.
    pub policy: Policy,
    /// How long after its start it turns back.
    pub deadline: Option<Duration>,
    /// Makes a saga id from the business key.
    pub id: Option<fn(&str) -> String>,
    /// Makes step keys.
    pub key: Option<KeyFormat>,
}

/// A saga with its type erased.
pub struct Blueprint {
    pub(crate) graph: Graph,
    pub(crate) state: StateType,
    pub(crate) options: SagaOptions,
    pub(crate) signals: Vec<SignalType>,
    /// Whether this engine runs it.
    pub(crate) runs: bool,
    pub(crate) steps: Vec<BoundStep>,
    pub(crate) children: Vec<Blueprint>,
}

impl Blueprint {
    /// The saga without its executors: enough to start it, not to run it.
    pub(crate) fn declared<S: Saga>() -> Self {
        Self {
            graph: S::graph(),
            state: StateType::of::<S::State>(),
            options: S::options(),
            signals: S::signals(),
            runs: false,
            steps: Vec::new(),
            children: Vec::new(),
        }
    }

    pub(crate) fn of<S: Saga>(saga: S) -> Self {
        let mut blueprint = Self { runs: true, ..Self::declared::<S>() };
        saga.install(&mut blueprint);
        let fields = (0..S::FIELDS.len()).filter(|&index| S::FIELDS[index].kind().is_some());
        for (step, index) in blueprint.steps.iter_mut().zip(fields) {
            let successor = FieldSpec::successor(S::FIELDS, index).map(|link| link.name);
            step.placement = Placement { name: S::FIELDS[index].link.name, successor };
        }
        blueprint
    }

    /// Leaves this engine able to start the saga and its children, but not to run them.
    pub(crate) fn disable_running(&mut self) {
        self.runs = false;
        self.children.iter_mut().for_each(Self::disable_running);
    }

    /// Adds an executor.
    pub fn add_step<E>(&mut self, binding: Binding<E>) {
        self.steps.push(binding.step);
    }

    /// Adds a saga that a step forks.
    pub fn add_child(&mut self, child: impl Saga) {
        self.children.push(Self::of(child));
    }
}
