//! The connection pools, and the ways to run a statement or a transaction on them.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use backon::{ExponentialBuilder, Retryable};
use parking_lot::Mutex;
use sea_orm::{
    ConnectionTrait, DatabaseConnection, DatabaseTransaction, QueryResult, SqliteTransactionMode,
    Statement, TransactionOptions, TransactionTrait,
};
use tokio::sync::Notify;

use super::{Rows, Sql, TableNames};
use crate::{
    dialect::{IDLE_TRANSACTION_TIMEOUT, Pools},
    error::{Class, DatabaseError, Error},
};

/// One store's way to its database.
pub(crate) struct Db {
    pub names: TableNames,
    /// The most bytes that the server takes in one statement.
    pub max_statement: usize,
    /// Notified when this process has put a message in the outbox.
    pub outbox_filled: Notify,
    pools: Pools,
    transaction_pooler: bool,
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
        transaction_pooler: bool,
    ) -> Result<Self, Error> {
        let max_statement = names.dialect.inspect(&pools.writer).await?;
        let plans = Mutex::new(PlanAge { generation: 0, since: Instant::now(), rows_written: 0 });
        Ok(Self {
            names,
            max_statement,
            outbox_filled: Notify::new(),
            pools,
            transaction_pooler,
            plans,
            rows_since_maintenance: Arc::default(),
        })
    }

    /// The same pools, for other tables.
    pub async fn with_names(&self, names: TableNames) -> Result<Self, Error> {
        Self::open(names, self.pools.clone(), self.transaction_pooler).await
    }

    pub fn connection(&self) -> &DatabaseConnection {
        &self.pools.general
    }

    /// The pool on which a statement can commit by itself, unless a pooler is in the way.
    #[cfg(feature = "postgres")]
    pub fn direct_writer(&self) -> Option<&sqlx::PgPool> {
        use sea_orm::DatabaseConnectionType::SqlxPostgresPoolConnection;
        let writer = &self.pools.writer;
        (!self.transaction_pooler && matches!(writer.inner, SqlxPostgresPoolConnection(_)))
            .then(|| writer.get_postgres_connection_pool())
    }

    /// The pool that commits batches.
    #[cfg(any(feature = "sqlite", feature = "mysql"))]
    pub fn batches(&self) -> &DatabaseConnection {
        &self.pools.batches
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
            let pool = self.pools.general.clone();
            tokio::spawn(async move {
                // What it leaves undone, a later commit does.
                pool.execute_unprepared(statement).await.ok();
                *rows_since_maintenance = 0;
            });
        }
    }

    /// Runs one query by itself.
    pub async fn read(&self, sql: Sql<'_>) -> Result<Vec<QueryResult>, DatabaseError> {
        self.alone(&self.pools.general, sql.build()).await
    }

    /// Runs and commits one statement by itself.
    pub async fn write(&self, statement: Statement) -> Result<(), DatabaseError> {
        self.alone(&self.pools.writer, statement).await.map(drop)
    }

    async fn alone(
        &self,
        pool: &DatabaseConnection,
        statement: Statement,
    ) -> Result<Vec<QueryResult>, DatabaseError> {
        if !self.transaction_pooler {
            return Ok(pool.query_all_raw(statement).await?);
        }
        let transaction = self.begin_batch().await?;
        let rows = transaction.query_all_raw(statement).await?;
        transaction.commit().await?;
        Ok(rows)
    }

    /// Begins a transaction that will write. Call it from [`detached`](Self::detached) work.
    pub async fn begin(&self) -> Result<DatabaseTransaction, DatabaseError> {
        self.begin_on(&self.pools.writer, "").await
    }

    /// The same for statements that follow each other at once. If the client goes silent among them,
    /// the server ends the transaction, whose locks would keep other nodes from taking over.
    pub async fn begin_batch(&self) -> Result<DatabaseTransaction, DatabaseError> {
        let set_timeout = format!(
            "; SET LOCAL idle_in_transaction_session_timeout = {}",
            IDLE_TRANSACTION_TIMEOUT.as_millis()
        );
        self.begin_on(&self.pools.batches, &set_timeout).await
    }

    async fn begin_on(
        &self,
        pool: &DatabaseConnection,
        behind_pooler: &str,
    ) -> Result<DatabaseTransaction, DatabaseError> {
        let options = TransactionOptions {
            sqlite_transaction_mode: Some(SqliteTransactionMode::Immediate),
            ..TransactionOptions::default()
        };
        let transaction = pool.begin_with_options(options).await?;
        if self.transaction_pooler {
            // The server's connection still has the statements of its last client, by the same names.
            transaction.execute_unprepared(&format!("DEALLOCATE ALL{behind_pooler}")).await?;
        }
        Ok(transaction)
    }

    /// Runs `work` in a task of its own, and again after a deadlock.
    ///
    /// A transaction that is cancelled while it begins can return to the pool still open.
    pub async fn detached<T, F>(
        self: &Arc<Self>,
        work: impl Fn(Arc<Self>) -> F + Send + Sync + 'static,
    ) -> Result<T, DatabaseError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, DatabaseError>> + Send,
    {
        let db = self.clone();
        let task = tokio::spawn(async move { retry_on_contention(|| work(db.clone())).await });
        task.await.unwrap_or_else(|_| Err(DatabaseError::new(Class::Other, "it was interrupted")))
    }

    /// As [`detached`](Self::detached), but it waits for other writers however long they take.
    pub async fn detached_until_free<T, F>(
        self: &Arc<Self>,
        work: impl Fn(Arc<Self>) -> F + Clone + Send + Sync + 'static,
    ) -> Result<T, DatabaseError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, DatabaseError>> + Send,
    {
        loop {
            match self.detached(work.clone()).await {
                Err(error) if error.class == Class::Contention => {}
                result => return result,
            }
        }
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

/// Repeats `work`, a few times, while it meets a deadlock or a busy lock.
pub(crate) async fn retry_on_contention<T, F>(work: impl Fn() -> F) -> Result<T, DatabaseError>
where
    F: Future<Output = Result<T, DatabaseError>>,
{
    let backoff = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(2))
        .with_max_times(10)
        .with_jitter();
    work.retry(backoff).when(|error| error.class == Class::Contention).await
}
