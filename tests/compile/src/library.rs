//! Executors and sagas for other crates to build on.

use crate::*;

/// Ends a saga on an [`Order`].
#[saga_executor(query, state = Order)]
pub struct Finish;

impl Query for Finish {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        order.notes.push("finished".to_owned());
        Ok(step.complete("FINISHED"))
    }
}

/// The one step of [`BookHotel`].
#[saga_executor(query, state = Room)]
pub struct BookRoom;

impl Query for BookRoom {
    async fn process(&self, _: &mut Room, step: Step<Self>) -> StepResult<Self> {
        Ok(step.complete(RoomEvent::Booked))
    }
}

/// A saga to use as a branch.
#[saga(name = "book-hotel", version = 1)]
pub struct BookHotel {
    /// Its one step.
    #[start]
    pub book: BookRoom,
}
