//! Purging, and checking finished sagas against the facts.

use std::{sync::Arc, time::Duration};

use futures_util::FutureExt;
use futures_util::future::{join_all, ready};
use parking_lot::Mutex;
use saga_core::{Outcome, Status, operate::Filter};
use saga_tests::{
    TestDb,
    cluster::{Answer, Order, Participants, PlaceOrder, Request, Stage, with_orders},
    eventually,
    kiosk::{Buy, Fate, Kiosk},
    on_every_database, on_every_store, on_stores,
};
use sea_orm::{ConnectionTrait, DatabaseConnection, Statement};

on_every_database!(purge_under_load_and_through_kills_levels_off_with_no_orphans);
on_stores!([sqlite]: purge_of_wide_trees_takes_few_at_a_time);
on_every_store!(mismatch_joins_the_queue_and_is_kept_until_a_person_dismisses_it);
on_stores!([memory]: retention_is_off_by_default_and_spares_what_is_unfinished);

async fn count(connection: &DatabaseConnection, rows: &str) -> i64 {
    let sql = format!("SELECT COUNT(*) FROM {rows}");
    let statement = Statement::from_string(connection.get_database_backend(), sql);
    connection.query_one_raw(statement).await.unwrap().unwrap().try_get_by_index(0).unwrap()
}

async fn purge_under_load_and_through_kills_levels_off_with_no_orphans(db: TestDb) {
    let keys = Arc::new(Mutex::new(std::collections::HashSet::new()));
    let seen = keys.clone();
    let participants: Participants = Arc::new(move |request| {
        let Request::Call(call) = request else { return ready(Answer::Done).boxed() };
        seen.lock().extend((call.stage == Stage::Reserve).then_some(call.key));
        ready(if call.stage == Stage::Pack { Answer::Fork(2) } else { Answer::Done }).boxed()
    });
    let boot = async || with_orders(db.engine().await, participants.clone()).build().await.unwrap();
    let (worker, connection) = (boot().await, db.connection().await);
    let orphans = [
        "saga_journal WHERE saga_id NOT IN (SELECT id FROM saga_instances)",
        "saga_instances WHERE id NOT IN (SELECT saga_id FROM saga_journal WHERE seq = 0)",
        "saga_names WHERE saga_id NOT IN (SELECT id FROM saga_instances)",
        "saga_instances WHERE root IS NOT NULL AND root NOT IN (SELECT id FROM saga_instances)",
    ];

    for round in 1..=6 {
        let purger = with_orders(db.engine().await, participants.clone()).client_only();
        let purger = purger.retention(Duration::ZERO).build().await.unwrap();
        let place = async |order: u64| {
            worker.start::<PlaceOrder>(order.to_string(), Order::new(order)).await.unwrap()
        };
        join_all((0..40).map(place)).await;
        eventually("a purge", async || {
            let unfinished = worker.inspector().unfinished().await.unwrap();
            unfinished.iter().all(|count| count.total < 10)
        })
        .await;
        purger.crash().await;

        for rows in orphans {
            assert_eq!(count(&connection, rows).await, 0, "{rows}");
        }
        let purger = with_orders(db.engine().await, participants.clone())
            .retention(Duration::ZERO)
            .build()
            .await
            .unwrap();
        for table in ["saga_instances", "saga_journal", "saga_names", "saga_branch_messages"] {
            eventually(table, async || count(&connection, table).await == 0).await;
        }
        purger.crash().await;
        assert_eq!(keys.lock().len(), 40 * round, "a reused business key has new step keys");
    }
}

async fn retention_is_off_by_default_and_spares_what_is_unfinished(db: TestDb) {
    const MINUTE: Duration = Duration::from_secs(60);
    let kiosk = Kiosk::open(db.engine().await).await;
    for (key, fate) in
        [("old", Fate::Delivered), ("paused", Fate::Paused), ("stuck", Fate::Refunded)]
    {
        kiosk.buy(key, fate).await;
    }
    let stored = async || {
        let sagas = kiosk.engine.inspector().list(&Filter::default()).await.unwrap();
        let mut keys: Vec<_> = sagas.into_iter().map(|saga| saga.business_key).collect();
        keys.sort();
        keys
    };
    tokio::time::sleep(30 * MINUTE).await;
    kiosk.buy("new", Fate::Delivered).await;
    assert_eq!(stored().await.len(), 4);

    let _purger = Kiosk::open(db.engine().await.retention(10 * MINUTE)).await;
    tokio::time::sleep(5 * MINUTE).await;

    assert_eq!(stored().await, ["new", "paused", "stuck"]);
}

async fn mismatch_joins_the_queue_and_is_kept_until_a_person_dismisses_it(db: TestDb) {
    let kiosk = Kiosk::open(db.engine().await).await;
    let wrong = kiosk.buy("wrong", Fate::Delivered).await;
    for (key, fate) in
        [("right", Fate::Delivered), ("unknown", Fate::Delivered), ("open", Fate::Paused)]
    {
        kiosk.buy(key, fate).await;
    }
    let check = async |done: &Outcome<Buy>| match done.business_key() {
        "right" => Ok(None),
        "unknown" => Err("the ledger is down".into()),
        _ => Ok(Some("the ledger has no payment".to_owned())),
    };
    let (inspector, ada) = (kiosk.engine.inspector(), kiosk.engine.operator("ada"));
    let mismatch = async || inspector.report(&wrong).await.unwrap().mismatch;

    let found = kiosk.engine.reconcile(&Filter::default(), check).await.unwrap();

    assert_eq!((found.matched, found.mismatched, found.unchecked), (1, 1, 1));
    assert_eq!(mismatch().await.unwrap(), "the ledger has no payment");
    tokio::time::sleep(Duration::from_millis(20)).await;
    assert_eq!(ada.purge(Duration::ZERO).await, Ok(2));
    ada.dismiss(&wrong, "it was paid in cash").await.unwrap();
    kiosk.engine.reconcile(&Filter::default(), check).await.unwrap();
    assert_eq!((mismatch().await, kiosk.outcome("wrong").await), (None, Status::Succeeded));
}

async fn purge_of_wide_trees_takes_few_at_a_time(db: TestDb) {
    let participants: Participants = Arc::new(|request| match request {
        Request::Call(call) if call.stage == Stage::Pack => ready(Answer::Fork(250)).boxed(),
        _ => ready(Answer::Done).boxed(),
    });
    let engine = with_orders(db.engine().await.lease(saga_tests::PATIENCE), participants);
    let engine = engine.build().await.unwrap();
    for order in 0..20 {
        let run = engine.start::<PlaceOrder>(order.to_string(), Order::new(order)).await.unwrap();
        run.wait().await.unwrap();
    }
    let connection = db.connection().await;
    let is_settled = async || count(&connection, "saga_instances WHERE NOT purgeable").await == 0;
    eventually("the last notice", is_settled).await;

    let first = engine.operator("ops").purge(Duration::ZERO).await.unwrap();

    assert!((1..20).contains(&first), "{first}");
}
