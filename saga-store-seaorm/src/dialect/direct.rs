//! Commits a batch of value lists on the sqlx pool that is inside SeaORM's.
//!
//! SeaORM would copy each value twice more, and one of those times while it holds the connection.

use sqlx::{
    AssertSqlSafe, ColumnIndex, Database, Decode, Encode, Executor, IntoArguments, Pool, Row, Type,
};

use super::value_lists::{self, ListSql};
use crate::{
    error::DatabaseError,
    sql::{Cell, Db},
    store::batch::{Batch, check_count},
};

pub(super) async fn commit<D>(
    db: &Db,
    pool: &Pool<D>,
    begin: &'static str,
    batch: Batch<'_>,
) -> Result<(), DatabaseError>
where
    D: Database<Arguments: IntoArguments<D>>,
    for<'c> &'c mut D::Connection: Executor<'c, Database = D>,
    for<'v> Option<i64>: Encode<'v, D> + Type<D>,
    for<'v> bool: Encode<'v, D> + Type<D>,
    for<'v> Option<&'v str>: Encode<'v, D> + Type<D>,
    for<'v> Option<&'v [u8]>: Encode<'v, D> + Type<D>,
    for<'v> i64: Decode<'v, D> + Type<D>,
    usize: ColumnIndex<D::Row>,
{
    let mut queries = Vec::new();
    for ListSql { template, cells, expected } in value_lists::plan(db, batch)? {
        let query = sqlx::query(AssertSqlSafe(db.names.expand(&template)));
        let query = cells.iter().fold(query, |query, cell| match cell {
            Cell::Integer(number) => query.bind(*number),
            Cell::Boolean(flag) => query.bind(*flag),
            Cell::Text(text) => query.bind(*text),
            Cell::Bytes(bytes) => query.bind(bytes.as_deref()),
        });
        queries.push((query, expected));
    }
    // Dropping it after an error rolls it back.
    let mut transaction = pool.begin_with(begin).await?;
    for (query, expected) in queries {
        match expected {
            None => drop(query.execute(&mut *transaction).await?),
            Some(rows) => check_count(query.fetch_one(&mut *transaction).await?.try_get(0)?, rows)?,
        }
    }
    Ok(transaction.commit().await?)
}
