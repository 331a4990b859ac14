//! Three services that react to each other's events over NATS, with no orchestrator.
//!
//! When shipping fails, stock releases its reservation, and the order is cancelled.

mod services;

use anyhow::{Context, Result, anyhow};
use saga_core::operate::FlowSource;
use saga_examples::{
    ledger,
    services::{Deployment, Service},
};
use saga_store_seaorm::{Messaging, Reply, SeaOrmStore};

use crate::services::{OrderEvent, Orders, Shipping, Stock};

#[tokio::main]
async fn main() -> Result<()> {
    Deployment::run(["orders", "stock", "shipping"], serve, show).await
}

async fn serve(service: Service) -> Result<()> {
    let (store, messaging) =
        (&service.store, Messaging::builder(&service.name, &service.store, service.nats.clone()));
    match service.name.as_str() {
        "stock" => drop(messaging.subscribe(Stock).start().await?),
        "shipping" => drop(messaging.subscribe(Shipping).start().await?),
        _ => {
            let messaging = messaging.subscribe(Orders).project::<OrderEvent>().start().await?;
            service.take_orders(async |id, item| place(store, &messaging, id, item).await).await?;
        }
    }
    Ok(())
}

/// The order and its first event are stored in one transaction, once for each id.
async fn place(store: &SeaOrmStore, messaging: &Messaging, id: &str, item: &str) -> Result<()> {
    let (barrier, key) = (store.barrier("orders.place"), id.to_owned().into());
    let placing = barrier.run(&key, item, async |transaction| {
        ledger::post(transaction, id, "placed").await?;
        messaging.begin_flow(transaction, id, OrderEvent::Placed { item: item.to_owned() }).await?;
        Ok(Reply::Done(()))
    });
    Ok(placing.await?)
}

/// Prints the timeline that the projection has gathered, once it has the last event.
async fn show(orders: &SeaOrmStore, id: &str) -> Result<()> {
    let flows = orders.flows();
    for _ in 0..600 {
        let found = flows.find(id, 1).await.map_err(|error| anyhow!(error))?;
        let Some(flow) = found.first().filter(|flow| flow.finished) else {
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            continue;
        };
        println!("{id}: {}", flow.last.event.name());
        for step in flows.timeline(&flow.last.saga_id, 100).await.map_err(|error| anyhow!(error))? {
            println!("  {:<10}{}", step.service, step.event.name());
        }
        return Ok(());
    }
    None.context("the projection never saw the flow end")
}
