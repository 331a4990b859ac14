//! Books two trips. A hotel and a flight are booked side by side, the trip is paid, and each
//! traveller gets a ticket, although the payment provider is busy and then loses an answer.
//! The second trip's flight is sold out, so its hotel is cancelled.

mod branches;
mod saga;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::ensure;
use saga_core::{Engine, SagaId, Status};
use saga_examples::{Supplier, print_timeline, scratch_store};

use crate::saga::{BookTrip, Suppliers, Trip};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (store, _folder) = scratch_store().await?;
    let suppliers = Suppliers {
        flights: Supplier::without("Tromsø"),
        payments: Supplier::flaky(),
        ..Suppliers::default()
    };
    let engine = Engine::builder(store).saga(BookTrip::new(&suppliers)).build().await?;

    let trip = Trip::new("Lisbon", &["Ada", "Alan", "Grace"]);
    let lisbon = engine.start::<BookTrip>("trip-1", trip).await?.wait().await?;
    print_timeline("Lisbon", &lisbon);
    print_branches(&engine, lisbon.id()).await?;
    ensure!(lisbon.status() == Status::Succeeded, "the trip to Lisbon ended as {lisbon:?}");
    let holders = lisbon.state().tickets.iter().map(|ticket| &ticket.traveller);
    ensure!(holders.eq(&lisbon.state().travellers), "the tickets are not in the travellers' order");

    let trip = Trip::new("Tromsø", &["Edsger"]);
    let tromso = engine.start::<BookTrip>("trip-2", trip).await?.wait().await?;
    print_timeline("Tromsø, with no flight left", &tromso);
    print_branches(&engine, tromso.id()).await?;
    ensure!(tromso.status() == Status::Compensated, "the trip to Tromsø ended as {tromso:?}");

    for supplier in [&suppliers.hotels, &suppliers.flights, &suppliers.payments, &suppliers.mail] {
        ensure!(supplier.booked() == ["Lisbon"], "a supplier holds {:?}", supplier.booked());
    }
    let tickets = suppliers.tickets.booked();
    ensure!(tickets == ["Ada", "Alan", "Grace"], "the tickets are for {tickets:?}");

    engine.shutdown(Duration::from_secs(10)).await;
    Ok(())
}

/// Each branch is a saga, with a history of its own.
async fn print_branches(engine: &Engine, parent: &SagaId) -> anyhow::Result<()> {
    let inspector = engine.inspector();
    for id in inspector.report(parent).await?.forks.iter().flat_map(|fork| &fork.branches) {
        let branch = inspector.report(id).await?;
        println!("  branch {}\n{}", branch.summary.saga, branch.history);
    }
    Ok(())
}
