//! Takes trips through every kind of entry, and saves the database as a fixture.

use std::{path::Path, sync::Arc, time::Duration};

use saga_core::{
    Delivery, Engine, Json, Limits, Message, ResumeToken, Run, Status, StepKey,
    operate::{Filter, FlowSource, HoldExit},
};
use saga_store_seaorm::{Messaging, SeaOrmStore};
use saga_tests::{
    Backend, Fault, PATIENCE, TestDb,
    broker::{Broker, Mishap},
    eventually,
};
use sea_orm::ConnectionTrait;

use super::{
    TRIPS, histories, route,
    sagas::{Issue, LONG, Parcel, Pay, Travel, TravelV2, Trip, World},
};
use crate::fixture::save;

/// The trips that are started at a moment of their own.
const TIMED: [&str; 5] = ["recovered", "yielded", "crashed", "sleeping", "retrying"];

pub async fn fixture(folder: &Path) {
    let db = TestDb::create(Backend::Sqlite).await.unwrap();
    let store = db.sql_store().await;
    let world = World::new(&store, false);
    store_messages(&store).await;

    let mut limits = Limits::default();
    limits.steps = LONG + 10;
    let builder = db.engine().await.limits(limits).service_limit("bank", 1);
    let first = Writer { engine: world.engine(builder).await, world: world.clone() };
    for (key, ..) in TRIPS.iter().filter(|(key, ..)| !TIMED.contains(key)) {
        first.start(key).await;
    }
    first.operate().await;
    first.shut_down_in_a_step().await;

    // With no node running, the damage is in place before one looks.
    let client = db.engine().await.client_only().build().await.unwrap();
    let unfit = Json::new("not a number").unwrap();
    client.resume_json(&first.token("bad-callback pay"), unfit).await.unwrap();
    client.resume::<Pay>(&first.token("unreadable pay"), 5).await.unwrap();
    let unreadable = first.token("unreadable pay").saga_id().clone();
    let set_entry = async |bytes: &str| {
        let row = format!("saga_id = '{unreadable}' AND seq = 1");
        let update = format!("UPDATE saga_journal SET entry = CAST({bytes} AS BLOB) WHERE {row}");
        store.connection().execute_unprepared(&update).await.unwrap();
    };
    set_entry("'!' || entry").await;

    let tapped = db.store().await;
    let engine = world.engine(TestDb::engine_on(tapped.clone())).await;
    let second = Writer { engine, world: world.clone() };
    second.await_stored(|key| !["crashed", "sleeping", "retrying"].contains(&key)).await;
    set_entry("substr(entry, 2)").await;
    for key in ["crashed", "retrying", "sleeping"] {
        second.start(key).await;
        eventually(key, async || world.has_seen(&format!("{key} pay"))).await;
    }
    second.run("sleeping").await.wait_idle().await.unwrap();

    // The branch's last commit queues a message for its parent, which then never hears it.
    tapped.on_commit(|writes| {
        writes.iter().any(|write| !write.branch_messages.is_empty()).then_some(Fault::DownAfter)
    });
    second.engine.resume::<Issue>(&second.token("unjoined issue 1"), ()).await.unwrap();
    eventually("the outage", async || tapped.is_down()).await;
    second.engine.crash().await;

    let mut notes = std::mem::take(&mut *world.notes.lock());
    notes.histories = histories(&client.inspector()).await;
    save(folder, &store, &notes).await;
}

/// Leaves a finished flow, a stalled one, a dead letter and a barrier's tombstone.
async fn store_messages(store: &SeaOrmStore) {
    let broker = Broker::default();
    broker.on_publish(|message| (message.subject == "fax.send").then_some(Mishap::Rejected));
    let messaging = Messaging::builder("trips", store, broker).project::<Parcel>();
    let (messaging, flows) = (messaging.start().await.unwrap(), store.flows());
    let transaction = store.begin().await.unwrap();
    for key in ["delivered", "lost"] {
        messaging.begin_flow(&transaction, key, Parcel::Posted { grams: 20 }).await.unwrap();
    }
    store.send_in(&transaction, &Message::new("fax.send", "fax", "hello").unwrap()).await.unwrap();
    transaction.commit().await.unwrap();
    let find = async |key| flows.find(key, 1).await.unwrap().pop();
    eventually("both flows", async || find("delivered").await.and(find("lost").await).is_some())
        .await;

    let (posted, transaction) = (find("delivered").await.unwrap(), store.begin().await.unwrap());
    messaging.continue_flow(&transaction, &posted.last, Parcel::Delivered).await.unwrap();
    transaction.commit().await.unwrap();
    eventually("its end", async || find("delivered").await.unwrap().finished).await;
    assert!(messaging.shutdown(PATIENCE).await);

    let never = store.barrier("hotel.book").confirm::<String>(&StepKey::from("never")).await;
    assert_eq!(never.unwrap(), None);
}

