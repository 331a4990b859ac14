//! SQLite, which has one writer at a time.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use async_trait::async_trait;
use parking_lot::Mutex;
use sea_orm::{
    ConnectOptions, ConnectionTrait, Database, DatabaseConnection, DatabaseConnectionType,
    DbBackend, QueryResult, Statement,
};
use sqlx::{Connection, Executor, SqlitePool, pool::PoolConnection, sqlite::SqliteSynchronous};

use super::{Dialect, ServerSettings, Syntax, direct::BoundBatch, value_lists};
use crate::{
    connections::{Connections, Pools, Role},
    error::{Class, DatabaseError, Error},
    options::StoreOptions,
    sql::{Db, Fields, Type, retry_while},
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
            is_read_only: "0",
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
            limit_idle_transaction: None,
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
                .statement_cache_capacity(256)
                // Four times the default, which leaves most checkpoints to the maintenance.
                .pragma("wal_autocheckpoint", "4000")
                .synchronous(SqliteSynchronous::Full)
                .busy_timeout(Duration::from_secs(5))
        });
        let writer = Database::connect(pool.clone().max_connections(1).to_owned()).await?;
        // An upsert's copies of the pages that it changes would spill to a file.
        writer.execute_unprepared("PRAGMA temp_store = MEMORY").await?;
        if pool.get_url().contains(":memory:") || pool.get_url().contains("mode=memory") {
            return Ok(pools(writer.clone(), writer));
        }
        if create {
            // This switch does not wait for a busy lock.
            let switch =
                || async { Ok(writer.execute_unprepared("PRAGMA journal_mode = WAL").await?) };
            retry_while(Class::is_transient, switch).await?;
        }
        Ok(pools(Database::connect(pool).await?, writer))
    }

    /// A connection beside the pool would make the application's own transactions fail as busy.
    fn attach(&self, pool: DatabaseConnection, _: &StoreOptions) -> Result<Pools, Error> {
        Ok(pools(pool.clone(), pool))
    }

    async fn inspect(
        &self,
        pools: &Pools,
        options: &StoreOptions,
    ) -> Result<ServerSettings, Error> {
        if !options.allow_unsynced_commits {
            require_sync(&pools.transactions).await?;
        }
        Ok(ServerSettings::taking(512 << 20))
    }
}

async fn require_sync(writer: &DatabaseConnection) -> Result<(), Error> {
    const FULL: i64 = 2;
    let ask = "SELECT synchronous, journal_mode, file = '' \
        FROM pragma_synchronous, pragma_journal_mode, pragma_database_list WHERE name = 'main'";
    let row = writer.query_one_raw(Statement::from_string(DbBackend::Sqlite, ask)).await?;
    let row = row.ok_or(DatabaseError::damaged("setting"))?;
    let mut row = Fields::of(&row);
    let (level, mode, in_memory): (i64, String, bool) = (row.get()?, row.get()?, row.get()?);
    match (mode.as_str(), sqlx_pool(writer)) {
        _ if level < FULL => Err(Error::NotDurable),
        _ if in_memory => Ok(()),
        ("off" | "memory", _) => Err(Error::NotDurable),
        ("delete", Some(pool)) if level == FULL => Ok(sync_directory(pool).await?),
        _ => Ok(()),
    }
}

/// With a rollback journal, a commit is the deletion of that file, which only `EXTRA` syncs.
async fn sync_directory(pool: &SqlitePool) -> Result<(), DatabaseError> {
    let options = Arc::unwrap_or_clone(pool.connect_options());
    pool.set_connect_options(options.synchronous(SqliteSynchronous::Extra));
    let mut open = vec![pool.acquire().await?];
    open.extend(std::iter::from_fn(|| pool.try_acquire()));
    for connection in &mut open {
        connection.execute("PRAGMA synchronous = EXTRA").await?;
    }
    Ok(())
}

fn sqlx_pool(connection: &DatabaseConnection) -> Option<&SqlitePool> {
    matches!(connection.inner, DatabaseConnectionType::SqlxSqlitePoolConnection(_))
        .then(|| connection.get_sqlite_connection_pool())
}

fn pools(readers: DatabaseConnection, writer: DatabaseConnection) -> Pools {
    let own = Arc::new(SqliteConnections {
        readers: readers.clone(),
        writer: writer.clone(),
        chain: Mutex::default(),
    });
    Pools { application: readers, transactions: writer, checks_releases: false, own }
}

struct SqliteConnections {
    readers: DatabaseConnection,
    writer: DatabaseConnection,
    /// The connection that running commits share, and how many have had it.
    chain: Mutex<(Weak<SharedWriter>, usize)>,
}

type SharedWriter = tokio::sync::Mutex<Option<PoolConnection<sqlx::Sqlite>>>;

impl SqliteConnections {
    /// Other writers wait for at most this many commits in a row.
    const MAX_CHAIN: usize = 8;

    /// Commits that overlap pass the connection on, since the pool would leave it idle for a ping.
    fn join_chain(&self) -> Arc<SharedWriter> {
        let (current, length) = &mut *self.chain.lock();
        let shared = current.upgrade().filter(|_| *length < Self::MAX_CHAIN).unwrap_or_else(|| {
            *length = 0;
            Arc::default()
        });
        *current = Arc::downgrade(&shared);
        *length += 1;
        shared
    }
}

#[async_trait]
impl Connections for SqliteConnections {
    async fn read(&self, _: Role, statement: Statement) -> Result<Vec<QueryResult>, DatabaseError> {
        Ok(self.readers.query_all_raw(statement).await?)
    }

    async fn write(&self, _: Role, statement: Statement) -> Result<u64, DatabaseError> {
        Ok(self.writer.execute_raw(statement).await?.rows_affected())
    }

    async fn commit(&self, db: &Db, batch: Batch<'_>) -> Result<(), DatabaseError> {
        let Some(pool) = sqlx_pool(&self.writer) else {
            return batch.commit_in(db, db.begin()).await;
        };
        let batch =
            BoundBatch::<sqlx::Sqlite>::new(db, value_lists::joined(value_lists::plan(db, batch)?));
        let shared = self.join_chain();
        let mut slot = shared.lock().await;
        let connection = match &mut *slot {
            Some(connection) => connection,
            empty => empty.insert(pool.acquire().await?),
        };
        // Dropping it at any point, even while it begins, rolls it back.
        let mut transaction = connection.begin_with("BEGIN IMMEDIATE").await?;
        batch.run(&mut transaction).await?;
        Ok(transaction.commit().await?)
    }
}
