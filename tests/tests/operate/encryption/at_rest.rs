//! A marker in every kind of payload is in no column of an encrypted store.

use std::{assert_matches, collections::BTreeSet, sync::Arc, time::Duration};

use saga_core::{
    BoxError, Delivery, EncryptionError, Engine, Envelope, Error, Json, Message, SagaEvent, SagaId,
    operate::{Filter, FlowSource},
    store::{Store, Write},
};
use saga_store_seaorm::{
    BarrierError, Choreography, Messaging, Participant, Reply, SeaOrmStore, SetAside,
};
use saga_tests::{
    Backend, TestDb,
    broker::{Broker, Mishap},
    clinic::{self, Bill, Case, Note, Treat},
    eventually, on_every_database,
};
use sea_orm::DatabaseTransaction;

use super::{client, key, worker};

on_every_database!(
    marker_is_in_no_column,
    marker_is_in_every_payload_until_the_store_is_reencrypted,
    process_without_keys_writes_nothing_once_another_has_turned_encryption_on,
);

const MARKER: &str = "Ida-Marker";

const PAYLOADS: [&str; 10] = [
    "barrier.result",
    "branch_messages.body",
    "dead_letters.body",
    "dead_letters.cause",
    "flow_events.body",
    "journal.checkpoint",
    "journal.entry",
    "journal.state",
    "outbox.body",
    "outbox.headers",
];

struct Insurer;

impl Participant for Insurer {
    const SUBJECT: &str = "insurer.claim";
    type Request = String;
    type Output = String;

    async fn apply(
        &self,
        _: &DatabaseTransaction,
        envelope: &Envelope,
        patient: String,
    ) -> Result<Reply<String>, BoxError> {
        match envelope.business_key.as_str() {
            "refused" => Err(SetAside::because(format!("{patient} is unknown"))),
            _ => Ok(Reply::Done(patient)),
        }
    }

    async fn undo(&self, _: &DatabaseTransaction, _: &Envelope, _: String) -> Result<(), BoxError> {
        Ok(())
    }
}

#[derive(SagaEvent)]
enum Referral {
    Made { patient: String },
}

impl Choreography for Referral {
    const FLOW: &str = "referral";

    fn ends_flow(&self) -> bool {
        false
    }
}

async fn claim(store: &SeaOrmStore, request: &str) -> Result<String, BarrierError> {
    let work = async |_: &DatabaseTransaction| Ok(Reply::Done(request.to_owned()));
    store.barrier("claim").run(&"key".into(), request, work).await
}

/// Leaves the marker in every kind of payload, and stops all that it has started.
async fn plant(store: &SeaOrmStore) {
    let (engine, broker) = (worker(store).await, Broker::default());
    broker.on_publish(|it| it.subject.starts_with("replies.").then_some(Mishap::Down));
    let messaging = Messaging::builder("clinic", store, broker.clone()).serve(Insurer);
    let messaging = messaging.project::<Referral>().start().await.unwrap();

    let early = engine.resume_correlated::<Bill>("early", MARKER.to_owned());
    assert_eq!(early.await.unwrap(), Delivery::Kept);
    let early = engine.start::<Treat>("early", Case::of(MARKER, "early")).await.unwrap();
    assert_eq!(early.wait().await.unwrap().state().notes.last().unwrap(), MARKER);
    clinic::admit(&engine, "refused", MARKER).await;
    let waiting = clinic::admit(&engine, "waiting", MARKER).await;
    // Enough for a checkpoint.
    waiting.signal(Note(MARKER.repeat(600))).await.unwrap();
    claim(store, MARKER).await.unwrap();
    let transaction = store.begin().await.unwrap();
    let referral = Referral::Made { patient: MARKER.to_owned() };
    let flow = messaging.begin_flow(&transaction, "flow", referral).await.unwrap();
    let mut message = Message::new("replies.nobody", "own", MARKER).unwrap();
    message.headers.insert("for".to_owned(), MARKER.to_owned());
    store.send_in(&transaction, &message).await.unwrap();
    store
        .start_in::<Treat>(&transaction, &engine, "inside", Case::of(MARKER, "inside"))
        .await
        .unwrap();
    transaction.commit().await.unwrap();

    clinic::until_billed(&engine.find("inside").await.unwrap().unwrap()).await;
    eventually("the flow", async || !store.flows().timeline(&flow, 1).await.unwrap().is_empty())
        .await;
    eventually("the dead letter", async || !store.dead_letters(0, 1).await.unwrap().is_empty())
        .await;
    messaging.shutdown(Duration::from_secs(10)).await;
    engine.shutdown(Duration::from_secs(10)).await;
    let mut write = Write::default();
    write.branch_messages.push((SagaId::generate(), MARKER.into()));
    store.commit(&[Arc::new(write)]).await.unwrap();
}

