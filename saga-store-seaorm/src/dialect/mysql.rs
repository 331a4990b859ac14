//! MySQL and MariaDB.

use async_trait::async_trait;
use sea_orm::{ConnectionTrait, DatabaseConnection, DbBackend, Statement};

use super::{Dialect, Syntax};
use crate::{
    error::{DatabaseError, Error},
    sql::{Fields, Type},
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
            table_options: " ENGINE = InnoDB ROW_FORMAT = DYNAMIC",
            now: "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000)",
            // Each table is created by one atomic statement.
            lock_migrations: None,
            by_primary_key: " FORCE INDEX (PRIMARY)",
            for_update: " FOR UPDATE",
            latest: " LOCK IN SHARE MODE",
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
}
