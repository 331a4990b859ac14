use std::{sync::atomic::Ordering::SeqCst, time::Duration};

use saga_core::{BoxError, Envelope, Message, RetryPolicy, Status};
use saga_store_seaorm::{Participant, Reply, Transport};
use saga_tests::{Log, TestDb, broker::Broker, on_every_database, on_stores};
use sea_orm::DatabaseTransaction;
use tokio::sync::mpsc;

use crate::{
    service::{NOTHING, headers, ledger, messaging, open, until_dead_letters, until_sent},
    shop::{Shop, order},
};

on_every_database!(
    a_message_that_cannot_be_handled_waits_aside_until_it_is_requeued,
    a_message_that_kills_its_process_is_set_aside_and_its_neighbour_is_not,
    a_malformed_message_is_kept_whole_with_its_cause,
);
on_stores!([sqlite]: a_logged_cause_has_no_value_of_its_message);

async fn a_message_that_cannot_be_handled_waits_aside_until_it_is_requeued(db: TestDb) {
    let shop = Shop::closed(db, Broker::default()).await;
    let thrice = RetryPolicy::attempts(3).first_delay(Duration::from_millis(2));
    shop.participants().concurrency(1).retry(thrice).start().await.unwrap();
    let mut stuck = Vec::new();
    for item in ["failing", "unheard of", "explosive"] {
        stuck.push(shop.start(item, order(item)).await);
    }
    assert_eq!(shop.place("a", order("book")).await.status(), Status::Succeeded);
    let letters = until_dead_letters(&shop.warehouse, 3).await;
    let mut causes: Vec<_> = letters.iter().map(|letter| letter.cause.as_str()).collect();
    causes.sort();
    let expected = [
        "after 3 tries: the scanner is off",
        "no such item",
        "the handler panicked: the shelf is on fire",
    ];
    assert_eq!(causes, expected);
    assert_eq!(ledger(&shop.warehouse).await, ["a reserved", "a shipped"]);
    assert_eq!(shop.warehouse.dead_letters(letters[0].id, 1).await.unwrap(), letters[1..2]);

    shop.stock.mended.store(true, SeqCst);
    for letter in &letters {
        assert_eq!(letter.consumer.as_deref(), Some("warehouse"));
        assert!(shop.warehouse.requeue(letter.id).await.unwrap());
        assert!(!shop.warehouse.requeue(letter.id).await.unwrap());
    }
    for run in stuck {
        assert_eq!(run.wait().await.unwrap().status(), Status::Succeeded);
    }
    assert_eq!(ledger(&shop.warehouse).await.len(), 8);
    assert_eq!(shop.warehouse.dead_letters(0, 10).await.unwrap(), []);
}

/// A well-formed request, but for `changes` to its headers.
fn request(subject: &str, payload: &'static [u8], changes: &[(&str, &str)]) -> Message {
    let mut message = Message::new(subject, "one key", payload).unwrap();
    let ours = [("saga-reply-to", "replies.orders"), ("saga-in-reply-to", "stock.reserve")];
    message
        .headers
        .extend(headers("k").into_iter().map(|(name, value)| (name.to_lowercase(), value)));
    message
        .headers
        .extend(ours.iter().chain(changes).map(|&(name, value)| (name.into(), value.into())));
    message
}

