//! The fixture `1-complete`: every kind of entry, every status, and a row in every table.

mod sagas;
mod write;

use std::{assert_matches, collections::BTreeMap, path::Path, time::Duration};

use saga_core::{
    Delivery, ResumeToken,
    Status::{self, *},
    StepKey,
    operate::{Filter, FlowSource, HoldExit, HoldToken, Inspector},
};
use saga_store_seaorm::{BarrierError, Messaging, Reply, SeaOrmStore};
use saga_tests::{Backend, PATIENCE, TestDb, broker::Broker, eventually, on_every_database};

use self::sagas::{Book, Issue, LONG, Notes, Pay, Sign, Travel, Trip, World};
use crate::fixture::{new_folder, released, restore, texts};

/// Each trip's business key, its status in a fixture, and its status once finished.
const TRIPS: [(&str, Status, Status); 28] = [
    ("succeeded", Succeeded, Succeeded),
    ("untold", Succeeded, Succeeded),
    ("late-callback", Succeeded, Succeeded),
    ("flagged", Succeeded, Succeeded),
    ("dismissed", Succeeded, Succeeded),
    ("marked", Succeeded, Succeeded),
    ("yielded", Succeeded, Succeeded),
    ("refused", Compensated, Compensated),
    ("declined", Compensated, Compensated),
    ("cancelled", Compensated, Compensated),
    ("branch-failed", Compensated, Compensated),
    ("resolved", Resolved, Resolved),
    ("paused", Running, Succeeded),
    ("long", Running, Succeeded),
    ("moved", Running, Succeeded),
    ("recovered", Running, Succeeded),
    ("bad-callback", Running, Succeeded),
    ("handed-on", Running, Succeeded),
    ("forked", Running, Succeeded),
    ("unjoined", Running, Succeeded),
    ("sleeping", Running, Succeeded),
    ("retrying", Running, Succeeded),
    ("crashed", Running, Succeeded),
    ("undo-paused", Compensating, Compensated),
    ("stopped", FailedManual, Succeeded),
    ("runaway", FailedManual, Succeeded),
    ("unreadable", FailedManual, Succeeded),
    ("held", ManualProcessing, Succeeded),
];

on_every_database!(format_1_opens_and_its_sagas_finish, what_this_version_writes_does_too);

async fn format_1_opens_and_its_sagas_finish(db: TestDb) {
    finish(&released("1-complete"), &db).await;
}

async fn what_this_version_writes_does_too(db: TestDb) {
    let (folder, _scratch) = new_folder("trips");
    write::fixture(&folder).await;
    finish(&folder, &db).await;
}

#[tokio::test]
async fn the_fixture_has_every_kind_of_entry_and_a_row_in_every_table() {
    let db = TestDb::create(Backend::Sqlite).await.unwrap();
    restore(&released("1-complete"), &db).await;
    let file = db.connection().await;
    let kinds = "SELECT DISTINCT COALESCE(change.key, change.value) \
        FROM saga_journal, json_each(CAST(entry AS TEXT), '$.change') AS change";
    assert_eq!(texts(&file, kinds).await.len(), 15);
    let statuses = texts(&file, "SELECT DISTINCT status FROM saga_instances").await;
    assert_eq!(statuses.len(), 7);
    assert_eq!(texts(&file, "SELECT DISTINCT state FROM saga_barrier").await.len(), 4);
    for table in texts(&file, "SELECT name FROM sqlite_schema WHERE type = 'table'").await {
        assert_ne!(texts(&file, &format!("SELECT '' FROM {table}")).await.len(), 0, "{table}");
    }
}

fn route() -> String {
    "Zürich, Łódź, ".repeat(10)
}

/// The history of every saga, branches included.
async fn histories(inspector: &Inspector) -> BTreeMap<String, Vec<String>> {
    let mut histories = BTreeMap::new();
    for saga in inspector.list(&Filter::default().limit(1000)).await.unwrap() {
        let history = inspector.report(&saga.id).await.unwrap().history;
        let lines = history.entries.iter().map(|entry| {
            let step = entry.step.as_deref().unwrap_or("-");
            format!("{} {} {step} {}: {}", entry.seq, entry.status, entry.attempt, entry.what)
        });
        histories.insert(saga.id.to_string(), lines.collect());
    }
    histories
}

async fn finish(fixture: &Path, db: &TestDb) {
    restore(fixture, db).await;
    let notes: Notes =
        serde_json::from_slice(&std::fs::read(fixture.join("notes.json")).unwrap()).unwrap();
    let store = db.sql_store().await;
    let reader = db.engine().await.client_only().build().await.unwrap().inspector();
    for (key, stored, _) in TRIPS {
        let found = reader.list(&Filter::default().business_key(key)).await.unwrap();
        assert_eq!(found[0].status, stored, "{key}");
    }
    assert_eq!(histories(&reader).await, notes.histories);
    finish_trips(&store, &notes).await;
    check_barrier(&store, &notes).await;
    check_messages(&store).await;
}

