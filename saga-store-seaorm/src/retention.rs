//! Deleting old rows a batch at a time, so that no transaction holds its locks for long.

use std::{sync::Arc, time::Duration};

use saga_core::Timestamp;
use sea_orm::TryGetable;

use crate::{
    error::DatabaseError,
    sql::{Db, Fields, MAX_LIST, Sql},
};

/// The time `ago` on the database's clock. As a value, it lets a comparison use an index.
pub(crate) async fn cutoff(db: &Db, ago: Duration) -> Result<i64, DatabaseError> {
    let now: i64 = Fields::first(&db.read(db.sql("SELECT {now}")).await?)?;
    Ok((Timestamp::from(now) - ago).as_millis())
}

/// The first column of as many rows of `query` as one batch deletes.
pub(crate) async fn next_batch<T: TryGetable>(
    db: &Db,
    query: Sql<'_>,
) -> Result<Vec<T>, DatabaseError> {
    let rows = db.read(query.limit(MAX_LIST)).await?;
    rows.iter().map(|row| Fields::of(row).get()).collect()
}

/// Repeats `batch` until it deletes nothing, and returns the sum.
pub(crate) async fn in_batches<F>(
    db: &Arc<Db>,
    batch: impl Fn(Arc<Db>) -> F + Clone + Send + Sync + 'static,
) -> Result<u64, DatabaseError>
where
    F: Future<Output = Result<u64, DatabaseError>> + Send,
{
    let mut total = 0;
    loop {
        match db.detached(batch.clone()).await? {
            0 => return Ok(total),
            deleted => total += deleted,
        }
    }
}
