use std::{collections::HashSet, sync::atomic::Ordering::SeqCst, time::Duration};

use futures_util::future::join_all;
use saga_core::{Envelope, Status};
use saga_store_seaorm::{MessagingError, Transport};
use saga_tests::{
    Fault, PATIENCE, TestDb,
    broker::{Broker, Mishap},
    eventually, on_every_database, on_stores,
};

use crate::{
    service::{NOTHING, ledger, messaging, open, until_sent},
    shop::{Carrier, Order, PlaceOrder, SAGA, Shop, order},
};

on_every_database!(
    replies_take_a_saga_forward_and_back,
    a_request_is_queued_only_with_its_pause,
    a_lost_reply_is_sent_again_with_one_execution,
    doubled_messages_take_effect_once,
    a_request_that_arrives_after_its_undo_is_ignored,
    a_handler_that_fails_is_rolled_back_and_tried_again,
    a_handler_that_is_cut_off_is_rolled_back_and_run_elsewhere,
);
on_stores!([sqlite]: a_handler_that_hangs_is_timed_out_and_tried_again, mistakes_are_named_at_the_start);

async fn replies_take_a_saga_forward_and_back(db: TestDb) {
    let shop = Shop::open(db, Broker::default()).await;
    let done = shop.place("a", order("book")).await;
    assert_eq!(done.status(), Status::Succeeded);
    assert_eq!(done.state().shelf.as_deref(), Some("shelf of book"));

    let refused = shop.place("b", order("sold out")).await;
    assert_eq!(refused.status(), Status::Compensated);
    assert_eq!(refused.failure().unwrap().message(), "OUT_OF_STOCK");
    assert_eq!(refused.events(), ["ASKED"]);

    let undone = shop.place("c", order("piano")).await;
    assert_eq!(undone.events(), ["ASKED", "RESERVED", "ASKED", "ASKED_BACK", "RELEASED"]);
    let expected = ["a reserved", "a shipped", "c back on the shelf of piano", "c reserved"];
    assert_eq!(ledger(&shop.warehouse).await, expected);
}

