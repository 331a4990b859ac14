//! The fixture `1`: orders in every status.

mod sagas;
mod write;

use std::path::Path;

use saga_core::{
    Delivery, ResumeToken, Status,
    operate::{Filter, HoldExit, HoldToken},
};
use saga_store_seaorm::Messaging;
use saga_tests::{PATIENCE, TestDb, broker::Broker, eventually, on_every_database};

use self::sagas::{Event, Issue, Notes, Pay, PlaceOrder, World};
use crate::fixture::{new_folder, released, restore};

/// Each order's business key, its status in a fixture, and its status once finished.
const ORDERS: [(&str, Status, Status); 12] = [
    ("succeeded", Status::Succeeded, Status::Succeeded),
    ("declined", Status::Compensated, Status::Compensated),
    ("cancelled", Status::Compensated, Status::Compensated),
    ("untold", Status::Succeeded, Status::Succeeded),
    ("resolved", Status::Resolved, Status::Resolved),
    ("paused", Status::Running, Status::Succeeded),
    ("forked", Status::Running, Status::Succeeded),
    ("retrying", Status::Running, Status::Succeeded),
    ("crashed", Status::Running, Status::Succeeded),
    ("undoing", Status::Compensating, Status::Compensated),
    ("stopped", Status::FailedManual, Status::Succeeded),
    ("held", Status::ManualProcessing, Status::Compensated),
];

on_every_database!(format_1_opens_and_its_sagas_finish, what_this_version_writes_does_too);

async fn format_1_opens_and_its_sagas_finish(db: TestDb) {
    finish(&released("1"), &db).await;
}

async fn what_this_version_writes_does_too(db: TestDb) {
    let (folder, _scratch) = new_folder("orders");
    write::fixture(&folder).await;
    finish(&folder, &db).await;
}

async fn finish(fixture: &Path, db: &TestDb) {
    restore(fixture, db).await;
    let notes: Notes =
        serde_json::from_slice(&std::fs::read(fixture.join("notes.json")).unwrap()).unwrap();
    let store = db.sql_store().await;
    let reader = db.engine().await.client_only().build().await.unwrap().inspector();
    for (key, stored, _) in ORDERS {
        let found = reader.list(&Filter::default().business_key(key)).await.unwrap();
        assert_eq!(found[0].status, stored, "{key}");
    }

    let world = World::new(&store, true);
    let engine = world.engine(TestDb::engine_on(store.clone())).await;
    let run = async |key: &str| engine.find::<PlaceOrder>(key).await.unwrap().unwrap();
    let token = |call: &str| notes.calls[call].token.parse::<ResumeToken>().unwrap();
    let paid = engine.resume::<Pay>(&token("paused pay"), true).await;
    assert_eq!(paid, Ok(Delivery::Accepted));
    for call in ["forked issue 0", "forked issue 1"] {
        assert_eq!(engine.resume::<Issue>(&token(call), ()).await, Ok(Delivery::Accepted));
    }
    let operator = engine.operator("on-call");
    operator.retry(run("stopped").await.id(), "the gateway is back").await.unwrap();
    operator.retry(run("untold").await.id(), "the listener is fixed").await.unwrap();
    let (held, hold) = (run("held").await, HoldToken::from(notes.hold.as_str()));
    operator.end_hold(held.id(), &hold, HoldExit::MarkNotApplied, "not charged").await.unwrap();

    for (key, _, finished) in ORDERS {
        let done = run(key).await.wait().await.unwrap();
        assert_eq!((done.status(), done.state().cents), (finished, u64::MAX), "{key}");
        assert_eq!(done.state().address, "Straße 1, ".repeat(10));
        assert_eq!(done.events()[0], Event::Reserved { shelf: key.to_owned() });
    }
    assert_eq!(run("forked").await.wait().await.unwrap().state().tickets, 2);
    eventually("the parked notice", async || world.told.lock().contains(&"untold".into())).await;

    // Only a barrier row from the fixture, under the same key, can name the shelf.
    let mut released = world.released.lock().clone();
    released.sort();
    assert_eq!(released, ["held", "undoing"]);
    let repeated: Vec<_> = (world.notes.lock().calls.iter())
        .filter_map(|(name, call)| Some((name.clone(), call.clone(), notes.calls.get(name)?)))
        .collect();
    assert_eq!(repeated.len(), 7);
    for (name, now, then) in repeated {
        assert_eq!(&now, then, "{name}");
    }

    let broker = Broker::default();
    let relay = Messaging::builder("shop", &store, broker.clone()).start().await.unwrap();
    assert!(relay.shutdown(PATIENCE).await);
    let mut sent: Vec<_> = broker.log().iter().map(|message| message.payload.clone()).collect();
    let mut queued = ORDERS.map(|(key, ..)| format!("{key:?}"));
    sent.sort();
    sent.dedup();
    queued.sort();
    assert_eq!(sent, queued);
    engine.shutdown(PATIENCE).await;
}
