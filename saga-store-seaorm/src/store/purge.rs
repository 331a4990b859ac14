//! Deleting settled sagas, a whole tree at a time.

use std::collections::{BTreeMap, HashMap, HashSet};

use saga_core::{Status, Timestamp};

use super::{rows::BUSINESS_KEYS, search::statuses};
use crate::{
    error::DatabaseError,
    sql::{Db, Fields, MAX_LIST},
};

pub(super) async fn purge(db: &Db, before: Timestamp, most: usize) -> Result<u64, DatabaseError> {
    let syntax = db.names.dialect.syntax();
    let before = before.as_millis();
    let candidates = db.sql(format!(
        "SELECT id FROM {{instances}} AS saga WHERE owner = 0 AND status IN {} \
        AND created_at < ? AND updated_at < ? AND purgeable AND root IS NULL AND NOT EXISTS \
        (SELECT 1 FROM {{instances}} AS branch WHERE branch.root = saga.id AND NOT branch.purgeable)",
        statuses(Status::is_finished),
    ));
    let rows = db.read(candidates.bind(before).bind(before).limit(most)).await?;
    let roots: Vec<String> =
        rows.iter().map(|row| Fields::of(row).get()).collect::<Result<_, _>>()?;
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