async fn finish_trips(store: &SeaOrmStore, notes: &Notes) {
    let world = World::new(store, true);
    let engine = world.engine(TestDb::engine_on(store.clone())).await;
    let run = async |key: &str| engine.find::<Travel>(key).await.unwrap().unwrap();
    let token = |call: &str| notes.calls[call].token.parse::<ResumeToken>().unwrap();
    let accepted = Ok(Delivery::Accepted);
    for key in ["paused", "long", "moved", "recovered", "bad-callback"] {
        assert_eq!(engine.resume::<Pay>(&token(&format!("{key} pay")), 1).await, accepted, "{key}");
    }
    assert_eq!(engine.resume::<Sign>(&token("handed-on pay"), true).await, accepted);
    assert_eq!(engine.resume_revert::<Book>(&token("undo-paused release"), ()).await, accepted);
    for call in ["forked issue 0", "forked issue 1"] {
        assert_eq!(engine.resume::<Issue>(&token(call), ()).await, accepted);
    }
    let late = token("late-callback pay");
    assert_eq!(engine.resume::<Pay>(&late, 9).await, Ok(Delivery::Duplicate));
    assert_eq!(engine.resume::<Pay>(&late, 10).await, Ok(Delivery::Stale));

    let operator = engine.operator("on-call");
    for key in ["stopped", "runaway", "unreadable", "untold"] {
        operator.retry(run(key).await.id(), "it is fixed").await.expect(key);
    }
    operator.dismiss(run("flagged").await.id(), "paid in cash").await.unwrap();
    let (held, hold) = (run("held").await, HoldToken::from(notes.hold.as_str()));
    operator.end_hold(held.id(), &hold, HoldExit::Release, "looked").await.unwrap();

    for (key, _, finished) in TRIPS {
        let again = Trip { paid: 0, legs: 0, route: route() };
        let done = engine.start::<Travel>(key, again).await.unwrap().wait().await.unwrap();
        assert_eq!((done.status(), &done.state().route), (finished, &route()), "{key}");
        assert_eq!(done.state().legs, if finished == Succeeded { 2 } else { 0 }, "{key}");
        assert!(notes.histories.contains_key(done.id().as_str()), "{key} was started afresh");
    }
    for (key, paid) in [("long", LONG + 1), ("moved", 101), ("held", 7), ("unreadable", 5)] {
        assert_eq!(run(key).await.wait().await.unwrap().state().paid, paid, "{key}");
    }
    eventually("the parked notice", async || world.finished.lock().contains(&"untold".into()))
        .await;
    assert!(engine.shutdown(PATIENCE).await);

    // A step that an old saga enters from now on has a token that its key does not give away.
    let entered = world.notes.lock().calls["paused issue 0"].clone();
    assert!(!entered.token.ends_with(&entered.key.replace('-', "")));
    // Only a barrier row from the fixture, under the same key, can name the room.
    assert_eq!(*world.released.lock(), ["undo-paused"]);
    let mut calls = std::mem::take(&mut world.notes.lock().calls);
    // It was stopped between two visits, and each visit has a key of its own.
    calls.remove("runaway pay");
    calls.retain(|name, _| notes.calls.contains_key(name));
    assert_eq!(calls.len(), 13, "{:?}", calls.keys());
    for (name, call) in calls {
        assert_eq!(call, notes.calls[&name], "{name}");
    }
}

async fn check_barrier(store: &SeaOrmStore, notes: &Notes) {
    let barrier = store.barrier("hotel.book");
    let book = async |key: &str, request: &str| {
        let afresh = async |_: &_| Ok(Reply::Done("booked twice".to_owned()));
        barrier.run(&StepKey::from(key), request, afresh).await
    };
    let repeat = async |trip: &str| book(&notes.calls[&format!("{trip} book")].key, trip).await;
    assert_eq!(repeat("succeeded").await.unwrap(), "succeeded");
    assert_matches!(repeat("refused").await, Err(BarrierError::Refused(why)) if why == "FULL");
    assert_matches!(repeat("declined").await, Err(BarrierError::Cancelled));
    assert_matches!(book("never", "never").await, Err(BarrierError::Cancelled));
}

async fn check_messages(store: &SeaOrmStore) {
    let flows = store.flows();
    let delivered = flows.find("delivered", 9).await.unwrap().remove(0);
    let timeline = flows.timeline(&delivered.last.saga_id, 9).await.unwrap();
    let events: Vec<_> = timeline.iter().map(|record| record.event.name()).collect();
    assert_eq!((delivered.finished, events), (true, vec!["POSTED", "DELIVERED"]));
    let [stalled] = flows.stalled(Duration::ZERO, 9).await.unwrap().try_into().unwrap();
    assert_eq!(stalled.last.business_key, "lost");

    let [dead] = store.dead_letters(0, 9).await.unwrap().try_into().unwrap();
    assert!(store.requeue(dead.id).await.unwrap());
    let broker = Broker::default();
    let relay = Messaging::builder("renamed", store, broker.clone()).start().await.unwrap();
    assert!(relay.shutdown(PATIENCE).await);
    assert_eq!(broker.on("fax.send")[0].payload, "hello");
    let letters = broker.on("mail.send");
    assert!(letters.iter().all(|letter| letter.headers["saga-reply-to"] == "replies.trips"));
    for (key, ..) in TRIPS.iter().filter(|(key, ..)| *key != "refused") {
        let bodies = letters.iter().map(|letter| str::from_utf8(&letter.payload).unwrap());
        let own: Vec<_> =
            bodies.filter_map(|body| body.strip_prefix(&format!("\"{key} "))).collect();
        assert_eq!(own, ["confirmation\"", "map\""], "{key}");
    }
}
