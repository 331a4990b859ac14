//! MySQL and MariaDB.

use async_trait::async_trait;
use sea_orm::{
    ConnectOptions, ConnectionTrait, Database, DatabaseConnection, DatabaseConnectionType,
    DbBackend, Statement,
};
use sqlx::AssertSqlSafe;

use super::{Dialect, IDLE_TRANSACTION_TIMEOUT, Pools, Syntax, direct};
use crate::{
    error::{DatabaseError, Error},
    options::StoreOptions,
    sql::{Db, Fields, Type},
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
            latest: " LOCK IN SHARE MODE",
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

    /// MySQL can bound only the silence of a whole session, so batches get sessions of their own.
    async fn connect(&self, mut pool: ConnectOptions, _: &StoreOptions) -> Result<Pools, Error> {
        let shared = Pools::shared(Database::connect(pool.clone()).await?);
        pool.max_connections(4).idle_timeout(IDLE_TRANSACTION_TIMEOUT / 3).connect_lazy(true);
        pool.map_sqlx_mysql_pool_opts(|options| {
            options.after_connect(|session, _| {
                let set_timeout =
                    format!("SET SESSION wait_timeout = {}", IDLE_TRANSACTION_TIMEOUT.as_secs());
                Box::pin(async {
                    sqlx::raw_sql(AssertSqlSafe(set_timeout)).execute(session).await.map(drop)
                })
            })
        });
        Ok(Pools { batches: Database::connect(pool).await?, ..shared })
    }

    /// The server drops a connection that sends more, which would look like an outage for ever.
    async fn inspect(&self, connection: &DatabaseConnection) -> Result<usize, Error> {
        let ask = "SELECT CAST(@@max_allowed_packet AS SIGNED)";
        let row = connection.query_one_raw(Statement::from_string(DbBackend::MySql, ask)).await?;
        let packet: i64 = Fields::of(&row.ok_or(DatabaseError::damaged("setting"))?).get()?;
        Ok(usize::try_from(packet - 1024).unwrap_or(0))
    }

    fn on_conflict(&self, _key: &str, columns: &[&str]) -> String {
        let sets: Vec<_> = columns.iter().map(|name| format!("{name} = VALUES({name})")).collect();
        format!("ON DUPLICATE KEY UPDATE {}", sets.join(", "))
    }

    async fn commit(&self, db: &Db, batch: Batch<'_>) -> Result<(), DatabaseError> {
        if !matches!(db.batches().inner, DatabaseConnectionType::SqlxMySqlPoolConnection(_)) {
            return batch.commit_in(db, db.begin_batch()).await;
        }
        direct::commit(db, db.batches().get_mysql_connection_pool(), "BEGIN", batch).await
    }
}
