//! One transaction a batch, in WAL mode with `synchronous=FULL`.

use anyhow::Result;
use sea_orm::sqlx::sqlite::{SqliteJournalMode, SqliteSynchronous};
use sea_orm::{
    ConnectOptions, ConnectionTrait, Database, DatabaseConnection, DbBackend, Statement,
    TransactionTrait, Value,
};

use super::batch::{Batch, Instance};
use super::writer::Backend;

const SCHEMA: &str = "
    CREATE TABLE instance (id integer PRIMARY KEY, key text NOT NULL UNIQUE, status text NOT NULL);
    CREATE TABLE journal (
        saga integer, position integer, event text NOT NULL, state text NOT NULL,
        PRIMARY KEY (saga, position)
    )";

/// Each row count is another SQL text, and all three kinds must fit the cache of 100 statements.
const ROWS_PER_STATEMENT: usize = 32;

pub struct Sqlite(DatabaseConnection);

impl Backend for Sqlite {
    async fn open(url: &str) -> Result<Self> {
        let mut options = ConnectOptions::new(url);
        options.max_connections(1).test_before_acquire(false).sqlx_logging(false);
        options.map_sqlx_sqlite_opts(|sqlite| {
            sqlite.journal_mode(SqliteJournalMode::Wal).synchronous(SqliteSynchronous::Full)
        });
        let database = Database::connect(options).await?;
        database.execute_unprepared(SCHEMA).await?;
        Ok(Self(database))
    }

    async fn commit(&self, batch: Batch) -> Result<()> {
        let instance = |row: Instance| [row.id.into(), row.key.into(), row.status.into()];
        let entries = batch
            .entries
            .into_iter()
            .map(|row| [row.saga.into(), row.position.into(), row.event.into(), row.state.into()]);
        let set_status = "ON CONFLICT (id) DO UPDATE SET status = excluded.status";
        let statements = [
            inserts("instance", batch.started.into_iter().map(instance), ""),
            inserts("journal", entries, ""),
            inserts("instance", batch.finished.into_iter().map(instance), set_status),
        ];
        let transaction = self.0.begin().await?;
        for statement in statements.into_iter().flatten() {
            transaction.execute_raw(statement).await?;
        }
        Ok(transaction.commit().await?)
    }
}

fn inserts<const COLUMNS: usize>(
    table: &str,
    mut rows: impl ExactSizeIterator<Item = [Value; COLUMNS]>,
    suffix: &str,
) -> Vec<Statement> {
    let row = format!("({})", ["?"; COLUMNS].join(","));
    let mut statements = Vec::new();
    while let count @ 1.. = rows.len().min(ROWS_PER_STATEMENT) {
        let placeholders = vec![row.as_str(); count].join(",");
        let sql = format!("INSERT INTO {table} VALUES {placeholders} {suffix}");
        let values = rows.by_ref().take(count).flatten();
        statements.push(Statement::from_sql_and_values(DbBackend::Sqlite, sql, values));
    }
    statements
}
