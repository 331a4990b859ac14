//! Deploys version 2 of a saga while two orders are paused on version 1.
//!
//! One of them finishes on version 1, the other is moved to version 2, and a new order starts there.

#[cfg(test)]
mod tests;
mod v1;
mod v2;

use std::time::Duration;

use anyhow::{Context, ensure};
use saga_core::{Engine, Saga, Status};
use saga_examples::{Supplier, print_timeline, scratch_store};

use crate::{
    v1::{Approval, AwaitApproval, Order, Purchase, Services},
    v2::PurchaseV2,
};

const GRACE: Duration = Duration::from_secs(10);

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (store, _folder) = scratch_store().await?;
    let (services, mail) = (Services::default(), Supplier::default());

    let first_release =
        Engine::builder(store.clone()).saga(Purchase::new(&services)).build().await?;
    for item in ["desk", "lamp"] {
        first_release.start::<Purchase>(item, Order::new(item)).await?.wait_idle().await?;
    }
    first_release.shutdown(GRACE).await;

    // The next release registers both versions. New sagas start on the higher.
    let engine = Engine::builder(store)
        .saga(Purchase::new(&services))
        .saga(PurchaseV2::new(&services, &mail))
        .build()
        .await?;
    engine.start::<PurchaseV2>("chair", Order::new("chair")).await?.wait_idle().await?;
    ensure!(unfinished_on_v1(&engine).await? == 2, "two orders should wait on version 1");

    // Nothing moves unless it is told to. Both versions have one state type, so none is converted.
    let lamp = engine.find::<Purchase>("lamp").await?.context("the lamp's order is lost")?;
    engine.migrate::<Purchase, PurchaseV2>(lamp.id(), |order| order).await?;

    for (item, story, version) in [
        ("desk", "Started and finished on version 1", 1),
        ("lamp", "Started on version 1, and moved to version 2", 2),
        ("chair", "Started on version 2", 2),
    ] {
        let token = services.approvals.token(item).context("nobody was asked for approval")?;
        engine.resume::<AwaitApproval>(&token, Approval { granted: true }).await?;
        let run = engine.find::<PurchaseV2>(item).await?.context("an order is lost")?;
        let done = run.wait().await?;
        print_timeline(story, &done);
        let ended = (done.status(), done.version());
        ensure!(ended == (Status::Succeeded, version), "the {item}'s order ended as {ended:?}");
    }
    for supplier in [&services.stock, &services.payments] {
        let booked = supplier.booked();
        ensure!(booked == ["chair", "desk", "lamp"], "a participant holds {booked:?}");
    }
    ensure!(mail.booked() == ["chair", "lamp"], "only version 2 should send receipts");

    ensure!(unfinished_on_v1(&engine).await? == 0, "version 1 should have no orders left");
    println!("Nothing is unfinished on version 1, so the next release can drop it.");
    engine.shutdown(GRACE).await;
    Ok(())
}

async fn unfinished_on_v1(engine: &Engine) -> anyhow::Result<u64> {
    let mut counts = engine.inspector().unfinished().await?;
    counts.retain(|count| count.saga == Purchase::NAME && count.version == Purchase::VERSION);
    Ok(counts.iter().map(|count| count.total).sum())
}
