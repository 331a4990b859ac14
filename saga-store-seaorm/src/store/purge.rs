//! Deleting settled sagas, a whole tree at a time.

use std::collections::{BTreeMap, HashMap, HashSet};

use saga_core::{Status, Timestamp, store::Name};
use sea_orm::DatabaseTransaction;

use super::{rows::BUSINESS_KEYS, search::statuses};
use crate::{
    error::DatabaseError,
    sql::{Db, Fields, MAX_LIST},
};

/// About how many journal rows one purge deletes. A larger tree goes by itself.
const MAX_ROWS: i64 = 32_768;
/// What a journal is taken to have after its last checkpoint.
const ROWS_PAST_CHECKPOINT: i64 = 8;

pub(super) async fn purge(
    db: &Db,
    names: &[Name],
    before: Timestamp,
    most: usize,
) -> Result<u64, DatabaseError> {
    if names.is_empty() {
        return Ok(0);
    }
    let syntax = db.names.dialect.syntax();
    let before = before.as_millis();
    let candidates = db.sql(format!(
        "SELECT id, checkpoint FROM {{instances}} AS saga WHERE owner = 0 AND status IN {} \
        AND created_at < ? AND updated_at < ? AND purgeable AND root IS NULL AND NOT EXISTS \
        (SELECT 1 FROM {{instances}} AS branch WHERE branch.root = saga.id AND NOT branch.purgeable) \
        AND name",
        statuses(Status::is_finished),
    ));
    let rows = db
        .read(candidates.bind_all([before; 2]).any_of(names.iter().map(Name::as_str)).limit(most))
        .await?;
    let read = |mut row: Fields| Ok((row.get()?, row.get()?));
    let found = rows.iter().map(Fields::of).map(read).collect::<Result<_, DatabaseError>>()?;
    let roots = within_row_limit(db, found).await?;
    if roots.is_empty() {
        return Ok(0);
    }
    let mut root_of: BTreeMap<_, _> = roots.iter().map(|id| (id.clone(), id.clone())).collect();
    for roots in roots.chunks(MAX_LIST) {
        let sql = db.sql("SELECT id, root FROM {instances} WHERE root IS NOT NULL AND root");
        for row in db.read(sql.any_of(roots)).await? {
            let mut row = Fields::of(&row);
            root_of.insert(row.get()?, row.get()?);
        }
    }

    record_purge(db, before).await?;

    // A late callback may have woken one of them since, or another node may have purged it.
    let transaction = db.begin().await?;
    let mut unchanged = HashMap::<String, Vec<u8>>::new();
    for ids in Vec::from_iter(root_of.keys()).chunks(MAX_LIST) {
        let sql = db.sql("SELECT id, business_key FROM {instances}").push(syntax.by_primary_key);
        let sql = sql.push(" WHERE purgeable AND (root IS NOT NULL OR updated_at < ?) AND id");
        let sql = sql.bind(before).any_of(ids.iter().copied()).push(" ORDER BY id");
        for row in sql.push(syntax.for_update).query(&transaction).await? {
            let mut row = Fields::of(&row);
            unchanged.insert(row.get()?, row.get()?);
        }
    }
    let changed = root_of.iter().filter(|(id, _)| !unchanged.contains_key(*id));
    let kept: HashSet<&String> = changed.map(|(_, root)| root).collect();
    let to_delete = root_of.iter().filter(|(_, root)| !kept.contains(root)).map(|(id, _)| id);
    for ids in Vec::from_iter(to_delete).chunks(MAX_LIST) {
        for delete in ["DELETE FROM {journal} WHERE saga_id", "DELETE FROM {instances} WHERE id"] {
            db.sql(delete).any_of(ids.iter().copied()).execute(&transaction).await?;
        }
        delete_labels(db, &transaction, &Vec::from_iter(ids.iter().map(|id| id.as_str()))).await?;
    }
    let purged: Vec<_> = roots.iter().filter(|id| !kept.contains(id)).collect();
    for ids in purged.chunks(MAX_LIST) {
        let keys = ids.iter().filter_map(|id| unchanged.get(*id)).cloned();
        let delete =
            db.sql(format!("DELETE FROM {{names}} {BUSINESS_KEYS} AND value")).any_of(keys);
        delete.push(" AND saga_id").any_of(ids.iter().copied()).execute(&transaction).await?;
    }
    transaction.commit().await?;
    Ok(purged.len() as u64)
}

/// It reads first, since on MySQL a delete that finds nothing locks a gap that new labels go into.
pub(super) async fn delete_labels(
    db: &Db,
    transaction: &DatabaseTransaction,
    sagas: &[&str],
) -> Result<(), DatabaseError> {
    let labelled = db.sql("SELECT DISTINCT saga_id FROM {labels} WHERE saga_id");
    let labelled = labelled.any_of(sagas.iter().copied()).query(transaction).await?;
    let labelled = labelled.iter().map(|row| Fields::of(row).get());
    let labelled = labelled.collect::<Result<Vec<String>, _>>()?;
    if !labelled.is_empty() {
        db.sql("DELETE FROM {labels} WHERE saga_id").any_of(labelled).execute(transaction).await?;
    }
    Ok(())
}

/// The first of these roots, each given with its checkpoint, whose trees fit in one purge.
async fn within_row_limit(
    db: &Db,
    roots: Vec<(String, Option<i64>)>,
) -> Result<Vec<String>, DatabaseError> {
    let rows_of =
        |checkpoint: Option<i64>| checkpoint.unwrap_or(0).saturating_add(ROWS_PAST_CHECKPOINT);
    let mut branch_rows = HashMap::<String, i64>::new();
    for roots in roots.chunks(MAX_LIST) {
        let sql = "SELECT root, COUNT(*), MAX(checkpoint) FROM {instances} \
            WHERE root IS NOT NULL AND root";
        let sql = db.sql(sql).any_of(roots.iter().map(|(id, _)| id)).push(" GROUP BY root");
        for row in db.read(sql).await? {
            let mut row = Fields::of(&row);
            branch_rows.insert(row.get()?, row.get::<i64>()?.saturating_mul(rows_of(row.get()?)));
        }
    }
    let mut total: i64 = 0;
    let fits = |(id, checkpoint): &(String, Option<i64>)| {
        let is_first = total == 0;
        let branches = branch_rows.get(id).copied().unwrap_or(0);
        total = total.saturating_add(rows_of(*checkpoint)).saturating_add(branches);
        is_first || total <= MAX_ROWS
    };
    Ok(roots.into_iter().take_while(fits).map(|(id, _)| id).collect())
}

/// It comes before the deletion, so that whoever misses a saga can tell that it may have been purged.
async fn record_purge(db: &Db, before: i64) -> Result<(), DatabaseError> {
    let unless_there = db.names.dialect.on_conflict("id", &["id"]);
    let insert = db.sql("INSERT INTO {purges} (id, purged_before) VALUES (1, ?) ").bind(before);
    db.write(insert.push(&unless_there).build()).await?;
    let raise = db.sql("UPDATE {purges} SET purged_before = ? WHERE id = 1 AND purged_before < ?");
    db.write(raise.bind_all([before; 2]).build()).await
}
