//! The macros' output means the same whatever names the user has in scope.

use std::time::Duration;

use saga_compile_tests::{Finish, Order};
use saga_core::prelude::*;

use crate::run;

#[rustfmt::skip]
#[allow(dead_code, non_camel_case_types, unused_macros)]
mod shadowed {
    macro_rules! panic { () => {}; }
    macro_rules! unreachable { () => {}; }

    struct Option; struct Some; struct None; struct Ok; struct Err; struct String; struct Vec;
    struct Box; struct Send; struct Sync; struct Default; struct Duration; struct Link;
    struct FieldSpec; struct Saga; struct Executor; struct Command; struct Policy; struct Role;
    struct str; struct u32; struct usize; struct bool;
    mod core {} mod std {} mod saga_core {}

    #[derive(::saga_core::SagaState)]
    #[saga_state(event = Error)]
    pub(super) struct State(pub(super) u8);

    #[derive(::saga_core::SagaEvent)]
    pub(super) enum Error {
        Event { stored: u8, fields: u8 },
        Ok,
    }

    #[::saga_core::saga(name = "shadowed", version = 1, deadline = "1h")]
    #[expect(clippy::struct_field_names, reason = "the field shadows a name that the macro uses")]
    pub(super) struct Blueprint {
        #[start]
        pub(super) blueprint: Step,
        pub(super) r#type: Result,
        pub(super) node: Revert,
    }

    #[::saga_core::saga_executor(command, state = State, next(Result), in_doubt = revert, timeout = "5s")]
    #[::saga_core::revert_before(start_from = Revert)]
    pub(super) struct Step;

    #[::saga_core::saga_executor(query, state = State, resume = u8)]
    pub(super) struct Result;

    #[::saga_core::saga_executor(revert_before, of = Step)]
    pub(super) struct Revert;
}

impl serde::Serialize for shadowed::State {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<'de> serde::Deserialize<'de> for shadowed::State {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        u8::deserialize(deserializer).map(Self)
    }
}

impl Command for shadowed::Step {
    async fn process(&self, state: &mut Self::State, step: Step<Self>) -> StepResult<Self> {
        Ok(step.next::<shadowed::Result>(shadowed::Error::Event { stored: state.0, fields: 2 }))
    }

    async fn revert(&self, _: &Self::State, step: Revert<Self>) -> RevertResult<Self> {
        Ok(step.done(shadowed::Error::Ok))
    }
}

saga_compile_tests::stubs!(RevertBefore for shadowed::Revert);

impl Query for shadowed::Result {
    async fn process(&self, _: &mut Self::State, step: Step<Self>) -> StepResult<Self> {
        Ok(step.complete(shadowed::Error::Ok))
    }
}

#[tokio::test(start_paused = true)]
async fn a_user_may_have_types_named_result_step_and_option() {
    use shadowed::{Blueprint, Error, Result, Revert, State, Step};
    let done = run(Blueprint { blueprint: Step, r#type: Result, node: Revert }, State(1)).await;
    assert!(matches!(done.events()[..], [Error::Event { stored: 1, fields: 2 }, Error::Ok]));
}

/// Each argument arrives in an invisible group.
macro_rules! define {
    ($saga:ident $name:literal $version:literal, $state:ty, $next:ty, $end:ty, $timeout:expr, $retry:expr) => {
        #[saga(name = $name, version = $version, retry = $retry)]
        struct $saga(#[start] Hang, $next);

        #[saga_executor(query, state = $state, next($next, $end), timeout = $timeout)]
        struct Hang;
    };
}

define!(Generated "generated" 2, Order, Finish, End, "1 Hour 30min", RetryPolicy::attempts(1));

impl Query for Hang {
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        Ok(step.complete(format!("{:?}", step.remaining())))
    }
}

#[tokio::test(start_paused = true)]
async fn the_attributes_work_inside_macro_rules() {
    let done = run(Generated(Hang, Finish), Order::default()).await;
    assert_eq!(
        (done.version(), done.events()),
        (2, vec![format!("{:?}", Duration::from_mins(90))])
    );
}
