//! Removing the data of sagas whose journals have been closed.

use std::sync::Arc;

use saga_core::store::Erasure;
use sea_orm::Value;

use super::{journal::by_position, purge::delete_labels};
use crate::{
    error::DatabaseError,
    sql::{Db, Fields, MAX_LIST},
};

/// A step's request and a participant's reply have their saga's id for an ordering key.
pub(super) async fn erase(db: Arc<Db>, erasure: Arc<Erasure>) -> Result<u64, DatabaseError> {
    let ids = Vec::from_iter(erasure.sagas.iter().map(|(id, _)| id.as_str()));
    let abandoned = Vec::from_iter(erasure.abandoned.iter().map(|id| id.as_str()));
    let dead_letters = messages(&db, "dead_letters", &ids).await?;
    if erasure.dry_run {
        return Ok(dead_letters.len() as u64);
    }
    // These tables have no index for it, so a delete by saga would lock all their rows on MySQL.
    let unsent = messages(&db, "outbox", &abandoned).await?;
    let queued = rows_with(&db, "branch_messages", "saga_id", &ids).await?;
    let mut places = Vec::<(Vec<u8>, String, String)>::new();
    for ids in abandoned.chunks(MAX_LIST) {
        let sql = db.sql("SELECT queue, ticket, saga_id FROM {queues} WHERE saga_id");
        for row in db.read(sql.any_of(ids.iter().copied())).await? {
            let mut row = Fields::of(&row);
            places.push((row.get()?, row.get()?, row.get()?));
        }
    }

    let transaction = db.begin().await?;
    // The rows stay, so that a writer who has not seen the last one cannot take their place.
    for (last, ids) in by_position(erasure.sagas.iter().map(|(id, last)| (id, *last))) {
        let sql = db.sql("UPDATE {journal} SET entry = ?, state = NULL, checkpoint = NULL");
        let sql = sql.bind(Vec::<u8>::new()).push(" WHERE seq < ? AND saga_id");
        sql.bind(i64::from(last)).any_of(ids).execute(&transaction).await?;
    }
    for ids in ids.chunks(MAX_LIST) {
        delete_labels(&db, &transaction, ids).await?;
    }
    for (table, rows) in
        [("dead_letters", &dead_letters), ("outbox", &unsent), ("branch_messages", &queued)]
    {
        for rows in rows.chunks(MAX_LIST) {
            let delete = db.sql(format!("DELETE FROM {{{table}}} WHERE id"));
            delete.any_of(rows.iter().copied()).execute(&transaction).await?;
        }
    }
    for (queue, ticket, id) in places {
        let delete = db.sql("DELETE FROM {queues} WHERE queue = ? AND ticket = ? AND saga_id = ?");
        delete.bind(queue).bind(ticket).bind(id).execute(&transaction).await?;
    }
    transaction.commit().await?;
    Ok(dead_letters.len() as u64)
}

/// The rows of `table` that have one of these sagas' messages.
async fn messages(db: &Db, table: &str, sagas: &[&str]) -> Result<Vec<i64>, DatabaseError> {
    rows_with(db, table, "ordering_key", &Vec::from_iter(sagas.iter().map(|id| id.as_bytes())))
        .await
}

/// The ids of the rows that have one of `values` in `column`.
async fn rows_with<V: Into<Value> + Copy + Sync>(
    db: &Db,
    table: &str,
    column: &str,
    values: &[V],
) -> Result<Vec<i64>, DatabaseError> {
    let mut found = Vec::new();
    for values in values.chunks(MAX_LIST) {
        let sql = db.sql(format!("SELECT id FROM {{{table}}} WHERE {column}"));
        let sql = sql.any_of(values.iter().copied());
        for row in db.read(sql).await? {
            found.push(Fields::of(&row).get()?);
        }
    }
    Ok(found)
}
