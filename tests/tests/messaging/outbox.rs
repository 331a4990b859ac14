use std::{
    assert_matches,
    collections::{BTreeMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    time::Duration,
};

use saga_core::Message;
use saga_store_seaorm::{Messaging, MessagingError, SeaOrmStore};
use saga_tests::{
    PATIENCE, TestDb,
    broker::{Broker, Mishap},
    eventually, on_every_database, on_stores,
};
use sea_orm::{ConnectionTrait, IsolationLevel, TransactionTrait};

use crate::service::{messaging, open, until_dead_letters, until_sent};

on_every_database!(
    several_relays_and_a_shaky_broker_keep_each_keys_order,
    messages_wait_out_an_outage_and_arrive_whole,
    order_depends_on_neither_serial_ids_nor_a_steady_clock,
    a_subject_that_the_broker_refuses_holds_up_no_other,
    a_message_that_cannot_be_sent_is_set_aside_once,
    a_message_with_a_damaged_subject_is_set_aside_and_never_sent,
);
// SQLite has one writer at a time.
on_stores!([postgres, mysql]: a_message_that_commits_late_is_not_skipped);
on_stores!([sqlite]: a_plain_transaction_waits_for_the_writer);
on_stores!([postgres]: serializable_senders_do_not_abort_each_other);

fn note(key: &str, text: impl ToString) -> Message {
    Message::new("notes", key, text.to_string()).unwrap()
}

async fn send(store: &SeaOrmStore, messages: &[Message]) {
    let transaction = store.begin().await.unwrap();
    for message in messages {
        store.send_in(&transaction, message).await.unwrap();
    }
    transaction.commit().await.unwrap();
}

async fn several_relays_and_a_shaky_broker_keep_each_keys_order(db: TestDb) {
    let (store, broker, mut calls) = (open(&db).await, Broker::default(), 0);
    broker.on_publish(move |_| {
        calls += 1;
        match calls % 101 {
            7 => Some(Mishap::Down),
            50 => Some(Mishap::LoseAck),
            _ => None,
        }
    });
    let round = |number: u32| Vec::from_iter((0..10).map(|key| note(&key.to_string(), number)));
    // More than one batch is waiting when the relays begin.
    send(&store, &Vec::from_iter((0..30).flat_map(round))).await;
    for store in [store.clone(), db.sql_store().await, db.sql_store().await] {
        messaging("notes", &store, &broker).start().await.unwrap();
    }
    for number in 30..40 {
        send(&store, &round(number)).await;
    }
    until_sent(&store).await;

    let (mut seen, mut by_key) = (HashSet::new(), BTreeMap::<_, Vec<_>>::new());
    for message in broker.log().into_iter().filter(|message| seen.insert(message.id.clone())) {
        by_key.entry(message.ordering_key).or_default().push(message.payload);
    }
    assert_eq!(by_key.len(), 10);
    for arrived in by_key.into_values() {
        assert_eq!(arrived, Vec::from_iter((0..40).map(|number| number.to_string())));
    }
}

async fn messages_wait_out_an_outage_and_arrive_whole(db: TestDb) {
    let (store, broker, tries) = (open(&db).await, Broker::default(), Arc::new(AtomicU32::new(0)));
    let counter = tries.clone();
    broker.on_publish(move |_| Some(Mishap::Down).inspect(|_| _ = counter.fetch_add(1, SeqCst)));
    let relay = messaging("notes", &store, &broker).start().await.unwrap();
    let key = "ü \0 '";
    let mut messages = [note(key, ""), note(key, "x".repeat(900_000)), note(key, "\0 ? {now} 🎉")];
    messages[1].headers.insert("content-type".into(), "text/plain".into());
    send(&store, &messages).await;
    eventually("two tries", async || tries.load(SeqCst) >= 2).await;
    assert!(!relay.shutdown(PATIENCE).await);
    assert_eq!(store.unsent().await.unwrap(), 3);

    broker.on_publish(|_| None);
    messaging("notes", &store, &broker).start().await.unwrap();
    until_sent(&store).await;
    assert_eq!(broker.log(), messages);
}

async fn a_message_that_cannot_be_sent_is_set_aside_once(db: TestDb) {
    let (store, broker) = (open(&db).await, Broker::default());
    broker.on_publish(|message| (message.payload == "huge").then_some(Mishap::Rejected));
    send(&store, &[note("a", "damaged")]).await;
    let damage = "UPDATE saga_outbox SET headers = body";
    store.connection().execute_unprepared(damage).await.unwrap();
    let messages = [note("a", "huge"), note("a", "fine")];
    send(&store, &messages).await;
    let other = db.sql_store().await;
    let relays = [&store, &other].map(|store| messaging("notes", store, &broker).start());
    let relays = futures_util::future::try_join_all(relays).await.unwrap();
    until_sent(&store).await;
    assert!(relays[1].shutdown(PATIENCE).await);
    assert!(broker.log().contains(&messages[1]));

    let letters = until_dead_letters(&store, 2).await;
    let causes = Vec::from_iter(letters.iter().map(|letter| letter.cause.as_str()));
    assert_eq!(causes, ["a stored message is damaged", "too large"]);
    assert_eq!((&letters[1].message, &letters[1].consumer), (&messages[0], &None));
    broker.on_publish(|_| None);
    assert!(store.requeue(letters[1].id).await.unwrap());
    eventually("the requeued message", async || broker.log().contains(&messages[0])).await;
}

async fn a_message_with_a_damaged_subject_is_set_aside_and_never_sent(db: TestDb) {
    let (store, broker) = (open(&db).await, Broker::default());
    send(&store, &[note("a", "damaged")]).await;
    let damage = "UPDATE saga_outbox SET subject = 'notes.>'";
    store.connection().execute_unprepared(damage).await.unwrap();
    let fine = [note("a", "fine")];
    send(&store, &fine).await;
    messaging("notes", &store, &broker).start().await.unwrap();
    until_sent(&store).await;

    let letters = until_dead_letters(&store, 1).await;
    assert_eq!(letters[0].damaged_subject.as_deref(), Some("notes.>"));
    assert_eq!(letters[0].message.payload, "damaged");
    assert_matches!(store.requeue(letters[0].id).await, Err(MessagingError::Subject(_)));
    assert_eq!(store.dead_letters(0, 10).await.unwrap(), letters);
    assert_eq!(broker.log(), fine);
}

async fn a_message_that_commits_late_is_not_skipped(db: TestDb) {
    let (store, broker) = (open(&db).await, Broker::default());
    messaging("notes", &store, &broker).start().await.unwrap();
    let (slow, late, prompt) = (store.begin().await.unwrap(), note("a", 1), note("b", 2));
    store.send_in(&slow, &late).await.unwrap();
    send(&store, std::slice::from_ref(&prompt)).await;
    until_sent(&store).await;
    slow.commit().await.unwrap();
    until_sent(&store).await;
    assert_eq!(broker.log(), [prompt, late]);
}

async fn order_depends_on_neither_serial_ids_nor_a_steady_clock(db: TestDb) {
    let store = open(&db).await;
    let run = async |statement| store.connection().execute_unprepared(statement).await.unwrap();
    send(&store, &[note("key", 1), note("key", 2)]).await;
    // As if the clock had then been set back by an hour.
    run("UPDATE saga_outbox SET queued_at = queued_at + 3600000000").await;
    send(&store, &[note("key", 3)]).await;
    // As if the first had come through a connection with a higher range of ids.
    run("INSERT INTO saga_outbox (message_id, subject, ordering_key, headers, body, queued_at) \
        SELECT message_id, subject, ordering_key, headers, body, queued_at FROM saga_outbox WHERE id = 1").await;
    assert_eq!(run("DELETE FROM saga_outbox WHERE id = 1").await.rows_affected(), 1);

    let broker = Broker::default();
    let relay = Messaging::builder("notes", &store, broker.clone()).start().await.unwrap();
    assert!(relay.shutdown(PATIENCE).await);

    let sent: Vec<_> = broker.log().into_iter().map(|message| message.payload).collect();
    assert_eq!(sent, ["1", "2", "3"]);
}

async fn a_plain_transaction_waits_for_the_writer(db: TestDb) {
    let store = open(&db).await;
    let writer = store.begin().await.unwrap();
    let plain = store.connection().begin().await.unwrap();

    let message = note("a", 1);
    let (sent, ()) = tokio::join!(store.send_in(&plain, &message), async {
        tokio::time::sleep(Duration::from_millis(200)).await;
        writer.commit().await.unwrap();
    });

    sent.unwrap();
    plain.commit().await.unwrap();
    assert_eq!(store.unsent().await, Ok(1));
}

async fn serializable_senders_do_not_abort_each_other(db: TestDb) {
    let store = open(&db).await;
    let mut transactions = Vec::new();
    for key in ["a", "b"] {
        let begin = store.connection().begin_with_config(Some(IsolationLevel::Serializable), None);
        let transaction = begin.await.unwrap();
        store.send_in(&transaction, &note(key, 1)).await.unwrap();
        transactions.push(transaction);
    }

    for transaction in transactions {
        transaction.commit().await.unwrap();
    }

    assert_eq!(store.unsent().await, Ok(2));
}

async fn a_subject_that_the_broker_refuses_holds_up_no_other(db: TestDb) {
    let (store, broker) = (open(&db).await, Broker::default());
    broker.on_publish(|message| (message.subject == "notes").then_some(Mishap::Down));
    let request = |key: &str| Message::new("stock.reserve", key, key.to_owned()).unwrap();
    send(&store, &Vec::from_iter((0..300).map(|key| note(&key.to_string(), key)))).await;
    send(&store, &[request("299"), request("free")]).await;

    messaging("notes", &store, &broker).start().await.unwrap();

    eventually("the request", async || !broker.on("stock.reserve").is_empty()).await;
    // The other follows a note with its key.
    assert_eq!(Vec::from_iter(broker.log().iter().map(|one| &*one.ordering_key)), ["free"]);
    broker.on_publish(|_| None);
    until_sent(&store).await;
    let of_key = broker.log().into_iter().filter(|message| message.ordering_key == "299");
    assert_eq!(
        Vec::from_iter(of_key.map(|one| one.subject.to_string())),
        ["notes", "stock.reserve"]
    );
}
