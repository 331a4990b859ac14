//! Erasing the data of finished sagas.

use std::{assert_matches, collections::BTreeSet, time::Duration};

use saga_core::{
    Delivery, Engine, Error, Message, Reach, Run, Status,
    operate::{Filter, Withheld},
    store::{Query, Store},
};
use saga_store_seaorm::{Keyring, Messaging, Transport};
use saga_tests::{
    Fault, TestDb,
    broker::{Broker, Mishap},
    clinic::{self, Bill, Case, Note, Treat},
    eventually, on_every_database, on_every_store, on_stores,
};

on_every_store!(
    finished_sagas_go_and_the_others_are_named,
    erasure_that_was_cut_short_is_finished_by_the_next
);
on_every_database!(nothing_of_an_erased_saga_stays_in_any_column);
on_stores!([sqlite]: late_reply_brings_no_data_back, erasure_is_journalled_in_an_encrypted_store);

async fn until_settled(store: &impl Store, run: &Run<Treat>) {
    let tree = [Filter::default().id(run.id().clone()), Filter::default().root(run.id().clone())];
    for filter in tree {
        let rows = async || store.list(&Query::from(&filter)).await.unwrap();
        eventually("the tree to settle", async || {
            rows().await.iter().all(|it| it.projection.settled)
        })
        .await;
    }
}

async fn treated(db: &TestDb, engine: &Engine, key: &str, patient: &str) -> Run<Treat> {
    let run = clinic::admit(engine, key, patient).await;
    clinic::discharge(&run, "paid").await;
    until_settled(&db.store().await, &run).await;
    run
}

fn keys(sagas: &[saga_core::operate::Summary]) -> Vec<&str> {
    sagas.iter().map(|saga| saga.business_key.as_str()).collect()
}

async fn finished_sagas_go_and_the_others_are_named(db: TestDb) {
    let engine = clinic::open(db.engine().await).await;
    let (operator, inspector) = (engine.operator("ada"), engine.inspector());
    let done = treated(&db, &engine, "done", "Ida").await;
    let other = treated(&db, &engine, "other", "Bo").await;
    let open = clinic::admit(&engine, "open", "Ida").await;
    // It matches only branches.
    let ida = Filter::field("donor", "Ida").limit(1);
    assert_eq!(operator.erase(Filter::default(), "all").await, Err(Error::Empty("filter")));
    assert_eq!(operator.erase(&ida, " ").await, Err(Error::Empty("reason")));

    let plan = operator.erase(&ida, "request 7").dry_run().await.unwrap();
    assert_eq!(
        (keys(&plan.erased), keys(&plan.refused), plan.branches),
        (vec!["done"], vec!["open"], 2)
    );
    assert_eq!(done.snapshot().await.unwrap().state().patient, "Ida");
    assert_eq!(operator.erase(&ida, "request 7").await.unwrap(), plan);

    let gone = Error::Erased(done.id().clone());
    assert_eq!(done.snapshot().await.unwrap_err(), gone);
    assert_eq!(engine.start::<Treat>("done", Case::of("Ida", "done")).await.unwrap_err(), gone);
    assert_eq!(done.signal(Note("Ida".to_owned())).await.unwrap_err(), gone);
    assert_eq!(done.resume::<Bill>("Ida".to_owned()).await.unwrap(), Delivery::Unknown);
    for saga in inspector.list(&Filter::default().root(done.id().clone())).await.unwrap() {
        assert_matches!(
            inspector.report(&saga.id).await.unwrap().withheld,
            Some(Withheld::Erased(_))
        );
    }
    let report = inspector.report(done.id()).await.unwrap();
    assert_eq!((report.summary.status, report.state), (Status::Succeeded, None));
    assert_matches!(report.withheld, Some(Withheld::Erased(it)) if it.by == "ada" && it.reason == "request 7");
    assert_eq!(keys(&inspector.list(&Filter::field("patient", "Ida")).await.unwrap()), ["open"]);
    let again = operator.erase(Filter::default().business_key("done"), "again").await.unwrap();
    assert_eq!((again.erased.len(), again.already_erased), (0, 1));
    assert_eq!(other.snapshot().await.unwrap().state().patient, "Bo");
    assert_eq!(clinic::discharge(&open, "paid").await.patient, "Ida");

    let is_purged = async || {
        operator.purge(Duration::ZERO).await.unwrap();
        engine.find::<Treat>("done").await.unwrap().is_none()
    };
    eventually("the purge", is_purged).await;
}

