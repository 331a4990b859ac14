//! The order in which messages leave the outbox.
//!
//! A serial id cannot give it, because distributed databases hand those out in ranges, one to a
//! connection. A message is stamped with the database's clock in microseconds, or just past the
//! newest stamp in the outbox if that is later. So it follows every message that was committed
//! before it, even if the clock has been set back.

use sea_orm::QueryResult;

use crate::{
    dialect::Syntax,
    error::DatabaseError,
    sql::{Db, Fields, Sql},
};

/// The query for [`next_stamp`].
pub(crate) fn query(db: &Db) -> Sql<'_> {
    let Syntax { now_micros, may_read_outbox, .. } = db.names.dialect.syntax();
    db.sql(format!(
        "SELECT {now_micros}, \
        CASE WHEN {may_read_outbox} THEN (SELECT MAX(queued_at) FROM {{outbox}}) END"
    ))
}

pub(crate) fn next_stamp(rows: &[QueryResult]) -> Result<i64, DatabaseError> {
    let mut row = Fields::of(rows.first().ok_or_else(|| DatabaseError::damaged("clock"))?);
    let now: i64 = row.get()?;
    let newest: Option<i64> = row.get()?;
    Ok(now.max(newest.unwrap_or(0).saturating_add(1)))
}
