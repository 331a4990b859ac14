//! Deploys a release that changes a field's type and adds a step, while two orders are paused.
//!
//! One of them finishes on version 1, the other is moved to version 2, and a new order starts there.

mod first;
mod second;
mod services;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::{Context, ensure};
use saga_core::{Engine, Saga, Status};
use saga_examples::{print_timeline, scratch_store};

use crate::{
    second::{AwaitApproval, Money, Order, Purchase, PurchaseV2},
    services::{Approval, Services},
};

const GRACE: Duration = Duration::from_secs(10);

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (store, _folder) = scratch_store().await?;
    let services = Services::default();

    let old = Engine::builder(store.clone()).saga(first::Purchase::new(&services)).build().await?;
    for (item, price) in [("desk", 249.99), ("lamp", 19.95)] {
        let order = first::Order { item: item.to_owned(), price };
        old.start::<first::Purchase>(item, order).await?.wait_idle().await?;
    }
    old.shutdown(GRACE).await;

    // A release without version 1 would strand those two, and a preflight says so.
    let hasty = Engine::builder(store.clone()).saga(PurchaseV2::new(&services));
    let found = hasty.preflight().await?;
    println!("Without version 1, {found}");
    ensure!(found.blocked.len() == 2, "the preflight should list two orders");

    // So the next release registers both versions. New sagas start on the higher.
    let release = || {
        Engine::builder(store.clone())
            .saga(Purchase::new(&services))
            .saga(PurchaseV2::new(&services))
    };
    ensure!(release().preflight().await?.blocked.is_empty(), "every order should be able to go on");
    let engine = release().build().await?;
    let chair = Order { item: "chair".to_owned(), price: Money { cents: 8_950 } };
    engine.start::<PurchaseV2>("chair", chair).await?.wait_idle().await?;
    ensure!(unfinished_on_v1(&engine).await? == 2, "two orders should wait on version 1");

    // Nothing moves unless it is told to. Both versions read the state as today's type.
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
    let charged = services.payments.booked();
    ensure!(charged == ["chair for 89.50", "desk for 249.99", "lamp for 19.95"], "{charged:?}");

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