async fn erasure_that_was_cut_short_is_finished_by_the_next(db: TestDb) {
    let engine = clinic::open(db.engine().await).await;
    let run = treated(&db, &engine, "done", "Ida").await;
    let ida = Filter::field("patient", "Ida");
    let store = db.store().await;
    let doomed = TestDb::engine_on(store.clone()).build().await.unwrap();
    store.on_commit(|_| Some(Fault::DownAfter));
    tokio::select! {
        _ = doomed.operator("ada").erase(&ida, "request 7") => panic!("the store is down"),
        () = eventually("the first half", async || store.is_down()) => {}
    }
    let first_state = async || db.store().await.states(&[(run.id().clone(), 0)]).await.unwrap();
    assert_ne!(first_state().await, [Ok(None)]);

    assert_eq!(engine.operator("bo").erase(&ida, "again").await.unwrap().already_erased, 1);

    assert_eq!(first_state().await, [Ok(None)]);
    assert!(engine.inspector().list(&ida).await.unwrap().is_empty());
}

async fn nothing_of_an_erased_saga_stays_in_any_column(db: TestDb) {
    const MARKER: &str = "Ida-Marker";
    let store = db.sql_store().await;
    let (engine, broker) =
        (clinic::open(TestDb::engine_on(store.clone())).await, Broker::default());
    broker.on_publish(|_| Some(Mishap::Rejected));
    Messaging::builder("clinic", &store, broker).start().await.unwrap();
    let early = engine.resume_correlated::<Bill>("early", MARKER.to_owned());
    assert_eq!(early.await.unwrap(), Delivery::Kept);
    let early = engine.start::<Treat>("early", Case::of(MARKER, "early")).await.unwrap();
    let long = clinic::admit(&engine, "long", MARKER).await;
    long.signal(Note(MARKER.repeat(600))).await.unwrap();
    clinic::discharge(&long, "paid").await;
    let other = treated(&db, &engine, "other", "Bo").await;
    for run in [&early, &long] {
        until_settled(&store, run).await;
    }
    let kept = Filter::default().saga("unclaimed-callback").status(Status::Succeeded);
    eventually("the kept callback", async || {
        engine.inspector().list(&kept).await.unwrap().len() == 1
    })
    .await;
    eventually("an empty outbox", async || store.unsent().await.unwrap() == 0).await;
    let expected = ["dead_letters.body", "journal.checkpoint", "journal.entry", "journal.state"];
    assert_eq!(Vec::from_iter(db.columns_with(MARKER).await), expected);

    let erased =
        engine.operator("ada").erase(Filter::field("patient", MARKER), "asked").await.unwrap();

    assert_eq!((erased.erased.len(), erased.branches, erased.dead_letters), (2, 4, 2));
    assert_eq!(db.columns_with(MARKER).await, BTreeSet::new());
    for run in [&early, &long] {
        assert!(!db.columns_with(run.id().as_str()).await.contains("labels.saga_id"));
    }
    let letters = store.dead_letters(0, 9).await.unwrap();
    assert_eq!(
        Vec::from_iter(letters.iter().map(|it| &it.message.ordering_key)),
        [other.id().as_str()]
    );
    let transaction = store.begin().await.unwrap();
    let again =
        store.start_in::<Treat>(&transaction, &engine, "long", Case::of(MARKER, "long")).await;
    assert_eq!(again.unwrap_err(), Error::Erased(long.id().clone()).into());
}

async fn late_reply_brings_no_data_back(db: TestDb) {
    let store = db.sql_store().await;
    let (engine, broker) =
        (clinic::open(TestDb::engine_on(store.clone())).await, Broker::default());
    Messaging::builder("clinic", &store, broker.clone()).replies_to(&engine).start().await.unwrap();
    treated(&db, &engine, "done", "Ida").await;
    eventually("the request", async || store.unsent().await.unwrap() == 0).await;
    let erased = engine.operator("ada").erase(Filter::field("patient", "Ida"), "asked").await;
    assert_eq!(keys(&erased.unwrap().erased), ["done"]);

    let mut reply = Message::new("replies.clinic", "late", r#""Ida""#).unwrap();
    reply.headers = broker.log().remove(0).headers;
    reply.headers.insert("saga-in-reply-to".to_owned(), "insurer.claim".to_owned());
    broker.publish(&reply).await.unwrap();
    broker.until_consumed().await;

    assert_eq!(db.columns_with("Ida").await, BTreeSet::new());
}

async fn erasure_is_journalled_in_an_encrypted_store(db: TestDb) {
    let store = db.encrypted(&Keyring::generate("k1").unwrap()).await;
    let engine = clinic::open(TestDb::engine_on(store.clone())).await;
    let run = treated(&db, &engine, "done", "Ida").await;
    let keyless = db.engine().await.build().await.unwrap().operator("bo");
    let refused = keyless.erase(Filter::default().business_key("done"), "asked").await;
    assert!(refused.unwrap_err().to_string().contains("no keys"));

    let erased = engine.operator("ada").erase(Filter::field("patient", "Ida"), "request 7").await;

    assert_eq!(keys(&erased.unwrap().erased), ["done"]);
    assert!(db.columns_with("request 7").await.is_empty());
    let withheld = engine.inspector().report(run.id()).await.unwrap().withheld.unwrap();
    assert!(withheld.to_string().ends_with("request 7"), "{withheld}");
    assert_eq!(store.key_usage().await.unwrap().clear, 0);
}
