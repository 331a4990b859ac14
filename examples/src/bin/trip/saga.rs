//! The parent saga: a fork of two kinds, the pivot, then a fork for each traveller.

use saga_core::prelude::*;
use saga_examples::{Supplier, SupplierError};
use serde::{Deserialize, Serialize};

use crate::branches::{BookFlight, BookHotel, Flight, IssueTicket, Stay, Ticket};

#[derive(Default)]
pub struct Suppliers {
    pub hotels: Supplier,
    pub flights: Supplier,
    pub payments: Supplier,
    pub tickets: Supplier,
    pub mail: Supplier,
}

#[derive(Default, Serialize, Deserialize, SagaState)]
pub struct Trip {
    pub city: String,
    pub travellers: Vec<String>,
    pub hotel_booking: Option<usize>,
    pub flight_booking: Option<usize>,
    pub tickets: Vec<Ticket>,
}

impl Trip {
    pub fn new(city: &str, travellers: &[&str]) -> Self {
        let travellers = travellers.iter().map(ToString::to_string).collect();
        Self { city: city.to_owned(), travellers, ..Self::default() }
    }

    fn blank_tickets(&self) -> Vec<Ticket> {
        let blank = |traveller: &String| Ticket { traveller: traveller.clone(), number: None };
        self.travellers.iter().map(blank).collect()
    }
}

/// Child sagas are fields, like steps.
#[saga(name = "book-trip", version = 1)]
pub struct BookTrip {
    #[start]
    plan: Plan,
    book_hotel: BookHotel,
    book_flight: BookFlight,
    collect_bookings: CollectBookings,
    pay: Pay,
    issue_ticket: IssueTicket,
    send_itinerary: SendItinerary,
}

impl BookTrip {
    pub fn new(suppliers: &Suppliers) -> Self {
        Self {
            plan: Plan,
            book_hotel: BookHotel::new(&suppliers.hotels),
            book_flight: BookFlight::new(&suppliers.flights),
            collect_bookings: CollectBookings,
            pay: Pay(suppliers.payments.clone()),
            issue_ticket: IssueTicket::new(&suppliers.tickets),
            send_itinerary: SendItinerary(suppliers.mail.clone()),
        }
    }
}

#[saga_executor(query, state = Trip, fork(BookHotel, BookFlight), join = CollectBookings)]
struct Plan;

impl Query for Plan {
    async fn process(&self, trip: &mut Trip, step: Step<Self>) -> StepResult<Self> {
        let stay = Stay { city: trip.city.clone(), booking: None };
        let flight = Flight { to: trip.city.clone(), booking: None };
        Ok(step.fork((stay, flight), "PLANNED"))
    }
}

/// Runs once both branches have succeeded. If either fails, the other is undone.
#[saga_executor(query, state = Trip, next(Pay))]
struct CollectBookings;

impl Query for CollectBookings {
    async fn process(&self, trip: &mut Trip, step: Step<Self>) -> StepResult<Self> {
        let (stay, flight) = step.branches::<Plan>()?;
        (trip.hotel_booking, trip.flight_booking) = (stay.booking, flight.booking);
        Ok(step.next::<Pay>("COLLECTED_BOOKINGS"))
    }
}

/// If this fails, both finished branches are undone. Once it succeeds, nothing is.
#[saga_executor(pivot, state = Trip, fork_each(IssueTicket), join = SendItinerary, in_doubt = confirm)]
struct Pay(Supplier);

impl Pivot for Pay {
    async fn process(&self, trip: &mut Trip, step: Step<Self>) -> StepResult<Self> {
        self.0.book(step.key(), &trip.city).await.classify(SupplierError::class)?;
        Ok(step.fork_each(trip.blank_tickets(), "PAID"))
    }
}

impl Confirm for Pay {
    async fn confirm(&self, trip: &mut Trip, step: Check<Self>) -> ConfirmResult<Self> {
        Ok(if self.0.confirm(step.key()).await {
            step.applied_and_fork(trip.blank_tickets(), "PAID")
        } else {
            step.not_applied()
        })
    }
}

#[saga_executor(retriable, state = Trip)]
struct SendItinerary(Supplier);

impl Retriable for SendItinerary {
    async fn process(&self, trip: &mut Trip, step: Step<Self>) -> StepResult<Self> {
        trip.tickets = step.branches::<Pay>()?;
        self.0.book(step.key(), &trip.city).await.manual()?;
        Ok(step.complete("SENT_ITINERARY"))
    }
}
