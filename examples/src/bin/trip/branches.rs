//! The child sagas. Each has its own state, and may have as many steps as any saga.

use saga_core::prelude::*;
use saga_examples::{Supplier, SupplierError};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, SagaState)]
pub struct Stay {
    pub city: String,
    pub booking: Option<usize>,
}

#[saga(name = "book-hotel", version = 1)]
pub struct BookHotel(#[start] ReserveRoom);

impl BookHotel {
    pub fn new(hotels: &Supplier) -> Self {
        Self(ReserveRoom(hotels.clone()))
    }
}

#[saga_executor(command, state = Stay, service = "hotels", in_doubt = revert)]
struct ReserveRoom(Supplier);

impl Command for ReserveRoom {
    async fn process(&self, stay: &mut Stay, step: Step<Self>) -> StepResult<Self> {
        stay.booking =
            Some(self.0.book(step.key(), &stay.city).await.classify(SupplierError::class)?);
        Ok(step.complete("RESERVED_ROOM"))
    }

    async fn revert(&self, _: &Stay, step: Revert<Self>) -> RevertResult<Self> {
        self.0.cancel(step.forward_key()).await;
        Ok(step.done("CANCELLED_ROOM"))
    }
}

#[derive(Serialize, Deserialize, SagaState)]
pub struct Flight {
    pub to: String,
    pub booking: Option<usize>,
}

#[saga(name = "book-flight", version = 1)]
pub struct BookFlight(#[start] ReserveSeats);

impl BookFlight {
    pub fn new(flights: &Supplier) -> Self {
        Self(ReserveSeats(flights.clone()))
    }
}

#[saga_executor(command, state = Flight, service = "flights", in_doubt = revert)]
struct ReserveSeats(Supplier);

impl Command for ReserveSeats {
    async fn process(&self, flight: &mut Flight, step: Step<Self>) -> StepResult<Self> {
        flight.booking =
            Some(self.0.book(step.key(), &flight.to).await.classify(SupplierError::class)?);
        Ok(step.complete("RESERVED_SEATS"))
    }

    async fn revert(&self, _: &Flight, step: Revert<Self>) -> RevertResult<Self> {
        self.0.cancel(step.forward_key()).await;
        Ok(step.done("CANCELLED_SEATS"))
    }
}

#[derive(Serialize, Deserialize, SagaState)]
pub struct Ticket {
    pub traveller: String,
    pub number: Option<usize>,
}

/// It runs after the pivot, so the compiler allows it only retriable steps.
#[saga(name = "issue-ticket", version = 1)]
pub struct IssueTicket(#[start] Issue);

impl IssueTicket {
    pub fn new(tickets: &Supplier) -> Self {
        Self(Issue(tickets.clone()))
    }
}

#[saga_executor(retriable, state = Ticket, service = "tickets")]
struct Issue(Supplier);

impl Retriable for Issue {
    async fn process(&self, ticket: &mut Ticket, step: Step<Self>) -> StepResult<Self> {
        ticket.number = Some(self.0.book(step.key(), &ticket.traveller).await.manual()?);
        Ok(step.complete("ISSUED_TICKET"))
    }
}
