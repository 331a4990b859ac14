//! What the cases share, so that each shows little but its one mistake.

mod library;

pub use saga_core::prelude::*;
pub use serde::{Deserialize, Serialize};

pub use crate::library::*;

/// A state whose events are strings.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize, SagaState)]
pub struct Order {
    /// What the steps have written.
    pub notes: Vec<String>,
}

/// A state with events of its own.
#[derive(Debug, Default, Serialize, Deserialize, SagaState)]
#[saga_state(event = RoomEvent)]
pub struct Room;

/// The events of [`Room`].
#[derive(Debug, SagaEvent)]
pub enum RoomEvent {
    /// The room was booked.
    Booked,
}

/// A callback's payload.
#[derive(Debug, Serialize, Deserialize)]
pub struct Receipt;

/// Implements kinds for executors that are compiled and never run.
#[macro_export]
macro_rules! stubs {
    ($($kind:ident for $executor:ty),+ $(,)?) => {$(
        impl $crate::$kind for $executor {
            $crate::stubs!(@$kind);
        }
    )+};
    (@Command) => {
        $crate::stubs!(@Query);
        $crate::stubs!(@method revert &Self::State, Revert RevertResult);
    };
    (@RevertBefore) => { $crate::stubs!(@method run &Self::State, SubStep RevertResult); };
    (@RevertAfter) => { $crate::stubs!(@RevertBefore); };
    (@Confirm) => { $crate::stubs!(@method confirm &mut Self::State, Check ConfirmResult); };
    (@$forward:ident) => { $crate::stubs!(@method process &mut Self::State, Step StepResult); };
    (@method $name:ident $state:ty, $handle:ident $result:ident) => {
        async fn $name(&self, _: $state, _: $crate::$handle<Self>) -> $crate::$result<Self> {
            ::core::unreachable!("a stub was run")
        }
    };
}

/// Names a lock.
pub fn notes(order: &Order) -> impl Iterator<Item = &String> {
    order.notes.iter()
}