/// All that `plant` has stored still reads and compares as it did.
async fn assert_usable(store: &SeaOrmStore) {
    assert_eq!(store.branch_messages(0, 99).await.unwrap().last().unwrap().body, MARKER);
    let engine = worker(store).await;
    let found = engine.inspector().list(&Filter::field("patient", MARKER)).await.unwrap();
    assert_eq!(found.len(), 4);
    let run = engine.start::<Treat>("waiting", Case::of(MARKER, "waiting")).await.unwrap();
    let other = engine.start::<Treat>("waiting", Case::of("Bo", "waiting")).await;
    assert_matches!(other, Err(Error::KeyConflict { .. }));
    let transaction = store.begin().await.unwrap();
    let again =
        store.start_in::<Treat>(&transaction, &engine, "waiting", Case::of(MARKER, "waiting"));
    assert_eq!(again.await.unwrap().id(), run.id());
    transaction.commit().await.unwrap();
    let answer = engine.resume_correlated::<Bill>("waiting", "paid".to_owned());
    assert_eq!(answer.await.unwrap(), Delivery::Accepted);
    assert_eq!(run.wait().await.unwrap().state().notes[2..], [MARKER.repeat(600), "paid".into()]);
    assert_eq!(claim(store, MARKER).await.unwrap(), MARKER);
    assert_matches!(claim(store, "Bo").await, Err(BarrierError::Conflict));
    let letter = store.dead_letters(0, 1).await.unwrap().remove(0);
    assert_eq!(letter.cause, format!("{MARKER} is unknown"));
    assert_eq!(letter.message.payload, format!("{MARKER:?}"));
    let flow = store.flows().find("flow", 1).await.unwrap().remove(0).last;
    assert!(flow.event.payload().unwrap().as_str().contains(MARKER));

    let broker = Broker::default();
    Messaging::builder("clinic", store, broker.clone()).start().await.unwrap();
    eventually("the message", async || !broker.on("replies.nobody").is_empty()).await;
    let sent = broker.on("replies.nobody").remove(0);
    assert_eq!((&sent.payload[..], sent.headers["for"].as_str()), (MARKER.as_bytes(), MARKER));
}

/// The plain digests of the indexed marker and of the barrier's request, which would confirm a guess.
async fn digests(db: &TestDb) -> BTreeSet<String> {
    let term =
        saga_core::store::Query::from(&Filter::field("patient", MARKER)).conditions.remove(0);
    let saga_core::store::Condition::Label(term) = term else { unreachable!() };
    let request = Json::new(MARKER).unwrap().digest();
    &db.columns_with(&term).await | &db.columns_with(&request).await
}

