//! MySQL and MariaDB.

use std::sync::Arc;

use async_trait::async_trait;
use sea_orm::{
    ConnectOptions, Database, DatabaseConnection, DatabaseConnectionType, DbBackend, QueryResult,
    Statement, Value,
};
use sqlx::Executor;

use super::{
    Dialect, IDLE_TRANSACTION_TIMEOUT, LOCK_TIMEOUT, NOT_A_POOL, ServerSettings, Syntax,
    direct::BoundBatch, value_lists,
};
use crate::{
    connections::{Connections, Pools, Role, Sessions, with_release_check},
    error::{DatabaseError, Error},
    options::StoreOptions,
    sql::{Db, Fields, Sql, Type},
    store::batch::Batch,
};

pub(super) struct MySql;

#[async_trait]
impl Dialect for MySql {
    fn syntax(&self) -> &'static Syntax {
        &Syntax {
            backend: DbBackend::MySql,
            quote: '`',
            numbers_parameters: false,
            has_schemas: true,
            inline_indexes: true,
            keeps_plans: false,
            insert: "INSERT",
            pads_inserts: false,
            table_options: " ENGINE = InnoDB ROW_FORMAT = DYNAMIC",
            key_table_options: "",
            now: "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000)",
            now_micros: "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))",
            is_read_only: "CAST(@@read_only <> 0 OR @@innodb_read_only <> 0 AS SIGNED)",
            find_index: "SELECT 1 FROM information_schema.statistics \
                WHERE index_name = ? AND table_schema = COALESCE(?, DATABASE())",
            find_schema: None,
            script_transaction: ["", ""],
            lock_for_writing: None,
            may_read_outbox: "true",
            count_records: [
                "SELECT COUNT(*) FROM {journal} FORCE INDEX (PRIMARY) \
                WHERE (saga_id, seq, record_id) IN (",
                ")",
            ],
            // Each table is created by one atomic statement.
            lock_migrations: None,
            by_primary_key: " FORCE INDEX (PRIMARY)",
            for_update: " FOR UPDATE",
            limit_idle_transaction: None,
            maintenance: None,
            commit_lanes: 2,
        }
    }

    fn column_type(&self, kind: Type) -> String {
        match kind {
            Type::Serial => "BIGINT AUTO_INCREMENT PRIMARY KEY".to_owned(),
            Type::Integer => "BIGINT".to_owned(),
            Type::Boolean => "BOOLEAN".to_owned(),
            // Every text collation that both servers have ignores trailing spaces.
            Type::Name(bytes) | Type::Key(bytes) => format!("VARBINARY({bytes})"),
            Type::Bytes => "LONGBLOB".to_owned(),
        }
    }

    async fn connect(&self, mut pool: ConnectOptions, _: &StoreOptions) -> Result<Pools, Error> {
        pool.map_sqlx_mysql_pool_opts(|pool| {
            // A transaction that was cancelled while it began is still open.
            with_release_check(pool, "ROLLBACK").after_connect(|connection, _| {
                Box::pin(async { connection.execute("SET autocommit = 1").await.map(drop) })
            })
        });
        Ok(pools(Database::connect(pool).await?, true))
    }

    fn attach(&self, pool: DatabaseConnection, _: &StoreOptions) -> Result<Pools, Error> {
        let is_pool = matches!(pool.inner, DatabaseConnectionType::SqlxMySqlPoolConnection(_));
        if is_pool { Ok(pools(pool, false)) } else { Err(NOT_A_POOL) }
    }

    async fn inspect(
        &self,
        pools: &Pools,
        options: &StoreOptions,
    ) -> Result<ServerSettings, Error> {
        let ask = "SELECT CAST(@@max_allowed_packet AS SIGNED), \
            CAST(@@innodb_flush_log_at_trx_commit AS SIGNED)";
        let rows =
            pools.own.read(Role::Query, Statement::from_string(DbBackend::MySql, ask)).await?;
        let mut row = Fields::of(rows.first().ok_or(DatabaseError::damaged("setting"))?);
        let packet: i64 = row.get()?;
        if matches!(row.get::<i64>()?, 0 | 2) && !options.allow_unsynced_commits {
            return Err(Error::ServerNotDurable { setting: "innodb_flush_log_at_trx_commit = 1" });
        }
        // The server drops a connection that sends more, which would look like an outage for ever.
        Ok(ServerSettings::taking(usize::try_from(packet - 1024).unwrap_or(0)))
    }

    fn past<'a>(&self, mut sql: Sql<'a>, key: &[&str], last: &[Value]) -> Sql<'a> {
        for (column, value) in key.iter().zip(last) {
            sql = sql.push(&format!("({column} > ? OR {column} = ? AND "));
            sql = sql.bind_all([value.clone(), value.clone()]);
        }
        sql.push("false").push(&")".repeat(key.len()))
    }

    fn on_conflict(&self, _key: &str, columns: &[&str]) -> String {
        let sets: Vec<_> = columns.iter().map(|name| format!("{name} = VALUES({name})")).collect();
        format!("ON DUPLICATE KEY UPDATE {}", sets.join(", "))
    }
}

fn pools(pool: DatabaseConnection, checks_releases: bool) -> Pools {
    let own = Arc::new(Sessions::new(
        pool.get_mysql_connection_pool(),
        set_up,
        MySql.syntax().is_read_only,
    ));
    Pools { application: pool.clone(), transactions: pool, checks_releases, own }
}

/// MySQL can bound the silence in a transaction only by that of the whole session. Without
/// autocommit, a batch needs no round trip to begin.
fn set_up(role: Role) -> Option<String> {
    Some(match role {
        Role::Commit => format!(
            "SET autocommit = 0, wait_timeout = {}, innodb_lock_wait_timeout = {}",
            IDLE_TRANSACTION_TIMEOUT.as_secs(),
            LOCK_TIMEOUT.as_secs(),
        ),
        _ => "SET autocommit = 1".to_owned(),
    })
}

#[async_trait]
impl Connections for Sessions<sqlx::MySql> {
    async fn read(
        &self,
        role: Role,
        statement: Statement,
    ) -> Result<Vec<QueryResult>, DatabaseError> {
        let mut session = self.take(role).await?;
        let rows = session.query(statement).await;
        session.finish(rows)
    }

    async fn write(&self, role: Role, statement: Statement) -> Result<u64, DatabaseError> {
        let mut session = self.take(role).await?;
        let done = session.execute(statement).await;
        session.finish(done.map(|done| done.rows_affected()))
    }

    async fn commit(&self, db: &Db, batch: Batch<'_>) -> Result<(), DatabaseError> {
        let batch = BoundBatch::<sqlx::MySql>::new(db, value_lists::plan(db, batch)?);
        let mut session = self.take(Role::Commit).await?;
        let written = batch.run(session.connection()).await;
        session.end_transaction(written).await
    }

    fn retire(&self) {
        Sessions::retire(self);
    }

    fn note_read_only_server(&self) {
        Sessions::note_read_only_server(self);
    }
}
