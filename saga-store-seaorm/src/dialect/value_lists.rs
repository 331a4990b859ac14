//! Batches for databases without arrays, as lists of values.
//!
//! Each length of a list is another prepared statement, so lengths are powers of two.

use sea_orm::Value;

use super::Plan;
use crate::{
    error::{Class, DatabaseError},
    sql::{Db, MAX_LIST, Rows, Sql},
    store::batch::Batch,
};

const MAX_ROWS: usize = 256;

fn placeholders(count: usize) -> String {
    format!("(?{})", ",?".repeat(count.saturating_sub(1)))
}

pub(super) fn any_of(sql: Sql<'_>, mut values: Vec<Value>) -> Sql<'_> {
    if let Some(last) = values.last().cloned() {
        values.resize(values.len().next_power_of_two(), last);
    }
    sql.push(" IN ").push(&placeholders(values.len())).bind_all(values)
}

fn bytes_sent(value: &Value) -> usize {
    16 + match value {
        Value::Bytes(Some(bytes)) => bytes.len(),
        Value::String(Some(text)) => text.len(),
        _ => 0,
    }
}

pub(super) fn insert<'a>(
    db: &'a Db,
    rows: Rows,
    tail: &str,
) -> Result<Vec<Sql<'a>>, DatabaseError> {
    if rows.is_empty() {
        return Ok(Vec::new());
    }
    let (head, width) = (rows.head(), rows.table.inserted().count());
    let (row, mut values, mut statements) = (placeholders(width), rows.values.into_iter(), vec![]);
    while values.len() > 0 {
        let sizes = values.as_slice().chunks(width).map(|row| row.iter().map(bytes_sent).sum());
        let mut room = Some(db.max_statement);
        let fit = sizes.take(MAX_ROWS).take_while(|size| {
            room = room.and_then(|room| room.checked_sub(*size));
            room.is_some()
        });
        let Some(power) = fit.count().checked_ilog2() else {
            let limit = db.max_statement;
            let why =
                format!("a row is larger than the {limit} bytes that the server takes at once");
            return Err(DatabaseError::new(Class::BadData, why));
        };
        let list = vec![row.as_str(); 1 << power].join(",");
        let sql = db.sql(format!("{head} VALUES {list} {tail}"));
        statements.push(sql.bind_all(values.by_ref().take(width << power)));
    }
    Ok(statements)
}

pub(super) fn plan(db: &Db, batch: Batch) -> Result<Plan, DatabaseError> {
    let syntax = db.names.dialect.syntax();
    let lock = |ids: &[(String, bool)]| {
        let sql = db.sql("SELECT COUNT(*) FROM {instances}").push(syntax.by_primary_key);
        let sql = sql.push(" WHERE id").any_of(ids.iter().map(|(id, _)| id));
        (sql.push(syntax.for_update).build(), ids.len())
    };
    let counts = batch.continued.chunks(MAX_LIST).map(lock).collect();
    let mut changes = insert(db, batch.projections, &Batch::on_conflict(db))?;
    for rows in batch.inserts {
        changes.extend(insert(db, rows, "")?);
    }
    for ids in batch.consumed.chunks(MAX_LIST) {
        let delete = db.sql("DELETE FROM {signals} WHERE id");
        changes.push(delete.any_of(ids.iter().copied()));
    }
    Ok(Plan::Several { counts, changes: changes.into_iter().map(Sql::build).collect() })
}