async fn marker_is_in_no_column(db: TestDb) {
    let store = db.encrypted(&key("k1")).await;
    plant(&store).await;

    assert_eq!(db.columns_with(MARKER).await, BTreeSet::new());
    assert_eq!(db.columns_with("seed").await, BTreeSet::new());
    assert_eq!(digests(&db).await, BTreeSet::new());
    if db.backend == Backend::Sqlite {
        let file = std::path::Path::new(db.url().trim_start_matches("sqlite://"));
        for file in std::fs::read_dir(file.parent().unwrap()).unwrap() {
            let bytes = std::fs::read(file.unwrap().path()).unwrap();
            assert!(!String::from_utf8_lossy(&bytes).contains(MARKER));
        }
    }
    let usage = store.key_usage().await.unwrap();
    assert_eq!((usage.clear, Vec::from_iter(usage.keys.into_keys())), (0, vec!["k1".to_owned()]));
    assert_usable(&store).await;
}

async fn marker_is_in_every_payload_until_the_store_is_reencrypted(db: TestDb) {
    plant(&db.sql_store().await).await;
    assert_eq!(Vec::from_iter(db.columns_with(MARKER).await), PAYLOADS);
    assert!(
        digests(&db).await.is_superset(&["labels.term", "barrier.digest"].map(String::from).into())
    );

    let [first, second] = ["k1", "k2"].map(key);
    let store = db.encrypted(&first).await;
    assert_eq!(claim(&store, MARKER).await.unwrap(), MARKER);
    let reader = client(store.clone()).await;
    let waiting = reader.find::<Treat>("waiting").await.unwrap().unwrap();
    assert_eq!(waiting.snapshot().await.unwrap().state().patient, MARKER);
    let clear = store.key_usage().await.unwrap().clear;
    let done = store.reencrypt(|_| {}).await.unwrap();
    assert_eq!((done.rewritten, done.skipped.len()), (clear, 0));
    assert_eq!(db.columns_with(MARKER).await, BTreeSet::new());
    assert_eq!(digests(&db).await, BTreeSet::new());

    let rotated = db.encrypted(&format!("{second},{first}")).await;
    assert!(rotated.reencrypt(|_| {}).await.unwrap().skipped.is_empty());
    assert_eq!(rotated.reencrypt(|_| {}).await.unwrap().rewritten, 0);
    assert_usable(&db.encrypted(&second).await).await;
}

async fn process_without_keys_writes_nothing_once_another_has_turned_encryption_on(db: TestDb) {
    let (old, participant) = (db.sql_store().await, db.sql_store().await);
    let old_node = worker(&old).await;
    let earlier = clinic::admit(&old_node, "earlier", "Bo").await;
    claim(&participant, "Bo").await.unwrap();

    let new = db.encrypted(&key("k1")).await;

    let has_no_keys = |error: &dyn ToString| {
        let (error, expected) = (error.to_string(), EncryptionError::NoKeys.to_string());
        assert!(error.contains(&expected), "{error}");
    };
    let case = || Case::of(MARKER, "later");
    has_no_keys(&old_node.start::<Treat>("later", case()).await.unwrap_err());
    has_no_keys(&earlier.signal(Note(MARKER.to_owned())).await.unwrap_err());
    let work = async |_: &DatabaseTransaction| Ok(Reply::Done(MARKER.to_owned()));
    has_no_keys(&participant.barrier("other").run(&"key".into(), &(), work).await.unwrap_err());
    let transaction = old.begin().await.unwrap();
    has_no_keys(
        &old.start_in::<Treat>(&transaction, &old_node, "later", case()).await.unwrap_err(),
    );
    let message = Message::new("mail", "own", MARKER).unwrap();
    has_no_keys(&old.send_in(&transaction, &message).await.unwrap_err());
    transaction.commit().await.unwrap();
    assert_eq!(db.columns_with(MARKER).await, BTreeSet::new());
    eventually("the old node to say so", async || !old_node.health().ready).await;
    let restarted = saga_tests::wallet::register(Engine::builder(db.sql_store().await));
    has_no_keys(&restarted.build().await.unwrap_err());

    let run = worker(&new).await.find::<Treat>("earlier").await.unwrap().unwrap();
    assert_eq!(clinic::discharge(&run, MARKER).await.patient, "Bo");
    assert_eq!(db.columns_with(MARKER).await, BTreeSet::new());
}
