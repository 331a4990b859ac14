//! Runs a batch of value lists on a sqlx connection.
//!
//! SeaORM would copy each value twice more, and one of those times while it holds the connection.

use sqlx::{
    AssertSqlSafe, ColumnIndex, Database, Decode, Encode, Executor, IntoArguments, Row, Type,
    query::Query,
};

use super::value_lists::ListSql;
use crate::{
    error::DatabaseError,
    sql::{Cell, Db},
    store::batch::check_count,
};

/// A batch's statements with their values bound, each with the number that it must return.
pub(super) struct BoundBatch<D: Database>(Vec<(Bound<D>, Option<usize>)>);

type Bound<D> = Query<'static, D, <D as Database>::Arguments>;

impl<D> BoundBatch<D>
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
    pub fn new(db: &Db, statements: Vec<ListSql<'_>>) -> Self {
        let bind = |ListSql { template, cells, expected, .. }| {
            let query = sqlx::query(AssertSqlSafe(db.names.expand(&template)));
            let query = cells.iter().fold(query, |query, cell| match cell {
                Cell::Integer(number) => query.bind(*number),
                Cell::Boolean(flag) => query.bind(*flag),
                Cell::Text(text) => query.bind(*text),
                Cell::Bytes(bytes) => query.bind(bytes.as_deref()),
            });
            (query, expected)
        };
        Self(statements.into_iter().map(bind).collect())
    }

    /// The caller begins and ends the transaction.
    pub async fn run(self, connection: &mut D::Connection) -> Result<(), DatabaseError> {
        for (query, expected) in self.0 {
            match expected {
                None => drop(query.execute(&mut *connection).await?),
                Some(rows) => {
                    check_count(query.fetch_one(&mut *connection).await?.try_get(0)?, rows)?
                }
            }
        }
        Ok(())
    }
}
