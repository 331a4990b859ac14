//! Leaves an order in each status, and saves the database as a fixture.

use std::path::Path;

use saga_core::operate::{Filter, HoldExit};
use saga_tests::{Backend, TestDb, eventually};

use super::{
    ORDERS,
    sagas::{Order, PlaceOrder, World},
};
use crate::fixture::save;

pub async fn fixture(folder: &Path) {
    let db = TestDb::create(Backend::Sqlite).await.unwrap();
    let store = db.sql_store().await;
    let world = World::new(&store, false);
    let engine = world.engine(TestDb::engine_on(store.clone())).await;
    let (operator, inspector) = (engine.operator("on-call"), engine.inspector());
    for (key, status, _) in ORDERS {
        let order = Order { cents: u64::MAX, tickets: 0, address: "Straße 1, ".repeat(10) };
        let run = engine.start::<PlaceOrder>(key, order).await.unwrap();
        let reached = |call: &str| world.notes.lock().calls.contains_key(&format!("{key} {call}"));
        match key {
            "retrying" | "crashed" => eventually(key, async || reached("pay")).await,
            "undoing" => eventually(key, async || reached("release")).await,
            "forked" => eventually(key, async || reached("issue 0") && reached("issue 1")).await,
            _ => drop(run.wait_idle().await.unwrap()),
        }
        match key {
            "cancelled" => engine.cancel(run.id(), "the customer asked").await.unwrap(),
            "held" | "resolved" => {
                let hold = operator.hold(run.id(), "looking").await.unwrap();
                if key == "held" {
                    world.notes.lock().hold = hold.as_str().to_owned();
                } else {
                    operator.end_hold(run.id(), &hold, HoldExit::Resolve, "gift").await.unwrap();
                }
            }
            _ => {}
        }
        eventually(key, async || run.snapshot().await.unwrap().status() == status).await;
    }
    let mut flagged = Filter::default();
    flagged.flagged = true;
    eventually("a parked listener", async || inspector.list(&flagged).await.unwrap().len() == 1)
        .await;
    eventually("only the two that hang", async || engine.health().active_sagas == 2).await;
    engine.crash().await;

    let notes = std::mem::take(&mut *world.notes.lock());
    save(folder, &store, &notes).await;
}