async fn a_request_is_queued_only_with_its_pause(db: TestDb) {
    let (store, tapped, broker) = (open(&db).await, db.store().await, Broker::default());
    tapped.on_commit(|writes| {
        writes.iter().any(|write| !write.messages.is_empty()).then_some(Fault::DownBefore)
    });
    let engine = TestDb::engine_on(tapped.clone()).saga(SAGA).build().await.unwrap();
    let run = engine.start::<PlaceOrder>("a", order("second thoughts")).await.unwrap();
    eventually("the pause's commit fails", async || tapped.is_down()).await;
    assert_eq!(store.unsent().await.unwrap(), 0);

    tapped.on_commit(|_| None);
    tapped.set_down(false);
    eventually("the pause", async || run.snapshot().await.unwrap().events() == ["ASKED"]).await;
    messaging("orders", &store, &broker).start().await.unwrap();
    until_sent(&store).await;
    let [request] = &broker.log()[..] else { panic!("{:?}", broker.log()) };
    assert!(Envelope::from_headers(&request.headers).unwrap().attempt > 1);
    assert_eq!(request.headers["saga-reply-to"], "replies.orders");
    assert_eq!(request.payload, r#""second thoughts""#);
}

async fn a_lost_reply_is_sent_again_with_one_execution(db: TestDb) {
    let (shop, mut answered) = (Shop::open(db, Broker::default()).await, HashSet::new());
    shop.broker.on_publish(move |message| {
        let is_reply = message.subject == "replies.orders";
        let token = &message.headers["saga-resume-token"];
        (is_reply && answered.insert(token.clone())).then_some(Mishap::Vanish)
    });
    let impatient = Order { patience: Some(Duration::from_millis(200)), ..order("piano") };
    let done = shop.place("a", impatient).await;
    assert_eq!(done.status(), Status::Compensated);
    assert_eq!(done.failure().unwrap().message(), "TOO_HEAVY");
    assert!(shop.broker.on("stock.reserve").len() >= 4);
    assert_eq!(ledger(&shop.warehouse).await, ["a back on the shelf of piano", "a reserved"]);
}

async fn doubled_messages_take_effect_once(db: TestDb) {
    let (shop, mut sent) = (Shop::open(db, Broker::default()).await, HashSet::new());
    shop.serve().await;
    shop.broker
        .on_publish(move |message| sent.insert(message.id.clone()).then_some(Mishap::LoseAck));
    let place = |number| {
        let (shop, item) = (&shop, if number < 5 { "book" } else { "piano" });
        async move { shop.place(&format!("{number}"), order(item)).await }
    };
    let outcomes = join_all((0..10).map(place)).await;
    until_sent(&shop.orders).await;
    shop.broker.until_consumed().await;
    until_sent(&shop.warehouse).await;
    shop.broker.until_consumed().await;

    let mut expected = Vec::new();
    for (number, done) in outcomes.iter().enumerate() {
        let last = if number < 5 { "shipped" } else { "back on the shelf of piano" };
        expected.extend([format!("{number} reserved"), format!("{number} {last}")]);
        let run = shop.engine.find_by_id::<PlaceOrder>(done.id()).await.unwrap().unwrap();
        assert_eq!(
            run.snapshot().await.unwrap().history().entries.len(),
            done.history().entries.len()
        );
    }
    expected.sort();
    assert_eq!(ledger(&shop.warehouse).await, expected);
    assert_eq!(shop.orders.dead_letters(0, 10).await.unwrap(), []);
}

async fn a_request_that_arrives_after_its_undo_is_ignored(db: TestDb) {
    let shop = Shop::open(db, Broker::default()).await;
    let (hold, mut held) = tokio::sync::mpsc::unbounded_channel();
    shop.broker.on_publish(move |message| hold.send(message.clone()).ok().map(|()| Mishap::Vanish));
    let run = shop.start("a", order("book")).await;
    let late = held.recv().await.unwrap();
    drop(held);
    shop.engine.cancel(run.id(), "it takes too long").await.unwrap();
    assert_eq!(run.wait().await.unwrap().events(), ["ASKED", "ASKED_BACK", "RELEASED"]);

    shop.broker.publish(&late).await.unwrap();
    shop.broker.until_consumed().await;
    assert_eq!(ledger(&shop.warehouse).await, NOTHING);
    assert_eq!(shop.warehouse.dead_letters(0, 10).await.unwrap(), []);
}

async fn a_handler_that_fails_is_rolled_back_and_tried_again(db: TestDb) {
    let shop = Shop::open(db, Broker::default()).await;
    assert_eq!(shop.place("a", order("flaky")).await.status(), Status::Succeeded);
    assert!(shop.stock.troubled.load(SeqCst));
    assert_eq!(ledger(&shop.warehouse).await, ["a reserved", "a shipped"]);
}

async fn a_handler_that_is_cut_off_is_rolled_back_and_run_elsewhere(db: TestDb) {
    let shop = Shop::closed(db, Broker::default()).await;
    let first = shop.participants().timeout(PATIENCE).start().await.unwrap();
    let run = shop.start("a", order("stuck")).await;
    eventually("the handler hangs", async || shop.stock.troubled.load(SeqCst)).await;
    assert!(!first.shutdown(Duration::from_millis(10)).await);
    let second = shop.serve().await;
    assert_eq!(run.wait().await.unwrap().status(), Status::Succeeded);
    assert!(second.shutdown(PATIENCE).await);
    assert_eq!(ledger(&shop.warehouse).await, ["a reserved", "a shipped"]);
}

async fn a_handler_that_hangs_is_timed_out_and_tried_again(db: TestDb) {
    let shop = Shop::closed(db, Broker::default()).await;
    shop.participants().timeout(Duration::from_millis(500)).start().await.unwrap();
    assert_eq!(shop.place("a", order("stuck")).await.status(), Status::Succeeded);
    assert_eq!(ledger(&shop.warehouse).await, ["a reserved", "a shipped"]);
}

async fn mistakes_are_named_at_the_start(db: TestDb) {
    let (store, broker) = (open(&db).await, Broker::default());
    let named = |name| messaging(name, &store, &broker);
    for (builder, cause) in [
        (named("my service"), "the name of a service"),
        (named("a.b"), "the name of a service"),
        (named("a").concurrency(0), "above zero"),
        (named("a").serve(Carrier).serve(Carrier), "`carrier.ship` has two handlers"),
    ] {
        let error = builder.start().await.unwrap_err();
        assert!(
            matches!(&error, MessagingError::Misconfigured(why) if why.contains(cause)),
            "{error}"
        );
    }
}
