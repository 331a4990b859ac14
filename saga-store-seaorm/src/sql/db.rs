//! The ways to run a statement or a transaction.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use sea_orm::{
    ConnectionTrait, DatabaseConnection, DatabaseTransaction, QueryResult, SqliteTransactionMode,
    Statement, TransactionOptions, TransactionTrait,
};
use tokio::sync::Notify;

use super::{Fields, Rows, Sql, TableNames};
use crate::{
    barrier::uses::KeyUses,
    connections::{Pools, Role},
    dialect::{IDLE_TRANSACTION_TIMEOUT, ServerSettings},
    encryption::settings::{self, KeySource, KnownEncryption},
    error::{DatabaseError, Error},
    options::StoreOptions,
    store::batch::Batch,
};

/// One store's way to its database.
pub(crate) struct Db {
    pub names: TableNames,
    pub server: ServerSettings,
    /// Notified when this process has put a message in the outbox.
    pub outbox_filled: Notify,
    pub key_uses: KeyUses,
    pub known_encryption: KnownEncryption,
    pub(super) pools: Pools,
    transaction_pooler: bool,
    /// Lets one transaction at a time queue for a connection. On SQLite the engine is in the same
    /// queue, and so never waits behind a crowd.
    pool_queue: tokio::sync::Mutex<()>,
    plans: Mutex<PlanAge>,
    /// Rows written since the last maintenance began. It is locked while that runs.
    rows_since_maintenance: Arc<tokio::sync::Mutex<usize>>,
}

/// PostgreSQL keeps the plan of a prepared statement, even a scan chosen while the table was empty.
/// A change to the statement's text makes it plan again.
struct PlanAge {
    generation: u64,
    since: Instant,
    rows_written: usize,
}

impl Db {
    pub async fn open(
        names: TableNames,
        pools: Pools,
        options: &StoreOptions,
    ) -> Result<Self, Error> {
        let server = names.dialect.inspect(&pools, options).await?;
        Ok(Self::new(names, pools, server, options.transaction_pooler, options.keys.clone()))
    }

    fn new(
        names: TableNames,
        pools: Pools,
        server: ServerSettings,
        transaction_pooler: bool,
        keys: KeySource,
    ) -> Self {
        let plans = Mutex::new(PlanAge { generation: 0, since: Instant::now(), rows_written: 0 });
        Self {
            names,
            server,
            outbox_filled: Notify::new(),
            key_uses: KeyUses::default(),
            known_encryption: KnownEncryption::new(keys),
            pools,
            transaction_pooler,
            pool_queue: tokio::sync::Mutex::default(),
            plans,
            rows_since_maintenance: Arc::default(),
        }
    }

    /// The same pools, to migrate other tables with.
    pub fn with_names(&self, names: TableNames) -> Self {
        Self::new(
            names,
            self.pools.clone(),
            self.server,
            self.transaction_pooler,
            KeySource::default(),
        )
    }

    pub fn connection(&self) -> &DatabaseConnection {
        &self.pools.application
    }