async fn a_malformed_message_is_kept_whole_with_its_cause(db: TestDb) {
    let (shop, book) = (Shop::open(db, Broker::default()).await, br#""book""#);
    let to_stock = |payload, changes| request("stock.reserve", payload, changes);
    let requests = [
        (to_stock(b"\0\xff", &[]), "does not fit"),
        (to_stock(b"4242", &[]), "expected a string"),
        (to_stock(book, &[("saga-id", "no id")]), "`saga-id` has a malformed value"),
        (to_stock(book, &[("saga-reply-to", "carrier.ship")]), "a subject of replies"),
        // It first waits for a newer process.
        (to_stock(book, &[("saga-request-version", "2")]), "tries: the request has version 2"),
    ];
    let replies = [
        (request("replies.orders", b"{", &[]), "not JSON"),
        (request("replies.orders", b"null", &[]), "no saga here"),
        (request("replies.orders", b"null", &[("saga-resume-token", "x")]), "not a resume token"),
    ];
    for (store, cases) in [(&shop.warehouse, &requests[..]), (&shop.orders, &replies)] {
        for (message, _) in cases {
            shop.broker.publish(message).await.unwrap();
        }
        let letters = until_dead_letters(store, cases.len()).await;
        for (letter, (message, cause)) in letters.iter().zip(cases) {
            assert_eq!(letter.message, *message);
            assert!(letter.cause.contains(cause) && !letter.cause.contains("4242"), "{letter:?}");
            assert!(store.discard(letter.id).await.unwrap());
        }
        assert_eq!(store.dead_letters(0, 10).await.unwrap(), []);
        until_sent(store).await;
    }
    assert_eq!(shop.broker.log().len(), requests.len() + replies.len());
    assert_eq!(ledger(&shop.warehouse).await, NOTHING);
}

/// Reports each call, never returns from one for a `bomb`, and fails one for an `account`.
struct Fragile(mpsc::UnboundedSender<String>);

impl Participant for Fragile {
    const SUBJECT: &str = "stock.reserve";
    type Request = String;
    type Output = ();

    async fn apply(
        &self,
        _: &DatabaseTransaction,
        _: &Envelope,
        item: String,
    ) -> Result<Reply<()>, BoxError> {
        self.0.send(item.clone()).ok();
        match item.as_str() {
            "bomb" => std::future::pending().await,
            _ if item.starts_with("account") => Err(format!("{item} is closed").into()),
            _ => Ok(Reply::Done(())),
        }
    }

    async fn undo(&self, _: &DatabaseTransaction, _: &Envelope, (): ()) -> Result<(), BoxError> {
        Ok(())
    }
}

async fn a_message_that_kills_its_process_is_set_aside_and_its_neighbour_is_not(db: TestDb) {
    let (store, broker) = (open(&db).await, Broker::default());
    // The neighbour has the same ordering key, so it is delivered each time and never gets to run.
    broker.publish(&request("stock.reserve", b"\"bomb\"", &[])).await.unwrap();
    let other_key = [("idempotency-key", "other")];
    broker.publish(&request("stock.reserve", b"\"book\"", &other_key)).await.unwrap();
    let mut deaths = 0;

    loop {
        let (calls, mut called) = mpsc::unbounded_channel();
        let process = messaging("warehouse", &store, &broker).retry(RetryPolicy::attempts(2));
        let process = process.serve(Fragile(calls)).start().await.unwrap();
        let died = tokio::select! {
            () = async { while called.recv().await.unwrap() != "bomb" {} } => true,
            () = broker.until_consumed() => false,
        };
        process.shutdown(Duration::ZERO).await;
        deaths += u32::from(died);
        assert!(deaths <= 3);
        if !died {
            break;
        }
    }

    let [letter] = store.dead_letters(0, 10).await.unwrap().try_into().unwrap();
    assert_eq!(letter.message.payload, "\"bomb\"");
    assert!(letter.cause.contains("its process ended"), "{}", letter.cause);
}

async fn a_logged_cause_has_no_value_of_its_message(db: TestDb) {
    let (store, broker, log) = (open(&db).await, Broker::default(), Log::capture());
    let twice = RetryPolicy::attempts(2).first_delay(Duration::from_millis(2));
    let process = messaging("warehouse", &store, &broker).retry(twice);
    let _process = process.serve(Fragile(mpsc::unbounded_channel().0)).start().await.unwrap();

    broker.publish(&request("stock.reserve", b"\"account DE8937\"", &[])).await.unwrap();
    broker.until_consumed().await;

    let log = log.text();
    assert_eq!(log.matches("[secret] is closed").count(), 2, "{log}");
    assert!(!log.contains("DE8937"));
}
