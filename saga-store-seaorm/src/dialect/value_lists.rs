//! Batches for databases without arrays, as lists of values.
//!
//! Each length of a list is another prepared statement, so lengths are powers of two.

use sea_orm::Value;

use super::Stage;
use crate::{
    error::{Class, DatabaseError},
    sql::{Cell, Db, MAX_LIST, Rows, Sql},
    store::batch::Batch,
};

const MAX_ROWS: usize = 512;

fn placeholders(count: usize) -> String {
    format!("(?{})", ",?".repeat(count.saturating_sub(1)))
}

pub(super) fn any_of(sql: Sql<'_>, mut values: Vec<Value>) -> Sql<'_> {
    if let Some(last) = values.last().cloned() {
        values.resize(values.len().next_power_of_two(), last);
    }
    sql.push(" IN ").push(&placeholders(values.len())).bind_all(values)
}

fn bytes_sent(cell: &Cell) -> usize {
    16 + match cell {
        Cell::Bytes(Some(bytes)) => bytes.len(),
        Cell::Text(Some(text)) => text.len(),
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
    let head = rows.head(db);
    let width = rows.table.inserted().count();
    let row = placeholders(width);
    let mut values = rows.cells.into_iter();
    let mut statements = vec![];
    while values.len() > 0 {
        let sizes = values.as_slice().chunks(width).map(|row| row.iter().map(bytes_sent).sum());
        let mut room = Some(db.max_statement);
        let fit = sizes.take(MAX_ROWS).take_while(|size| {
            room = room.and_then(|room| room.checked_sub(*size));
            room.is_some()
        });
        let fit @ 1.. = fit.count() else {
            let limit = db.max_statement;
            let why =
                format!("a row is larger than the {limit} bytes that the server takes at once");
            return Err(DatabaseError::new(Class::BadData, why));
        };
        let list = |rows| vec![row.as_str(); rows].join(",");
        // One statement in place of up to nine, each of which would wait its turn on the runtime.
        // The subquery keeps SQLite from preparing it again for each limit.
        statements.push(if db.names.dialect.syntax().pads_inserts && !fit.is_power_of_two() {
            let rows = list(fit.next_power_of_two());
            let spare = fit.next_power_of_two() - fit;
            db.sql(format!("{head} SELECT * FROM (VALUES {rows}) LIMIT (SELECT ?) {tail}"))
                .bind_all(values.by_ref().take(width * fit))
                .bind_all(std::iter::repeat_n(Value::Bool(None), width * spare))
                .bind(fit as i64)
        } else {
            let rows = 1 << fit.ilog2();
            let sql = db.sql(format!("{head} VALUES {} {tail}", list(rows)));
            sql.bind_all(values.by_ref().take(width * rows))
        });
    }
    Ok(statements)
}

pub(super) fn plan(db: &Db, batch: Batch) -> Result<Vec<Stage>, DatabaseError> {
    let syntax = db.names.dialect.syntax();
    let lock = |ids: &[(&str, bool)]| {
        let sql = db.sql("SELECT COUNT(*) FROM {instances}").push(syntax.by_primary_key);
        let sql = sql.push(" WHERE id").any_of(ids.iter().map(|(id, _)| *id));
        Stage::Count(sql.push(syntax.for_update).build(), ids.len())
    };
    let mut stages: Vec<_> = batch.continued.chunks(MAX_LIST).map(lock).collect();
    let mut changes = insert(db, batch.projections, &Batch::on_conflict(db))?;
    for rows in batch.inserts {
        changes.extend(insert(db, rows, "")?);
    }
    for ids in batch.consumed.chunks(MAX_LIST) {
        let delete = db.sql("DELETE FROM {signals} WHERE id");
        changes.push(delete.any_of(ids.iter().copied()));
    }
    stages.extend(changes.into_iter().map(|change| Stage::Change(change.build())));
    // Last, because from here on the new rows keep a takeover waiting.
    stages.extend(batch.deadline.map(|deadline| {
        if syntax.local_clock {
            return Stage::Before(deadline);
        }
        let in_time = db.sql("SELECT COUNT(*) FROM (SELECT 1) AS one WHERE {now} < ?");
        Stage::Count(in_time.bind(deadline).build(), 1)
    }));
    Ok(stages)
}
