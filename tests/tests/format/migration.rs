//! The migration from format 1 ends whole, however it is run, interrupted or raced.

use std::{
    assert_matches,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use futures_util::{FutureExt, future::try_join_all};
use parking_lot::Mutex;
use saga_core::operate::Filter;
use saga_store_seaorm::{Error, SeaOrmStore};
use saga_tests::{
    Backend, TestDb,
    cluster::{Answer, NodeProcess, NodeSettings},
    on_every_database, on_stores, server_url,
};
use sea_orm::{ConnectionTrait, DatabaseConnection, Statement};

use crate::fixture::{released, restore};

on_every_database!(
    it_goes_on_after_stopping_at_any_step,
    it_survives_kills,
    ten_processes_may_race,
    the_printed_script_does_the_same,
    a_script_that_failed_in_part_does_not_pass_for_a_migration,
    a_table_in_the_way_is_found_before_the_old_release_is_stopped,
    the_creation_script_does_not_pass_for_a_migration,
);
on_stores!([sqlite]: tables_are_looked_for_while_another_program_changes_its_own);
on_stores!([postgres, mysql]: tables_in_a_named_schema_are_migrated);
on_stores!([postgres]: it_runs_through_a_transaction_pooler, it_leaves_the_rest_of_the_search_path_alone);

/// The root sagas of the fixture.
const FIXTURE_ROOTS: i64 = 28;
/// Enough for several batches. A third are branches, and the rest share each key between two names.
const ADDED: i64 = 36_000;
const ROOTS: i64 = FIXTURE_ROOTS + ADDED / 3 * 2;

/// Restores a fixture of format 1, and adds rows to its `instances`.
async fn format_1(db: &TestDb) {
    restore(&released("1-complete"), db).await;
    let (text, bytes) = match db.backend {
        Backend::MySql => ("CONCAT('s', n)", "CONCAT('key ', n DIV 3)"),
        Backend::Postgres => ("'s' || n", "('key ' || n / 3)::bytea"),
        _ => ("'s' || n", "CAST('key ' || (n / 3) AS BLOB)"),
    };
    let digits: Vec<_> = (0..200).map(|digit| format!("SELECT {digit} AS d")).collect();
    let digits = digits.join(" UNION ALL ");
    let insert = format!(
        "INSERT INTO saga_instances SELECT {text}, \
        CASE n % 3 WHEN 0 THEN 'order' WHEN 1 THEN 'refund' ELSE 'leg' END, {bytes}, \
        CASE n % 3 WHEN 2 THEN 's0' END, n, 1, 'SUCCEEDED', NULL, false, 0, NULL, false, true, n \
        FROM (SELECT a.d * 200 + b.d AS n FROM ({digits}) AS a, ({digits}) AS b) AS numbers \
        WHERE n < {ADDED}"
    );
    db.connection().await.execute_unprepared(&insert).await.unwrap();
}

async fn column<T: sea_orm::TryGetable>(connection: &DatabaseConnection, query: &str) -> Vec<T> {
    let query = Statement::from_string(connection.get_database_backend(), query);
    let rows = connection.query_all_raw(query).await.unwrap();
    rows.iter().map(|row| row.try_get_by_index(0).unwrap()).collect()
}

/// Every column and index, as the database's catalog has them.
async fn layout(db: &TestDb) -> Vec<String> {
    let query = match db.backend {
        Backend::Postgres => {
            "SELECT concat_ws(' ', table_name, ordinal_position, column_name, data_type, \
            is_nullable, column_default, collation_name) \
            FROM information_schema.columns WHERE table_schema = 'public' \
            UNION SELECT split_part(indexdef, ' ON ', 2) FROM pg_indexes WHERE schemaname = 'public'"
        }
        Backend::MySql => {
            "SELECT CAST(CONCAT_WS(' ', table_name, ordinal_position, column_name, column_type, \
            is_nullable, column_default) AS CHAR(300)) \
            FROM information_schema.columns WHERE table_schema = DATABASE() \
            UNION SELECT CAST(CONCAT_WS(' ', table_name, index_name, non_unique, seq_in_index, \
            column_name) AS CHAR(300)) FROM information_schema.statistics WHERE table_schema = DATABASE()"
        }
        _ => {
            "SELECT concat_ws(' ', t.name, c.cid, c.name, c.type, c.\"notnull\", c.dflt_value, c.pk) \
            FROM sqlite_schema AS t, pragma_table_info(t.name) AS c WHERE t.type = 'table' \
            UNION SELECT sql FROM sqlite_schema WHERE type = 'index' AND sql IS NOT NULL"
        }
    };
    let mut lines = column(&db.connection().await, query).await;
    lines.sort();
    lines
}

/// The tables are as new ones would be, and each root saga, and no other, has its business key.
async fn assert_migrated(db: &TestDb) {
    let store = SeaOrmStore::options().verify_only().connect(db.url()).await.unwrap();
    let new = TestDb::create(db.backend).await.unwrap();
    new.sql_store().await;
    assert_eq!(layout(db).await, layout(&new).await);

    let count = async |from: &str| {
        column::<i64>(store.connection(), &format!("SELECT COUNT(*) FROM {from}")).await[0]
    };
    let matched = "saga_names AS known JOIN saga_instances AS saga ON saga.id = saga_id \
        WHERE root IS NULL AND value = business_key AND scope = name";
    assert_eq!((count("saga_names").await, count(matched).await), (ROOTS, ROOTS));
    let reader = TestDb::engine_on(store.clone()).build().await.unwrap().inspector();
    assert_eq!(reader.list(&Filter::default().business_key("key 11999")).await.unwrap().len(), 2);
}

fn spawn_node(db: &TestDb) -> NodeProcess {
    let settings = NodeSettings { url: db.url().to_owned(), ..NodeSettings::default() };
    let participants = Arc::new(|_| async { Answer::Done }.boxed());
    NodeProcess::spawn(env!("CARGO_BIN_EXE_node"), &settings, participants).unwrap()
}

async fn it_goes_on_after_stopping_at_any_step(db: TestDb) {
    format_1(&db).await;
    let reports = Arc::new(Mutex::new(Vec::new()));
    let furthest = Arc::new(AtomicUsize::new(0));
    let mut stops = 0;
    loop {
        let (reports, furthest) = (reports.clone(), furthest.clone());
        let options = SeaOrmStore::options().on_migration(move |progress| {
            let place = progress.step * 1_000_000 + progress.rows_done as usize;
            if furthest.fetch_max(place, SeqCst) < place {
                reports.lock().push(progress.to_string());
                std::panic::resume_unwind(Box::new("stopped"));
            }
        });
        match tokio::spawn(options.connect(db.url().to_owned())).await {
            Ok(connected) => break drop(connected.unwrap()),
            Err(_) => stops += 1,
        }
        let halfway = SeaOrmStore::options().verify_only().connect(db.url()).await;
        assert_eq!(halfway.unwrap_err(), Error::SchemaOutdated { found: 1, known: 2 });
    }

    assert_migrated(&db).await;
    let reports = reports.lock();
    let of_rows = reports.iter().filter(|line| line.ends_with(&format!(" of {ROOTS}"))).count();
    assert!(of_rows >= 3 && stops > 10 + of_rows, "{reports:#?}");
}

async fn it_survives_kills(db: TestDb) {
    format_1(&db).await;
    let connection = db.connection().await;
    let has = async |query: &str| {
        let query = Statement::from_string(connection.get_database_backend(), query);
        connection.query_all_raw(query).await.is_ok_and(|rows| !rows.is_empty())
    };
    // Each process is killed as soon as the tables show that it has come this far.
    for sign in [
        "SELECT purgeable FROM saga_instances LIMIT 1",
        "SELECT 1 FROM saga_branch_messages",
        "SELECT 1 FROM saga_names LIMIT 1",
    ] {
        let node = spawn_node(&db);
        while !has(sign).await {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        node.kill().await.unwrap();
    }

    spawn_node(&db).active_sagas().await.unwrap();

    assert_migrated(&db).await;
}

async fn ten_processes_may_race(db: TestDb) {
    format_1(&db).await;

    let nodes: Vec<_> = (0..10).map(|_| spawn_node(&db)).collect();
    try_join_all(nodes.iter().map(NodeProcess::active_sagas)).await.unwrap();

    assert_migrated(&db).await;
}

/// SQLite gives up on a statement if the schema keeps changing while it is being prepared.
async fn tables_are_looked_for_while_another_program_changes_its_own(db: TestDb) {
    let other = db.connection().await;
    // The longer the schema takes to read, the more often it changes meanwhile.
    let views = (0..1_000).map(|n| format!("CREATE VIEW other_{n} AS SELECT {n};"));
    let views: String = views.collect();
    other
        .execute_unprepared(&format!("PRAGMA journal_mode = WAL; BEGIN; {views} COMMIT"))
        .await
        .unwrap();
    let change = "PRAGMA synchronous = OFF; CREATE VIEW passing AS SELECT 1; DROP VIEW passing";
    let changes = async {
        for _ in 0..1_000 {
            other.execute_unprepared(change).await.unwrap();
        }
    };
    let looks = async {
        loop {
            let opened = SeaOrmStore::options().verify_only().connect(db.url()).await;
            assert_matches!(opened, Err(Error::SchemaMissing { .. }));
        }
    };
    tokio::select! { () = changes => {}, () = looks => {} }
}

async fn the_printed_script_does_the_same(db: TestDb) {
    format_1(&db).await;
    let connection = db.connection().await;
    let script =
        |from| SeaOrmStore::options().migration_ddl(connection.get_database_backend(), from);

    connection.execute_unprepared(&script(1).unwrap()).await.unwrap();

    assert_migrated(&db).await;
    assert_eq!(
        column::<String>(&connection, "SELECT saga_id FROM saga_branch_messages").await.len(),
        1
    );
    assert_eq!(script(2).unwrap(), "");
    assert_eq!(script(3), Err(Error::UnknownFormat { found: 3, known: 2 }));
}

async fn a_script_that_failed_in_part_does_not_pass_for_a_migration(db: TestDb) {
    for failing in ["settled TO", "write_id TO", "SELECT business_key"] {
        let db = TestDb::create(db.backend).await.unwrap();
        format_1(&db).await;
        let connection = db.connection().await;
        let script = SeaOrmStore::options().migration_ddl(connection.get_database_backend(), 1);
        let script = script.unwrap();
        assert!(script.contains(failing));

        // The worst client has no transaction, and goes on after an error.
        let left_out = [failing, "BEGIN", "COMMIT", "SAVEPOINT", "RELEASE"];
        for statement in script.split_terminator(";\n") {
            if !left_out.iter().any(|words| statement.contains(words)) {
                connection.execute_unprepared(statement).await.ok();
            }
        }

        let refused = SeaOrmStore::options().verify_only().connect(db.url()).await.unwrap_err();
        assert_eq!(refused, Error::SchemaOutdated { found: 1, known: 2 });
        db.sql_store().await;
        assert_migrated(&db).await;
    }
}

async fn a_table_in_the_way_is_found_before_the_old_release_is_stopped(db: TestDb) {
    restore(&released("1-complete"), &db).await;
    let connection = db.connection().await;
    connection.execute_unprepared("CREATE TABLE saga_names (id INTEGER)").await.unwrap();
    let before = layout(&db).await;

    let refused = SeaOrmStore::connect(db.url()).await.unwrap_err();

    assert_matches!(refused, Error::ForeignTable(_));
    assert_eq!(layout(&db).await, before);
}

async fn the_creation_script_does_not_pass_for_a_migration(db: TestDb) {
    format_1(&db).await;
    let connection = db.connection().await;
    let script = SeaOrmStore::options().ddl(connection.get_database_backend()).unwrap();

    // As psql does, it goes on after an error.
    for statement in script.split_terminator(";\n") {
        connection.execute_unprepared(statement).await.ok();
    }

    let refused = SeaOrmStore::options().verify_only().connect(db.url()).await.unwrap_err();
    assert_eq!(refused, Error::SchemaOutdated { found: 1, known: 2 });
    db.sql_store().await;
    assert_migrated(&db).await;
}

async fn tables_in_a_named_schema_are_migrated(db: TestDb) {
    format_1(&db).await;
    let elsewhere = TestDb::create(db.backend).await.unwrap();
    let options = SeaOrmStore::options();
    if db.backend == Backend::Postgres {
        let connection = db.connection().await;
        connection.execute_unprepared(r#"ALTER SCHEMA public RENAME TO "My-Sagas""#).await.unwrap();
        options.schema("My-Sagas").connect(db.url()).await.unwrap();
        connection.execute_unprepared(r#"ALTER SCHEMA "My-Sagas" RENAME TO public"#).await.unwrap();
    } else {
        let (_, name) = db.url().rsplit_once('/').unwrap();
        options.schema(name).connect(elsewhere.url()).await.unwrap();
    }

    assert_migrated(&db).await;
    assert_eq!(layout(&elsewhere).await, [""; 0]);
}

async fn it_runs_through_a_transaction_pooler(db: TestDb) {
    let Some(pooler) = server_url("SAGA_TEST_PGBOUNCER_URL") else { return };
    format_1(&db).await;
    let (server, _) = pooler.rsplit_once('/').unwrap();
    let (_, name) = db.url().rsplit_once('/').unwrap();

    SeaOrmStore::options().transaction_pooler().connect(format!("{server}/{name}")).await.unwrap();

    assert_migrated(&db).await;
}

async fn it_leaves_the_rest_of_the_search_path_alone(db: TestDb) {
    format_1(&db).await;
    let other = SeaOrmStore::options().schema("other").connect(db.url()).await.unwrap();

    SeaOrmStore::connect(format!("{}?options=-csearch_path=public,other", db.url())).await.unwrap();

    assert_migrated(&db).await;
    let keys = "SELECT COUNT(*) FROM other.saga_names";
    assert_eq!(column::<i64>(other.connection(), keys).await, [0]);
}
