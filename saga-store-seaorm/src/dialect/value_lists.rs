//! Batches for databases without arrays, as lists of values.
//!
//! Each length of a list is another prepared statement, so lengths are powers of two.

use sea_orm::Value;

use super::Stage;
use crate::{
    error::{Class, DatabaseError},
    sql::{Cell, Db, MAX_LIST, Rows, Sql},
    store::batch::{Batch, Predecessor},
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
    let width = rows.width;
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
        // Padding makes it one statement, where powers of two would need up to nine.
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
    let mut changes = insert(db, batch.projections, &Batch::on_conflict(db))?;
    for rows in batch.inserts {
        changes.extend(insert(db, rows, "")?);
    }
    for ids in batch.consumed.chunks(MAX_LIST) {
        let delete = db.sql("DELETE FROM {branch_messages} WHERE id");
        changes.push(delete.any_of(ids.iter().copied()));
    }
    let mut stages: Vec<_> = changes.into_iter().map(|sql| Stage::Change(sql.build())).collect();
    // The writes have waited for any purge of their sagas. So this first read of the transaction
    // sees what that deleted, and needs no locks of its own.
    stages.extend(batch.predecessors.chunks(MAX_ROWS).map(|records| count_records(db, records)));
    Ok(stages)
}

fn count_records(db: &Db, records: &[Predecessor]) -> Stage {
    let syntax = db.names.dialect.syntax();
    let row = |record: &Predecessor| [record.saga_id.into(), record.seq.into(), record.id.into()];
    let mut rows: Vec<[Value; 3]> = records.iter().map(row).collect();
    // A join would count a repeated row twice, and NULL would keep MySQL from using the index.
    let spare = if syntax.pads_inserts { None } else { rows.last().cloned() };
    rows.resize(
        records.len().next_power_of_two(),
        spare.unwrap_or([const { Value::Bool(None) }; 3]),
    );
    let [before, after] = syntax.count_records;
    let sql = db.sql(before).push(&vec![placeholders(3); rows.len()].join(",")).push(after);
    Stage::Count(sql.bind_all(rows.into_iter().flatten()).build(), records.len())
}
