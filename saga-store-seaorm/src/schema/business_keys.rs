//! Copies the business keys of format 1 from `instances` to `names`, a batch at a time.
//!
//! It goes in the order of the keys, so the highest key in `names` says where to go on from. Nodes
//! that race take turns, and share the work.

use std::sync::Arc;

use sea_orm::DatabaseTransaction;

use super::{
    format,
    progress::{MigrationProgress, Reporter},
};
use crate::{
    error::DatabaseError,
    sql::{Db, Fields},
};

/// Few enough to finish well within a strict statement time-out.
const BATCH: usize = 10_000;

/// It names `purgeable` so that it fails unless 0.1 has been fenced out, and can add no more keys.
pub(super) const COPY: &str = "INSERT INTO {names} (value, kind, scope, sharer, saga_id) \
    SELECT business_key, 'key', name, '', id FROM {instances} \
    WHERE root IS NULL AND purgeable IS NOT NULL";

pub(super) const ALL_COPIED: &str =
    "(SELECT COUNT(*) FROM {names}) = (SELECT COUNT(*) FROM {instances} WHERE root IS NULL)";

/// How far the copy has come.
#[derive(Clone, Default)]
struct Cursor {
    /// Every key up to this one has been copied.
    key: Vec<u8>,
    copied: u64,
}

pub(super) async fn copy(
    db: &Arc<Db>,
    from: i64,
    mut progress: MigrationProgress,
    reporter: &Reporter,
) -> Result<(), DatabaseError> {
    // The total is only for show, so a count that times out does not stop the migration.
    let count = db.read(db.sql("SELECT COUNT(*) FROM {instances} WHERE root IS NULL")).await;
    progress.rows = count.and_then(|rows| Fields::first(&rows)).ok().map(i64::unsigned_abs);
    let mut next = Some(Cursor::default());
    while let Some(cursor) = next {
        progress.rows_done = cursor.copied;
        reporter.report(&progress);
        next = db.detached_until_free(move |db| copy_batch(db, from, cursor.clone())).await?;
    }
    progress.rows_done = progress.rows.unwrap_or(progress.rows_done);
    reporter.report(&progress);
    Ok(())
}

/// `None` once nothing is left.
async fn copy_batch(
    db: Arc<Db>,
    from: i64,
    cursor: Cursor,
) -> Result<Option<Cursor>, DatabaseError> {
    let Some(transaction) = format::lock(&db, from).await? else { return Ok(None) };
    let Cursor { key: after, copied } = skip_copied(&db, &transaction, cursor).await?;
    let find_last = db.sql(format!(
        "SELECT business_key FROM {{instances}} WHERE business_key > ? \
        ORDER BY business_key LIMIT 1 OFFSET {BATCH}"
    ));
    let rows = find_last.bind(after.clone()).query(&transaction).await?;
    let last: Option<Vec<u8>> = rows.first().map(|row| Fields::of(row).get()).transpose()?;
    let mut insert = db.sql(COPY).push(" AND business_key > ?").bind(after);
    if let Some(last) = &last {
        insert = insert.push(" AND business_key <= ?").bind(last.clone());
    }
    let copied = copied + insert.execute(&transaction).await?;
    transaction.commit().await?;
    Ok(last.map(|key| Cursor { key, copied }))
}

/// Moves past what other nodes have copied, or this one did before it was killed.
async fn skip_copied(
    db: &Db,
    transaction: &DatabaseTransaction,
    cursor: Cursor,
) -> Result<Cursor, DatabaseError> {
    let highest = db.sql("SELECT value FROM {names} WHERE value > ? ORDER BY value DESC LIMIT 1");
    let Some(row) = highest.bind(cursor.key.clone()).query(transaction).await?.pop() else {
        return Ok(cursor);
    };
    let count = db.sql("SELECT COUNT(*) FROM {names} WHERE value > ?").bind(cursor.key);
    let skipped: i64 = Fields::first(&count.query(transaction).await?)?;
    Ok(Cursor { key: Fields::of(&row).get()?, copied: cursor.copied + skipped.unsigned_abs() })
}
