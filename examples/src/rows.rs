//! Statements on rows that have a text `id`, in SQL that all three databases take.
//!
//! An application would use its own SeaORM entities and migrations in their place.

use sea_orm::{
    ConnectionTrait, DbErr, TryGetable,
    sea_query::{Expr, ExprTrait, InsertStatement, OnConflict, Query, UpdateStatement},
};

/// Creates a table with an `id` and these columns, unless it is there.
pub async fn create_table(
    db: &impl ConnectionTrait,
    table: &'static str,
    columns: &'static str,
) -> Result<(), DbErr> {
    let sql = format!("CREATE TABLE IF NOT EXISTS {table} (id VARCHAR(64) PRIMARY KEY, {columns})");
    db.execute_unprepared(&sql).await.map(drop)
}

/// Inserts a row.
pub fn insert(
    table: &'static str,
    id: &str,
    row: impl IntoIterator<Item = (&'static str, Expr)>,
) -> InsertStatement {
    let (columns, values): (Vec<_>, Vec<_>) = [("id", id.into())].into_iter().chain(row).unzip();
    Query::insert().into_table(table).columns(columns).values_panic(values).to_owned()
}

/// Makes an [`insert`] do nothing if the id is taken.
pub fn keep_existing() -> OnConflict {
    OnConflict::column("id").do_nothing_on(["id"]).to_owned()
}

/// Begins an update of one row.
pub fn update(table: &'static str, id: &str) -> UpdateStatement {
    Query::update().table(table).and_where(Expr::col("id").eq(id)).to_owned()
}

/// Reads one column of one row.
pub async fn get<T: TryGetable>(
    db: &impl ConnectionTrait,
    table: &'static str,
    id: &str,
    column: &'static str,
) -> Result<Option<T>, DbErr> {
    let mut select = Query::select();
    select.column(column).from(table).and_where(Expr::col("id").eq(id));
    db.query_one(&select).await?.map(|row| row.try_get_by_index(0)).transpose()
}
