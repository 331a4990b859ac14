use std::{assert_matches, time::Duration};

use futures_util::future::join_all;
use saga_core::{Engine, Message, Status, operate::Filter};
use saga_store_seaorm::{Error, SeaOrmStore};
use saga_tests::{TestDb, broker::Broker, eventually, on_every_database};
use sea_orm::TransactionTrait;

use crate::{
    service::{NOTHING, ledger, messaging, open, until_sent, write},
    shop::{Carrier, PlaceOrder, SAGA, Stock, order},
};

on_every_database!(
    a_rolled_back_transaction_leaves_no_saga_and_no_message,
    a_committed_start_runs_without_waiting_for_a_poll,
    a_repeated_or_refused_start_leaves_the_transaction_usable,
    racing_transactions_start_one_saga,
);

/// It polls too seldom for a test to see.
async fn engine(store: &SeaOrmStore) -> Engine {
    let builder = Engine::builder(store.clone()).poll_interval(Duration::from_secs(3600));
    builder.saga(SAGA).build().await.unwrap()
}

async fn business_keys(engine: &Engine) -> Vec<String> {
    let sagas = engine.inspector().list(&Filter::default()).await.unwrap();
    sagas.iter().map(|saga| saga.business_key.to_string()).collect()
}

async fn a_rolled_back_transaction_leaves_no_saga_and_no_message(db: TestDb) {
    let (store, application, broker) = (open(&db).await, db.connection().await, Broker::default());
    let engine = engine(&store).await;
    messaging("orders", &store, &broker).start().await.unwrap();
    let place = async |key: &'static str| {
        let transaction = application.begin().await.unwrap();
        write(&transaction, key).await.unwrap();
        store.start_in::<PlaceOrder>(&transaction, &engine, key, order(key)).await.unwrap();
        store.send_in(&transaction, &Message::new("mail", key, key).unwrap()).await.unwrap();
        transaction
    };
    place("rolled back").await.rollback().await.unwrap();
    drop(place("dropped").await);
    assert_eq!(business_keys(&engine).await, NOTHING);

    place("kept").await.commit().await.unwrap();
    eventually("the saga's request", async || !broker.on("stock.reserve").is_empty()).await;
    until_sent(&store).await;
    assert_eq!(
        Vec::from_iter(broker.log().into_iter().map(|sent| sent.payload)),
        ["kept", "\"kept\""]
    );
    assert_eq!(business_keys(&engine).await, ["kept"]);
    assert_eq!(ledger(&store).await, ["kept"]);
}

async fn a_committed_start_runs_without_waiting_for_a_poll(db: TestDb) {
    let (store, broker) = (open(&db).await, Broker::default());
    let engine = engine(&store).await;
    let service = messaging("shop", &store, &broker).serve(Stock::default()).serve(Carrier);
    service.replies_to(&engine).start().await.unwrap();
    for key in ["a", "b"] {
        let transaction = store.begin().await.unwrap();
        let run = store.start_in::<PlaceOrder>(&transaction, &engine, key, order("book")).await;
        // The engine looks in vain meanwhile.
        tokio::time::sleep(Duration::from_millis(50)).await;
        transaction.commit().await.unwrap();
        assert_eq!(run.unwrap().wait().await.unwrap().status(), Status::Succeeded);
    }
    assert_eq!(ledger(&store).await, ["a reserved", "a shipped", "b reserved", "b shipped"]);
}

async fn a_repeated_or_refused_start_leaves_the_transaction_usable(db: TestDb) {
    let store = open(&db).await;
    let engine = engine(&store).await;
    let earlier = engine.start::<PlaceOrder>("a", order("book")).await.unwrap();
    let transaction = store.begin().await.unwrap();
    write(&transaction, "before").await.unwrap();
    let start = async |key, item| {
        store.start_in::<PlaceOrder>(&transaction, &engine, key, order(item)).await
    };
    assert_eq!(start("a", "book").await.unwrap().id(), earlier.id());
    let conflict = start("a", "piano").await;
    assert_matches!(conflict, Err(Error::Engine(saga_core::Error::KeyConflict { .. })));
    assert_eq!(start("b", "book").await.unwrap().id(), start("b", "book").await.unwrap().id());
    write(&transaction, "after").await.unwrap();
    transaction.commit().await.unwrap();
    assert_eq!(ledger(&store).await, ["after", "before"]);
    assert_eq!(business_keys(&engine).await.len(), 2);
}

async fn racing_transactions_start_one_saga(db: TestDb) {
    let store = open(&db).await;
    let engine = engine(&store).await;
    let start = async |_| {
        let transaction = store.begin().await.unwrap();
        write(&transaction, "placed").await.unwrap();
        let run = store.start_in::<PlaceOrder>(&transaction, &engine, "a", order("book")).await;
        let id = run.unwrap().id().clone();
        transaction.commit().await.unwrap();
        id
    };
    let ids = join_all((0..8).map(start)).await;
    assert!(ids.iter().all(|id| *id == ids[0]), "{ids:?}");
    assert_eq!(business_keys(&engine).await, ["a"]);
    assert_eq!(ledger(&store).await.len(), 8);
}
