//! An orchestrator and two participants: three processes with three databases, joined by NATS.
//!
//! Stock is reserved by message, and released the same way if the carrier refuses the parcel. The
//! hand-over to the carrier is the pivot.

mod participants;
mod saga;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result};
use saga_core::Engine;
use saga_examples::{
    ledger, print_timeline,
    services::{Deployment, Service},
};
use saga_store_seaorm::{Messaging, Reply, SeaOrmStore};

use crate::{
    participants::{Carrier, Stock},
    saga::{CloseOrder, Fulfil, Order},
};

#[tokio::main]
async fn main() -> Result<()> {
    Deployment::run(["orders", "stock", "carrier"], serve, show).await
}

async fn serve(service: Service) -> Result<()> {
    let (store, messaging) =
        (&service.store, Messaging::builder(&service.name, &service.store, service.nats.clone()));
    match service.name.as_str() {
        "stock" => drop(messaging.serve(Stock).start().await?),
        "carrier" => drop(messaging.serve(Carrier).start().await?),
        _ => {
            let engine = Engine::builder(store.clone()).saga(Fulfil::default());
            let engine = engine.listener::<Fulfil>(CloseOrder::new(store)).build().await?;
            messaging.replies_to(&engine).start().await?;
            service.take_orders(async |id, item| place(store, &engine, id, item).await).await?;
        }
    }
    Ok(())
}

/// The order and its saga are stored in one transaction, once for each id.
async fn place(store: &SeaOrmStore, engine: &Engine, id: &str, item: &str) -> Result<()> {
    let (barrier, key) = (store.barrier("orders.place"), id.to_owned().into());
    let placing = barrier.run(&key, item, async |transaction| {
        ledger::post(transaction, id, "placed").await?;
        store.start_in::<Fulfil>(transaction, engine, id, Order { item: item.to_owned() }).await?;
        Ok(Reply::Done(()))
    });
    Ok(placing.await?)
}

async fn show(orders: &SeaOrmStore, id: &str) -> Result<()> {
    let reader = Engine::builder(orders.clone()).build().await?;
    let done = reader.find::<Fulfil>(id).await?.context("the order has no saga")?.wait().await?;
    print_timeline(&format!("{id}, a {}", done.state().item), &done);
    Ok(())
}