    pub fn sql(&self, template: impl Into<String>) -> Sql<'_> {
        Sql { db: self, template: template.into(), values: Vec::new() }
    }

    pub(super) fn plan_tag(&self) -> String {
        if self.names.dialect.syntax().keeps_plans {
            format!(" /* {} */", self.plans.lock().generation)
        } else {
            String::new()
        }
    }

    /// Retires the prepared plans once tables may have outgrown them.
    pub fn count_written(&self, rows: usize) {
        let mut plans = self.plans.lock();
        plans.rows_written += rows;
        if plans.rows_written >= 1024 && plans.since.elapsed() >= Duration::from_secs(2) {
            *plans = PlanAge {
                generation: plans.generation + 1,
                since: Instant::now(),
                rows_written: 0,
            };
        }
    }

    /// Starts the dialect's maintenance once enough has been written.
    pub fn run_maintenance(&self, rows: usize) {
        let Some(statement) = self.names.dialect.syntax().maintenance else { return };
        let Ok(mut rows_since_maintenance) = self.rows_since_maintenance.clone().try_lock_owned()
        else {
            return;
        };
        *rows_since_maintenance += rows;
        if *rows_since_maintenance >= 1024 {
            let pool = self.pools.application.clone();
            tokio::spawn(async move {
                // What it leaves undone, a later commit does.
                pool.execute_unprepared(statement).await.ok();
                *rows_since_maintenance = 0;
            });
        }
    }

    /// Runs one query by itself.
    pub async fn read(&self, sql: Sql<'_>) -> Result<Vec<QueryResult>, DatabaseError> {
        self.read_as(Role::Query, sql).await
    }

    pub async fn read_as(
        &self,
        role: Role,
        sql: Sql<'_>,
    ) -> Result<Vec<QueryResult>, DatabaseError> {
        self.pools.own.read(role, sql.build()).await
    }

    /// Runs and commits one statement by itself.
    pub async fn write(&self, statement: Statement) -> Result<(), DatabaseError> {
        if self.server.sync_transaction.is_none() {
            return self.write_as(Role::Query, statement).await;
        }
        let transaction = self.begin().await?;
        transaction.execute_raw(statement).await?;
        Ok(transaction.commit().await?)
    }

    pub async fn write_as(&self, role: Role, statement: Statement) -> Result<(), DatabaseError> {
        self.pools.own.write(role, statement).await.map(drop)
    }

    /// Runs and commits one statement for the engine, and returns how many rows it matched.
    pub async fn count_changed(&self, sql: Sql<'_>) -> Result<u64, DatabaseError> {
        self.pools.own.write(Role::Engine, sql.build()).await
    }

    /// The database's clock, in milliseconds. Every node asks for it at each heartbeat.
    pub async fn now(&self) -> Result<i64, DatabaseError> {
        let is_read_only = self.names.dialect.syntax().is_read_only;
        let ask = format!("SELECT {{now}}, {is_read_only}, {}", settings::STORED);
        let asked_at = Instant::now();
        let rows = self.read_as(Role::Engine, self.sql(ask)).await?;
        let mut row = Fields::of(rows.first().ok_or_else(|| DatabaseError::damaged("clock"))?);
        let now = row.get()?;
        if row.get::<i64>()? == 1 {
            self.pools.own.note_read_only_server();
        }
        self.known_encryption.learn(row.get()?, asked_at);
        Ok(now)
    }

    pub async fn commit(&self, batch: Batch<'_>) -> Result<(), DatabaseError> {
        self.pools.own.commit(self, batch).await
    }

    /// Begins a transaction that will write. Call it from [`detached`](Self::detached) work.
    pub async fn begin(&self) -> Result<DatabaseTransaction, DatabaseError> {
        let options = TransactionOptions {
            sqlite_transaction_mode: Some(SqliteTransactionMode::Immediate),
            ..TransactionOptions::default()
        };
        self.pools.own.follow_settings();
        let has_one_writer = self.names.dialect.syntax().lock_for_writing.is_some();
        let turn = if has_one_writer { Some(self.pool_queue.lock().await) } else { None };
        let transaction = self.pools.transactions.begin_with_options(options).await?;
        drop(turn);
        if self.transaction_pooler {
            // The server's connection still has the statements of its last client, by the same names.
            transaction.execute_unprepared("DEALLOCATE ALL").await?;
        }
        if let Some(sync) = self.server.sync_transaction {
            transaction.execute_unprepared(sync).await?;
        }
        Ok(transaction)
    }

    /// The same for statements that follow each other at once. If the client goes silent among them,
    /// PostgreSQL ends the transaction, whose locks would keep other nodes waiting.
    pub async fn begin_batch(&self) -> Result<DatabaseTransaction, DatabaseError> {
        let transaction = self.begin().await?;
        if let Some(setting) = self.names.dialect.syntax().limit_idle_transaction {
            let limit = format!("{setting} = {}", IDLE_TRANSACTION_TIMEOUT.as_millis());
            transaction.execute_unprepared(&limit).await?;
        }
        Ok(transaction)
    }

    /// Inserts any number of rows.
    pub async fn insert(
        &self,
        rows: Rows<'_>,
        on: &DatabaseTransaction,
    ) -> Result<(), DatabaseError> {
        for sql in self.names.dialect.insert(self, rows, "")? {
            sql.execute(on).await?;
        }
        Ok(())
    }
}
