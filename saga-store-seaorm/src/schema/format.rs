//! The format's number, which the `schema` table records once the tables are wholly in it.

use sea_orm::DatabaseTransaction;

use crate::{
    error::{Class, DatabaseError},
    sql::{Db, Fields, TableNames},
};

/// The format that this release reads and writes.
pub(super) const CURRENT: i64 = 2;

const NEWEST: &str = "SELECT MAX(version) FROM {schema}";

/// `None` if the tables have not been created.
pub(super) async fn stored(db: &Db) -> Result<Option<i64>, DatabaseError> {
    match db.read(db.sql(NEWEST)).await {
        Ok(rows) => Fields::first(&rows),
        Err(error) if error.class == Class::Undefined => Ok(None),
        Err(error) => Err(error),
    }
}

/// The statement that records `format`. It may be repeated.
pub(super) fn record(names: &TableNames, format: i64) -> String {
    let unless_there = names.dialect.on_conflict("version", &["version"]);
    names.expand(&format!("INSERT INTO {{schema}} (version) VALUES ({format}) {unless_there}"))
}

/// Ends a printed migration, whose client may have gone on after an error. Unless all the `checks`
/// hold, it fails, by recording the format before once more.
pub(super) fn record_if(
    names: &TableNames,
    format: i64,
    checks: impl Iterator<Item = String>,
) -> String {
    names.expand(&format!(
        "-- This fails if a statement above has failed. `cargo saga migrate` then finishes the job.\n\
        INSERT INTO {{schema}} (version) SELECT CASE\n    WHEN {}\n    THEN {format} ELSE {} END",
        checks.collect::<Vec<_>>().join("\n    AND "),
        format - 1,
    ))
}

/// Begins a transaction that keeps other nodes' migrations waiting, by locking the row of `format`.
///
/// `None` if another node has finished the migration from that format.
pub(super) async fn lock(
    db: &Db,
    format: i64,
) -> Result<Option<DatabaseTransaction>, DatabaseError> {
    let transaction = db.begin_batch().await?;
    let lock = db.sql("UPDATE {schema} SET version = version WHERE version = ?").bind(format);
    lock.execute(&transaction).await?;
    let newest: Option<i64> = Fields::first(&db.sql(NEWEST).query(&transaction).await?)?;
    if newest == Some(format) {
        return Ok(Some(transaction));
    }
    transaction.rollback().await?;
    Ok(None)
}
