//! SQLite, which has one writer at a time.

use std::time::Duration;

use async_trait::async_trait;
use sea_orm::{
    ConnectOptions, ConnectionTrait, Database, DatabaseConnection, DatabaseConnectionType,
    DbBackend, Statement,
};
use sqlx::sqlite::SqliteSynchronous;

use super::{Dialect, Pools, Syntax, direct};
use crate::{
    error::{DatabaseError, Error},
    options::StoreOptions,
    sql::{Db, Type, retry_on_contention},
    store::batch::Batch,
};

pub(super) struct Sqlite;

#[async_trait]
impl Dialect for Sqlite {
    fn syntax(&self) -> &'static Syntax {
        &Syntax {
            backend: DbBackend::Sqlite,
            quote: '"',
            numbers_parameters: false,
            has_schemas: false,
            inline_indexes: false,
            keeps_plans: false,
            // A plain one first copies each page that it changes, to be able to undo itself alone.
            insert: "INSERT OR FAIL",
            pads_inserts: true,
            table_options: "",
            key_table_options: " WITHOUT ROWID",
            now: "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
            now_micros: "CAST(unixepoch('subsec') * 1000000 AS INTEGER)",
            find_index: "SELECT 1 FROM sqlite_schema WHERE name = ? COLLATE NOCASE AND ? IS NULL",
            find_schema: None,
            // Unlike BEGIN, a savepoint also works inside a migration tool's own transaction.
            script_transaction: [
                "PRAGMA busy_timeout = 60000;\nSAVEPOINT migration;\n",
                "RELEASE migration;\n",
            ],
            lock_for_writing: Some("DELETE FROM {outbox} WHERE false"),
            may_read_outbox: "true",
            // A cross join keeps the list as the outer loop.
            count_records: [
                "SELECT COUNT(*) FROM (VALUES ",
                ") CROSS JOIN {journal} ON saga_id = column1 AND seq = column2 AND record_id = column3",
            ],
            // A transaction that writes has the whole file to itself.
            lock_migrations: None,
            by_primary_key: "",
            for_update: "",
            latest: "",
            maintenance: Some("PRAGMA wal_checkpoint(PASSIVE)"),
            // One prepares its batch while the other has the connection.
            commit_lanes: 2,
        }
    }

    fn column_type(&self, kind: Type) -> String {
        match kind {
            Type::Serial => "INTEGER PRIMARY KEY AUTOINCREMENT",
            Type::Integer | Type::Boolean => "INTEGER",
            Type::Name(_) => "TEXT",
            Type::Key(_) | Type::Bytes => "BLOB",
        }
        .to_owned()
    }

    /// Writers queue for one connection, which is fair, and keeps its page cache valid.
    async fn connect(
        &self,
        mut pool: ConnectOptions,
        store: &StoreOptions,
    ) -> Result<Pools, Error> {
        let create = !store.verify_only;
        pool.idle_timeout(None).max_lifetime(None).map_sqlx_sqlite_opts(move |options| {
            options
                .create_if_missing(create)
                // Four times the default, which leaves most checkpoints to the maintenance.
                .pragma("wal_autocheckpoint", "4000")
                .synchronous(SqliteSynchronous::Full)
                .busy_timeout(Duration::from_secs(5))
        });
        let writer = Database::connect(pool.clone().max_connections(1).to_owned()).await?;
        // An upsert's copies of the pages that it changes would spill to a file.
        writer.execute_unprepared("PRAGMA temp_store = MEMORY").await?;
        if pool.get_url().contains(":memory:") || pool.get_url().contains("mode=memory") {
            return Ok(Pools::shared(writer));
        }
        if create {
            // This switch does not wait for a busy lock.
            let switch =
                || async { Ok(writer.execute_unprepared("PRAGMA journal_mode = WAL").await?) };
            retry_on_contention(switch).await?;
        }
        Ok(Pools { general: Database::connect(pool).await?, batches: writer.clone(), writer })
    }

    async fn inspect(&self, connection: &DatabaseConnection) -> Result<usize, Error> {
        const FULL: i64 = 2;
        let ask = Statement::from_string(DbBackend::Sqlite, "PRAGMA synchronous");
        let level = connection.query_one_raw(ask).await?.map(|row| row.try_get_by_index(0));
        if level.transpose()? < Some(FULL) { Err(Error::NotDurable) } else { Ok(512 << 20) }
    }

    async fn commit(&self, db: &Db, batch: Batch<'_>) -> Result<(), DatabaseError> {
        if !matches!(db.batches().inner, DatabaseConnectionType::SqlxSqlitePoolConnection(_)) {
            return batch.commit_in(db, db.begin_batch()).await;
        }
        direct::commit(db, db.batches().get_sqlite_connection_pool(), "BEGIN IMMEDIATE", batch)
            .await
    }
}
