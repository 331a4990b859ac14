//! Places three orders: one succeeds, one retries through an outage, and one is compensated.
//!
//! It keeps its sagas and its participants' tables in `orders.db`, or at `DATABASE_URL`.

mod participants;
mod saga;
#[cfg(test)]
mod tests;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, ensure};
use saga_core::{Engine, Status};
use saga_examples::print_timeline;
use saga_store_seaorm::SeaOrmStore;

use crate::{
    participants::{Records, Services},
    saga::{Order, PlaceOrder},
};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let url = std::env::var("DATABASE_URL").unwrap_or_else(|_| "sqlite://orders.db".to_owned());
    let store = SeaOrmStore::connect(url).await.context("the database did not open")?;
    let services = Services::open(&store).await?;
    services.stock.deliver("book", 3).await?;
    let engine = Engine::builder(store).saga(PlaceOrder::new(&services)).build().await?;

    // A business key that was used before would find its saga, and start none.
    let batch = SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis();
    let place = async |title: &str, number: u32, order: Order| {
        let order_id = format!("order-{batch}-{number}");
        let done = engine.start::<PlaceOrder>(&order_id, order).await?.wait().await?;
        print_timeline(title, &done);
        anyhow::Ok((done.status(), services.records(&order_id).await?))
    };

    let ended = place("A book", 1, Order::new("ada", "book", 1, 1_900)).await?;
    ensure!(ended == (Status::Succeeded, Records::paid()), "the first order ended as {ended:?}");

    services.payments.fail_next_captures(2);
    let order = Order::new("ada", "book", 2, 3_800);
    let ended = place("Two books, while the payment service is down", 2, order).await?;
    ensure!(ended == (Status::Succeeded, Records::paid()), "the second order ended as {ended:?}");

    let order = Order::new("ada", "piano", 1, 250_000);
    let (status, records) = place("A piano, which is out of stock", 3, order).await?;
    ensure!(status == Status::Compensated, "the third order ended as {status}");
    ensure!(records.are_undone(), "the third order left {records:?}");

    engine.shutdown(Duration::from_secs(10)).await;
    Ok(())
}
