//! A service's own database, with a ledger in which a repeated effect shows twice.

use std::time::Duration;

use saga_core::{BoxError, Envelope, RetryPolicy};
use saga_store_seaorm::{DeadLetter, Messaging, MessagingBuilder, SeaOrmStore, Transport};
use saga_tests::{TestDb, eventually};
use sea_orm::{ConnectionTrait, DatabaseTransaction, sea_query::Query};

pub const QUICKLY: RetryPolicy = RetryPolicy::attempts(1000)
    .first_delay(Duration::from_millis(2))
    .max_delay(Duration::from_millis(50));

pub const NOTHING: [&str; 0] = [];

pub async fn open(db: &TestDb) -> SeaOrmStore {
    let store = db.sql_store().await;
    let create = "CREATE TABLE IF NOT EXISTS ledger (entry VARCHAR(100) NOT NULL)";
    store.connection().execute_unprepared(create).await.unwrap();
    store
}

/// The database of a second service, of the same kind.
pub async fn another(db: &TestDb) -> TestDb {
    TestDb::create(db.backend).await.unwrap()
}

pub fn messaging(
    name: &str,
    store: &SeaOrmStore,
    broker: &(impl Transport + Clone),
) -> MessagingBuilder {
    Messaging::builder(name, store, broker.clone()).retry(QUICKLY)
}

pub async fn write(transaction: &DatabaseTransaction, entry: &str) -> Result<(), BoxError> {
    let mut insert = Query::insert();
    insert.into_table("ledger").columns(["entry"]).values_panic([entry.into()]);
    transaction.execute(&insert).await?;
    Ok(())
}

/// Every entry, sorted.
pub async fn ledger(store: &SeaOrmStore) -> Vec<String> {
    let select = Query::select().column("entry").from("ledger").take();
    let rows = store.connection().query_all(&select).await.unwrap();
    let mut entries: Vec<String> =
        rows.iter().map(|row| row.try_get_by_index(0).unwrap()).collect();
    entries.sort();
    entries
}

pub async fn until_sent(store: &SeaOrmStore) {
    eventually("an empty outbox", async || store.unsent().await.unwrap() == 0).await;
}

pub async fn until_dead_letters(store: &SeaOrmStore, count: usize) -> Vec<DeadLetter> {
    let letters = async || store.dead_letters(0, 100).await.unwrap();
    eventually("dead letters", async || letters().await.len() >= count).await;
    letters().await
}

/// What a call with this key carries, spelt as a caller in another language would.
pub fn headers(key: &str) -> Vec<(&'static str, String)> {
    let token = "saga-1.0123456789abcdef0123456789abcdef";
    let headers = [
        ("Idempotency-Key", key),
        ("Saga-Id", "saga-1"),
        ("Saga-Business-Key", key),
        ("Saga-Version", "1"),
        ("Saga-Step", "reserve"),
        ("Saga-Visit", "0"),
        ("Saga-Attempt", "1"),
        ("Saga-Last-Attempt-Unknown", "false"),
        ("Saga-Remaining-Ms", "30000"),
        ("Saga-Request-Version", "1"),
        ("Saga-Request-Digest", "opaque"),
        ("Saga-Resume-Token", token),
    ];
    headers.map(|(name, value)| (name, value.to_owned())).into()
}

/// The envelope of the compensation of `key`.
pub fn undo_of(key: &str) -> Envelope {
    let mut headers = headers(&format!("undo-{key}"));
    headers.push(("Saga-Forward-Key", key.to_owned()));
    Envelope::from_headers(headers).unwrap()
}
