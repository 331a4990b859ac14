//! Opening a store: URLs, table names, and who creates the tables.

use std::assert_matches;

use saga_store_seaorm::Error;
use sea_orm::ConnectionTrait;

use crate::support::*;

on_every_database!(
    prefixes_keep_stores_apart_beside_the_applications_tables,
    printed_ddl_makes_tables_that_verify,
    schema_that_is_too_new_is_refused,
    foreign_table_with_one_of_the_stores_names_is_refused,
);
on_stores!([postgres]: tables_go_in_the_schema_that_is_named);
on_stores!([sqlite]: sqlite_connection_that_does_not_sync_is_refused);

async fn run_one(store: SeaOrmStore) -> usize {
    let desk = Desk::agreeable();
    succeeds(&desk.boot(1, store).await, 0).await;
    desk.count(Stage::Notify)
}

async fn prefixes_keep_stores_apart_beside_the_applications_tables(db: TestDb) {
    let connection = db.connection().await;
    for table in ["seaql_migrations", "orders"] {
        connection.execute_unprepared(&format!("CREATE TABLE {table} (id INTEGER)")).await.unwrap();
    }

    for (prefix, runs) in [("shop_", 1), ("Billing-", 1), ("shop_", 0)] {
        let store = SeaOrmStore::options().table_prefix(prefix).connect(db.url()).await.unwrap();
        assert_eq!(run_one(store).await, runs);
    }

    let hostile = SeaOrmStore::options().table_prefix("x\"; --").connect(db.url()).await;
    assert_matches!(hostile, Err(Error::InvalidOption(_)));
    let touched = connection.execute_unprepared("DELETE FROM seaql_migrations").await.unwrap();
    assert_eq!(touched.rows_affected(), 0);
}

async fn printed_ddl_makes_tables_that_verify(db: TestDb) {
    let (connection, options) = (db.connection().await, SeaOrmStore::options().verify_only());
    let missing = options.clone().connect(db.url()).await.unwrap_err();
    assert_eq!(missing, Error::SchemaMissing { prefix: "saga_".into() });

    let script = options.ddl(connection.get_database_backend()).unwrap();
    connection.execute_unprepared(&script).await.unwrap();

    assert_eq!(run_one(options.connect(db.url()).await.unwrap()).await, 1);
}

async fn schema_that_is_too_new_is_refused(db: TestDb) {
    let store = db.sql_store().await;
    store.connection().execute_unprepared("INSERT INTO saga_schema VALUES (3)").await.unwrap();

    let refused = SeaOrmStore::connect(db.url()).await.unwrap_err();

    assert_eq!(refused, Error::SchemaTooNew { found: 3, known: 2 });
}

async fn foreign_table_with_one_of_the_stores_names_is_refused(db: TestDb) {
    let create = "CREATE TABLE saga_journal (title VARCHAR(20))";
    db.connection().await.execute_unprepared(create).await.unwrap();

    let refused = SeaOrmStore::connect(db.url()).await.unwrap_err();

    assert_matches!(&refused, Error::ForeignTable(name) if name.contains("saga_journal"));
}

async fn tables_go_in_the_schema_that_is_named(db: TestDb) {
    let store = SeaOrmStore::options().schema("Sagas").connect(db.url()).await.unwrap();

    run_one(store).await;

    let connection = db.connection().await;
    let there = connection.execute_unprepared(r#"SELECT FROM "Sagas".saga_instances"#).await;
    assert_eq!(there.unwrap().rows_affected(), 1);
    connection.execute_unprepared("SELECT FROM saga_instances").await.unwrap_err();
}

async fn sqlite_connection_that_does_not_sync_is_refused(db: TestDb) {
    let connection = db.connection().await;
    connection.execute_unprepared("PRAGMA synchronous = NORMAL").await.unwrap();

    assert_eq!(SeaOrmStore::new(connection).await.unwrap_err(), Error::NotDurable);
}

#[tokio::test]
async fn url_is_read_as_people_type_it_and_no_error_shows_its_password() {
    let folder = tempfile::tempdir().unwrap();
    let typed = format!("  SQLite://{}/orders.db\r\n", folder.path().display());
    assert_eq!(run_one(SeaOrmStore::connect(typed).await.unwrap()).await, 1);

    for url in ["postgres://app:hunter2#@127.0.0.1:x/db", "oracle://app:hunter2@db", "hunter2"] {
        let error = SeaOrmStore::connect(url).await.unwrap_err();
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error:?}");
    }
}