struct Writer {
    engine: Engine,
    world: Arc<World>,
}

impl Writer {
    async fn start(&self, key: &str) {
        self.engine.start::<Travel>(key, Trip { paid: 0, legs: 0, route: route() }).await.unwrap();
    }

    async fn run(&self, key: &str) -> Run<Travel> {
        self.engine.find(key).await.unwrap().unwrap()
    }

    fn token(&self, call: &str) -> ResumeToken {
        self.world.notes.lock().calls[call].token.parse().unwrap()
    }

    /// Waits until no trip runs, and the `wanted` ones have their status in the fixture.
    async fn await_stored(&self, wanted: impl Fn(&str) -> bool) {
        let inspector = self.engine.inspector();
        for (key, status, _) in TRIPS.iter().filter(|(key, ..)| wanted(key)) {
            let by_key = Filter::default().business_key(*key);
            let is_stored = async || {
                let trip = inspector.list(&by_key).await.unwrap().remove(0);
                let at_rest = trip.waiting || !trip.status.is_active();
                trip.status == *status && at_rest && trip.owner.is_none()
            };
            eventually(key, is_stored).await;
        }
    }

    /// What people and the application do to the trips, once those have come to rest.
    async fn operate(&self) {
        let (engine, operator) = (&self.engine, self.engine.operator("on-call"));
        let rested = async |key| self.run(key).await.wait_idle().await.unwrap().id().clone();
        engine.cancel(&rested("cancelled").await, "the customer asked").await.unwrap();
        operator.retry(&rested("stopped").await, "perhaps now").await.unwrap();
        let exits = [
            ("resolved", HoldExit::Resolve),
            ("marked", HoldExit::MarkApplied { next: Some("split".to_owned()) }),
            ("paused", HoldExit::Release),
        ];
        for (key, exit) in exits {
            let id = rested(key).await;
            let hold = operator.hold(&id, "looking").await.unwrap();
            operator.end_hold(&id, &hold, exit, "looked").await.unwrap();
        }
        let hold = operator.hold(&rested("held").await, "looking").await.unwrap();
        self.world.notes.lock().hold = hold.as_str().to_owned();
        assert_eq!(engine.resume::<Pay>(&self.token("held pay"), 7).await, Ok(Delivery::Accepted));

        let raise = |trip: Trip| Trip { paid: trip.paid + 100, ..trip };
        engine.migrate::<Travel, TravelV2>(&rested("moved").await, raise).await.unwrap();
        rested("late-callback").await;
        let late = engine.resume::<Pay>(&self.token("late-callback pay"), 9).await;
        assert_eq!(late, Ok(Delivery::Stale));
        for key in ["flagged", "dismissed"] {
            assert_eq!(self.run(key).await.wait().await.unwrap().status(), Status::Succeeded);
            let (filter, check) = (Filter::default().business_key(key), Some("unpaid".to_owned()));
            engine.reconcile::<Travel>(&filter, async |_| Ok(check.clone())).await.unwrap();
        }
        operator.dismiss(&rested("dismissed").await, "paid in cash").await.unwrap();
        self.await_stored(|key| !TIMED.contains(&key) && key != "unreadable").await;
        for call in ["forked issue 0", "forked issue 1", "unjoined issue 1"] {
            eventually(call, async || self.world.has_seen(call)).await;
        }
        eventually("rest", async || engine.health().active_sagas == 0).await;
    }

    /// One trip hangs in its call to the bank, and another waits for its turn there.
    async fn shut_down_in_a_step(&self) {
        self.start("recovered").await;
        eventually("the call", async || self.world.has_seen("recovered pay")).await;
        self.start("yielded").await;
        let run = self.run("yielded").await;
        eventually("its turn", async || !run.snapshot().await.unwrap().events().is_empty()).await;
        assert!(!self.engine.shutdown(Duration::from_secs(1)).await);
    }
}
