use std::assert_matches;

use saga_core::{EncryptionError, Error, Happening, Message, Reach, Run, Status};
use saga_store_seaorm::{Messaging, Reply};
use saga_tests::{
    TestDb,
    broker::Broker,
    clinic::{self, Bill, Case, Note, Treat},
    eventually, on_every_database, on_stores,
};
use sea_orm::{ConnectionTrait, DatabaseTransaction, Statement};

use super::{client, key, until_needs_person, worker};

on_every_database!(changed_or_copied_row_stops_its_saga_alone);
on_stores!([sqlite]: copied_message_or_result_is_refused, clear_row_is_sent_only_once_it_is_trusted, edit_of_a_state_stays_small);

/// Sets a column of one record to a value in SQL.
async fn set(db: &TestDb, run: &Run<Treat>, seq: u32, column: &str, value: &str) {
    let id = run.id();
    let update = format!(
        "UPDATE saga_journal SET {column} = {value} WHERE saga_id = '{id}' AND seq = {seq}"
    );
    assert_eq!(db.connection().await.execute_unprepared(&update).await.unwrap().rows_affected(), 1);
}

/// The same column of another record, in SQL.
fn copy_of(run: &Run<Treat>, seq: u32, column: &str) -> String {
    let row =
        format!("SELECT {column} FROM saga_journal WHERE saga_id = '{}' AND seq = {seq}", run.id());
    format!("(SELECT {column} FROM ({row} LIMIT 1) AS other)")
}

async fn changed_or_copied_row_stops_its_saga_alone(db: TestDb) {
    let store = db.encrypted(&key("k1")).await;
    let starter = client(store.clone()).await;
    let start = async |key| {
        let run = starter.start::<Treat>(key, Case::of("Ida", key)).await.unwrap();
        run.resume::<Bill>("paid".to_owned()).await.unwrap();
        run
    };
    let (healthy, cut, copied) =
        (start("healthy").await, start("cut").await, start("copied").await);
    let (moved, in_clear) = (start("moved").await, start("in-clear").await);
    set(&db, &cut, 1, "entry", "SUBSTR(entry, 1, LENGTH(entry) - 1)").await;
    set(&db, &copied, 1, "entry", &copy_of(&healthy, 1, "entry")).await;
    set(&db, &moved, 0, "state", &copy_of(&healthy, 0, "state")).await;
    set(&db, &in_clear, 0, "state", r#"'{"patient":"Eve","notes":[],"claim":"x"}'"#).await;

    let engine = worker(&store).await;

    assert_eq!(healthy.wait().await.unwrap().status(), Status::Succeeded);
    let tampered = EncryptionError::Tampered.to_string();
    for run in [cut, copied] {
        let why = until_needs_person(&engine, run.id()).await.stopped.unwrap();
        assert!(why.message().contains(&format!("entry 1: {tampered}")), "{why}");
    }
    for run in [moved, in_clear] {
        let report = until_needs_person(&engine, run.id()).await;
        assert!(report.withheld.unwrap().to_string().contains(&tampered));
        let has_run =
            |entry: &saga_core::HistoryEntry| matches!(entry.what, Happening::Processed { .. });
        assert!(!report.history.entries.iter().any(has_run));
        assert_matches!(
            run.snapshot().await,
            Err(Error::Encryption { cause: EncryptionError::Tampered, .. })
        );
    }
    let skipped = store.reencrypt(|_| {}).await.unwrap().skipped;
    assert!(skipped.is_empty(), "{skipped:?}");
}

async fn copied_message_or_result_is_refused(db: TestDb) {
    let store = db.encrypted(&key("k1")).await;
    let transaction = store.begin().await.unwrap();
    for payee in ["ida", "eve"] {
        store.send_in(&transaction, &Message::new("pay", payee, payee).unwrap()).await.unwrap();
    }
    transaction.commit().await.unwrap();
    let pay = async |key: &str| {
        let work = async |_: &DatabaseTransaction| Ok(Reply::Done(key.to_owned()));
        store.barrier("pay").run(&key.into(), &(), work).await
    };
    assert_eq!(
        (pay("ida").await.unwrap(), pay("eve").await.unwrap()),
        ("ida".into(), "eve".into())
    );
    let copy = "UPDATE saga_outbox SET body = (SELECT body FROM saga_outbox WHERE id = 1); \
        UPDATE saga_barrier SET result = (SELECT result FROM saga_barrier WHERE call_key = CAST('ida' AS BLOB))";
    db.connection().await.execute_unprepared(copy).await.unwrap();

    let broker = Broker::default();
    Messaging::builder("bank", &store, broker.clone()).start().await.unwrap();
    eventually("an empty outbox", async || store.unsent().await.unwrap() == 0).await;

    assert_eq!(Vec::from_iter(broker.log().into_iter().map(|it| it.ordering_key)), ["ida"]);
    let letter = store.dead_letters(0, 9).await.unwrap().remove(0);
    let tampered = EncryptionError::Tampered;
    assert_eq!((letter.cause, letter.undecrypted), (tampered.to_string(), Some(tampered.clone())));
    assert!(store.requeue(letter.id).await.is_err());
    assert_eq!(pay("ida").await.unwrap(), "ida");
    assert_eq!(pay("eve").await.unwrap_err().to_string(), tampered.to_string());
}

async fn clear_row_is_sent_only_once_it_is_trusted(db: TestDb) {
    let store = db.encrypted(&key("k1")).await;
    let forge = "INSERT INTO saga_outbox (message_id, subject, ordering_key, headers, body) \
        VALUES (x'01', 'pay', x'01', CAST('{}' AS BLOB), CAST('eve' AS BLOB))";
    db.connection().await.execute_unprepared(forge).await.unwrap();
    let broker = Broker::default();
    let flush = async |store| {
        let messaging = Messaging::builder("bank", store, broker.clone()).start().await.unwrap();
        messaging.shutdown(saga_tests::PATIENCE).await
    };

    let keyless = db.sql_store().await;
    assert!(!flush(&keyless).await);
    assert_eq!(
        store.reencrypt(|_| {}).await.unwrap().skipped
            [&format!("outbox: {}", EncryptionError::Tampered)],
        1
    );
    assert!(broker.log().is_empty());

    assert_eq!(store.reencrypt_trusting_clear_rows(|_| {}).await.unwrap().rewritten, 1);
    assert!(flush(&store).await);
    assert_eq!(broker.log()[0].payload, "eve");
}

async fn edit_of_a_state_stays_small(db: TestDb) {
    let engine = worker(&db.encrypted(&key("k1")).await).await;
    let case = Case { notes: vec!["x".repeat(5_000)], ..Case::of("Ida", "large") };
    let run = engine.start::<Treat>("large", case).await.unwrap();
    clinic::until_billed(&run).await;
    run.signal(Note("one more".to_owned())).await.unwrap();
    assert_eq!(clinic::discharge(&run, "paid").await.notes.len(), 5);

    let connection = db.connection().await;
    let sum = Statement::from_string(
        connection.get_database_backend(),
        "SELECT SUM(LENGTH(state)) FROM saga_journal",
    );
    let bytes: i64 =
        connection.query_one_raw(sum).await.unwrap().unwrap().try_get_by_index(0).unwrap();
    assert!((5_000..7_000).contains(&bytes), "{bytes}");
}
