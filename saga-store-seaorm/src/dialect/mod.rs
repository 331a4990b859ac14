//! Everything that differs between the databases, in one file for each.

#[cfg(feature = "postgres")]
mod arrays;
#[cfg(any(feature = "sqlite", feature = "mysql"))]
mod direct;
#[cfg(feature = "mysql")]
mod mysql;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;
mod value_lists;

use std::time::Duration;

use async_trait::async_trait;
use sea_orm::{ConnectOptions, DatabaseConnection, DbBackend, Statement, Value};

use crate::{
    connections::Pools,
    error::{DatabaseError, Error},
    options::StoreOptions,
    sql::{Db, Rows, Sql, Type},
    store::batch::Batch,
};

/// How long a server waits for the next statement of a batch.
pub(crate) const IDLE_TRANSACTION_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a batch waits for a lock. The engine then sends its writes apart.
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) fn of(backend: DbBackend) -> Result<&'static dyn Dialect, Error> {
    #[allow(unreachable_patterns, reason = "which arms are reached depends on the features")]
    match backend {
        #[cfg(feature = "sqlite")]
        DbBackend::Sqlite => Ok(&sqlite::Sqlite),
        #[cfg(feature = "postgres")]
        DbBackend::Postgres => Ok(&postgres::Postgres),
        #[cfg(feature = "mysql")]
        DbBackend::MySql => Ok(&mysql::MySql),
        DbBackend::Sqlite => Err(Error::FeatureOff { feature: "sqlite" }),
        DbBackend::Postgres => Err(Error::FeatureOff { feature: "postgres" }),
        DbBackend::MySql => Err(Error::FeatureOff { feature: "mysql" }),
        _ => Err(Error::UnknownScheme),
    }
}

/// The differences that are only words.
pub(crate) struct Syntax {
    pub backend: DbBackend,
    pub quote: char,
    pub numbers_parameters: bool,
    pub has_schemas: bool,
    pub inline_indexes: bool,
    pub keeps_plans: bool,
    /// Begins an insert of many rows, in a transaction that is rolled back if it fails.
    pub insert: &'static str,
    /// Whether an insert may list spare rows, and cut them off with `LIMIT`.
    pub pads_inserts: bool,
    pub table_options: &'static str,
    /// More options for a table that is little more than its primary key, to store it only once.
    pub key_table_options: &'static str,
    /// The clock, in milliseconds since 1970.
    pub now: &'static str,
    /// The same in microseconds.
    pub now_micros: &'static str,
    /// 1 on a server that takes no writes, and otherwise 0.
    pub is_read_only: &'static str,
    /// Finds an index by its name, and its schema or NULL for the default one.
    pub find_index: &'static str,
    /// Finds the schema that an unqualified table name leads to, where there is a search path.
    pub find_schema: Option<&'static str>,
    /// What goes before and after a printed migration, to apply it whole or not at all.
    pub script_transaction: [&'static str; 2],
    /// Takes the write lock, where a transaction that has read can no longer wait for it.
    pub lock_for_writing: Option<&'static str>,
    /// A condition under which reading the outbox cannot make the caller's transaction fail.
    pub may_read_outbox: &'static str,
    /// What goes before and after a list of `(saga_id, seq, record_id)` to count those in the journal.
    pub count_records: [&'static str; 2],
    /// Keeps other migrations out until the transaction ends.
    pub lock_migrations: Option<&'static str>,
    /// After a table's name: finds rows by primary key, so that a locking read locks no others.
    pub by_primary_key: &'static str,
    /// After a query: locks its rows.
    pub for_update: &'static str,
    /// Sets, for one transaction, how many milliseconds the server waits for its next statement.
    pub limit_idle_transaction: Option<&'static str>,
    /// Does in the background what a commit would otherwise stop to do.
    pub maintenance: Option<&'static str>,
    /// How many commits are worth running at once.
    pub commit_lanes: usize,
}

/// What a store has found out about its server.
#[derive(Clone, Copy)]
pub(crate) struct ServerSettings {
    /// The most bytes that it takes in one statement.
    pub max_statement: usize,
    /// Whether batches must see to it that they are synced.
    pub forces_sync: bool,
    /// Makes another transaction sync its commit, where the server would not.
    pub sync_transaction: Option<&'static str>,
}

impl ServerSettings {
    fn taking(max_statement: usize) -> Self {
        Self { max_statement, forces_sync: false, sync_transaction: None }
    }
}

/// The answer to a connection that SeaORM did not make from a sqlx pool.
const NOT_A_POOL: Error = Error::InvalidOption("the connection must be a sqlx pool");

/// One part of the transaction that commits a batch.
pub(crate) struct Stage {
    pub statement: Statement,
    /// For a query, the number that it must return.
    pub expected: Option<usize>,
}

#[async_trait]
pub(crate) trait Dialect: Sync {
    fn syntax(&self) -> &'static Syntax;

    fn column_type(&self, kind: Type) -> String;

    /// Opens pools of the store's own.
    async fn connect(&self, pool: ConnectOptions, options: &StoreOptions) -> Result<Pools, Error>;

    /// Builds on the application's pool.
    fn attach(&self, pool: DatabaseConnection, options: &StoreOptions) -> Result<Pools, Error>;

    /// Checks that commits are durable, and reads the server's limits.
    async fn inspect(&self, pools: &Pools, options: &StoreOptions)
    -> Result<ServerSettings, Error>;

    /// After an insert: where `key` is taken, sets these columns of that row instead.
    fn on_conflict(&self, key: &str, columns: &[&str]) -> String {
        let sets: Vec<_> = columns.iter().map(|name| format!("{name} = excluded.{name}")).collect();
        format!("ON CONFLICT ({key}) DO UPDATE SET {}", sets.join(", "))
    }

    fn any_of<'a>(&self, sql: Sql<'a>, values: Vec<Value>) -> Sql<'a> {
        value_lists::any_of(sql, values)
    }

    /// Adds the test that a row's `key` comes after `last`, in the form that uses the key's index.
    fn past<'a>(&self, sql: Sql<'a>, key: &[&str], last: &[Value]) -> Sql<'a> {
        let test = format!("({}) > ({})", key.join(", "), vec!["?"; key.len()].join(", "));
        sql.push(&test).bind_all(last.iter().cloned())
    }

    /// The statements that insert `rows` in order, each ending in `tail`.
    fn insert<'a>(
        &self,
        db: &'a Db,
        rows: Rows<'_>,
        tail: &str,
    ) -> Result<Vec<Sql<'a>>, DatabaseError> {
        Ok(value_lists::insert(db, rows, tail)?.into_iter().map(|sql| sql.into_sql(db)).collect())
    }

    /// A `FROM` clause that pairs each `saga` with each `record` of its journal from its checkpoint on.
    fn journals_from_checkpoint(&self) -> &'static str {
        "{instances} AS saga CROSS JOIN {journal} AS record \
        ON record.saga_id = saga.id AND record.seq >= COALESCE(saga.checkpoint, 0)"
    }

    /// Queries for the rows of these distinct queues. The `order` and its limit apply to each by itself.
    fn each_queue<'a>(&self, db: &'a Db, queues: &[&[u8]], order: &str) -> Vec<Sql<'a>> {
        value_lists::each_queue(db, queues, order)
    }

    fn plan(&self, db: &Db, batch: Batch<'_>) -> Result<Vec<Stage>, DatabaseError> {
        Ok(value_lists::plan(db, batch)?.into_iter().map(|sql| sql.into_stage(db)).collect())
    }
}
