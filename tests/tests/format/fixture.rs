//! A fixture is a folder with a SQLite file, the other databases' DDL, and notes.

use std::{
    fs,
    path::{Path, PathBuf},
};

use saga_store_seaorm::SeaOrmStore;
use saga_tests::{Backend, TestDb};
use sea_orm::{ConnectionTrait, Database, DatabaseConnection, DbBackend, Statement};
use serde::Serialize;
use tempfile::TempDir;

/// The folder of a fixture that a release wrote.
pub fn released(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format").join(name)
}

/// Where to write a fixture. It is kept only if `SAGA_KEEP_FIXTURE` names a folder to put it in.
pub fn new_folder(name: &str) -> (PathBuf, TempDir) {
    let scratch = tempfile::tempdir().unwrap();
    let parent = std::env::var_os("SAGA_KEEP_FIXTURE").map_or(scratch.path().into(), PathBuf::from);
    (parent.join(name), scratch)
}

/// Saves a SQLite store, with the `notes` that the world outside it took.
pub async fn save(folder: &Path, store: &SeaOrmStore, notes: &impl Serialize) {
    fs::create_dir(folder).unwrap();
    let copy = format!("VACUUM INTO '{}'", folder.join("sagas.sqlite").display());
    store.connection().execute_unprepared(&copy).await.unwrap();
    for (name, backend) in [("postgres.sql", DbBackend::Postgres), ("mysql.sql", DbBackend::MySql)]
    {
        fs::write(folder.join(name), SeaOrmStore::options().ddl(backend).unwrap()).unwrap();
    }
    let notes = serde_json::to_string_pretty(notes).unwrap();
    fs::write(folder.join("notes.json"), notes + "\n").unwrap();
}

/// Puts a fixture in a test's database, without the code under test.
pub async fn restore(fixture: &Path, db: &TestDb) {
    let file = fixture.join("sagas.sqlite");
    let ddl = match db.backend {
        Backend::Postgres => "postgres.sql",
        Backend::MySql => "mysql.sql",
        _ => {
            let path = db.url().trim_start_matches("sqlite://").trim_end_matches("?mode=rwc");
            return fs::copy(file, path).map(drop).unwrap();
        }
    };
    let source = Database::connect(format!("sqlite://{}?mode=ro", file.display())).await.unwrap();
    let target = db.connection().await;
    target.execute_unprepared(&fs::read_to_string(fixture.join(ddl)).unwrap()).await.unwrap();
    let tables = "SELECT name FROM sqlite_schema \
        WHERE type = 'table' AND name LIKE 'saga%' AND name <> 'saga_schema'";
    for table in texts(&source, tables).await {
        // The server counts serial ids itself.
        let columns = format!(
            "SELECT name FROM pragma_table_info('{table}') WHERE name <> 'id' OR \
            (SELECT sql NOT LIKE '%AUTOINCREMENT%' FROM sqlite_schema WHERE name = '{table}')"
        );
        let columns = texts(&source, &columns).await;
        let values: Vec<_> = columns.iter().map(|column| literal(column, db.backend)).collect();
        let rows = format!("SELECT '(' || {} || ')' FROM {table}", values.join(" || ',' || "));
        let (columns, rows) = (columns.join(","), texts(&source, &rows).await.join(","));
        if !rows.is_empty() {
            let insert = format!("INSERT INTO {table} ({columns}) VALUES {rows}");
            target.execute_unprepared(&insert).await.unwrap();
        }
    }
}

/// SQLite's expression for a column's value, as the server would have it written.
fn literal(column: &str, backend: Backend) -> String {
    match backend {
        // A number in quotes also serves as a boolean.
        Backend::Postgres => format!(
            "CASE typeof({column}) WHEN 'blob' THEN quote('\\x' || hex({column})) \
            ELSE quote(CAST({column} AS TEXT)) END"
        ),
        _ => format!("quote({column})"),
    }
}

/// The first column of a SQLite query.
pub async fn texts(source: &DatabaseConnection, query: &str) -> Vec<String> {
    let rows = source.query_all_raw(Statement::from_string(DbBackend::Sqlite, query)).await;
    rows.unwrap().iter().map(|row| row.try_get_by_index(0).unwrap()).collect()
}
