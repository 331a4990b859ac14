//! A service's record of what it did to each order. An effect that happens twice shows twice.

use std::collections::BTreeMap;

use saga_core::SagaId;
use sea_orm::{ConnectionTrait, DbErr, sea_query::Query};

use crate::rows;

pub(crate) async fn create(db: &impl ConnectionTrait) -> Result<(), DbErr> {
    rows::create_table(db, "ledger", "order_id TEXT NOT NULL, effect TEXT NOT NULL").await
}

/// Records an effect.
pub async fn post(db: &impl ConnectionTrait, order: &str, effect: &str) -> Result<(), DbErr> {
    let row = [("order_id", order.into()), ("effect", effect.into())];
    db.execute(&rows::insert("ledger", SagaId::generate().as_str(), row)).await.map(drop)
}

/// Adds the effects in this database to those of each order.
pub(crate) async fn read_into(
    db: &impl ConnectionTrait,
    orders: &mut BTreeMap<String, Vec<String>>,
) -> Result<(), DbErr> {
    let select = Query::select().columns(["order_id", "effect"]).from("ledger").take();
    for row in db.query_all(&select).await? {
        orders.entry(row.try_get_by_index(0)?).or_default().push(row.try_get_by_index(1)?);
    }
    Ok(())
}
