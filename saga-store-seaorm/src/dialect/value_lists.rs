//! Batches for databases without arrays, as lists of values.
//!
//! Each length of a list is another prepared statement, so lengths are powers of two.

use saga_core::store::QueuedBranchMessage;
use sea_orm::Value;

use super::Stage;
use crate::{
    error::{Class, DatabaseError},
    schema::tables::QUEUES,
    sql::{Cell, Db, Rows, Sql},
    store::{
        batch::{Batch, Predecessor},
        rows::{PLACE_IDENTITY, label_row, place_row},
    },
};

const MAX_ROWS: usize = 512;
/// How many queries go into one union.
const MAX_RANGES: usize = 64;

fn placeholders(count: usize) -> String {
    format!("(?{})", ",?".repeat(count.saturating_sub(1)))
}

/// Repeats the last item until their number is a power of two.
fn padded<T: Clone>(mut items: Vec<T>) -> Vec<T> {
    if let Some(last) = items.last().cloned() {
        items.resize(items.len().next_power_of_two(), last);
    }
    items
}

pub(super) fn any_of(sql: Sql<'_>, values: Vec<Value>) -> Sql<'_> {
    let values = padded(values);
    sql.push(" IN ").push(&placeholders(values.len())).bind_all(values)
}

fn bytes_sent(cell: &Cell) -> usize {
    16 + match cell {
        Cell::Bytes(Some(bytes)) => bytes.len(),
        Cell::Text(Some(text)) => text.len(),
        _ => 0,
    }
}

/// Like [`Sql`], but its values are borrowed.
pub(super) struct ListSql<'a> {
    pub template: String,
    pub cells: Vec<Cell<'a>>,
    /// For a query, the number that it must return.
    pub expected: Option<usize>,
    /// How many rows its list has.
    pub rows: usize,
}

impl ListSql<'_> {
    pub fn into_sql(self, db: &Db) -> Sql<'_> {
        db.sql(self.template).bind_all(self.cells)
    }

    pub fn into_stage(self, db: &Db) -> Stage {
        Stage { expected: self.expected, statement: self.into_sql(db).build() }
    }
}

const NULL: Cell = Cell::Integer(None);

pub(super) fn insert<'a>(
    db: &Db,
    rows: Rows<'a>,
    tail: &str,
) -> Result<Vec<ListSql<'a>>, DatabaseError> {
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
        let mut room = Some(db.server.max_statement);
        let fit = sizes.take(MAX_ROWS).take_while(|size| {
            room = room.and_then(|room| room.checked_sub(*size));
            room.is_some()
        });
        let fit @ 1.. = fit.count() else {
            let limit = db.server.max_statement;
            let why =
                format!("a row is larger than the {limit} bytes that the server takes at once");
            return Err(DatabaseError::new(Class::BadData, why));
        };
        // Padding makes it one statement, where powers of two would need up to nine.
        let pads = db.names.dialect.syntax().pads_inserts && !fit.is_power_of_two();
        let rows = if pads { fit.next_power_of_two() } else { 1 << fit.ilog2() };
        let list = vec![row.as_str(); rows].join(",");
        let mut cells = Vec::with_capacity(width * rows + 1);
        cells.extend(values.by_ref().take(width * rows.min(fit)));
        let template = if pads {
            cells.resize(width * rows, NULL);
            cells.push((fit as i64).into());
            // The subquery keeps SQLite from preparing it again for each limit.
            format!("{head} SELECT * FROM (VALUES {list}) LIMIT (SELECT ?) {tail}")
        } else {
            format!("{head} VALUES {list} {tail}")
        };
        statements.push(ListSql { template, cells, expected: None, rows });
    }
    Ok(statements)
}

pub(super) fn plan<'a>(db: &Db, batch: Batch<'a>) -> Result<Vec<ListSql<'a>>, DatabaseError> {
    let mut statements = insert(db, batch.projections, &Batch::on_conflict(db))?;
    for rows in batch.inserts {
        statements.extend(insert(db, rows, "")?);
    }
    statements.extend(insert(db, batch.shared_labels, &Batch::unless_labelled(db))?);
    statements.extend(batch.old_labels.into_iter().map(|label| {
        delete_one("{labels} WHERE term = ? AND sharer = ? AND saga_id = ?", &label_row(label))
    }));
    statements.extend(batch.old_places.into_iter().map(|place| {
        let row = "{queues} WHERE queue = ? AND ticket = ? AND saga_id = ? AND seq = ?";
        delete_one(row, &place_row(place)[..PLACE_IDENTITY])
    }));
    for messages in batch.consumed.chunks(MAX_ROWS) {
        statements.extend(consume(db, messages));
    }
    // The writes have waited for any purge of their sagas. So this first read of the transaction
    // sees what that deleted, and needs no locks of its own.
    statements
        .extend(batch.predecessors.chunks(MAX_ROWS).map(|records| count_records(db, records)));
    Ok(statements)
}

/// Rows go one at a time, since only a whole key keeps MySQL from locking other sagas' rows.
fn delete_one<'a>(row: &str, cells: &[Cell<'a>]) -> ListSql<'a> {
    // The number of rows keeps `joined` from making a text of each number of them.
    ListSql {
        template: format!("DELETE FROM {row}"),
        cells: cells.into(),
        expected: None,
        rows: MAX_ROWS,
    }
}

/// Reads each queue as a range of its own.
pub(super) fn each_queue<'a>(db: &'a Db, queues: &[&[u8]], order: &str) -> Vec<Sql<'a>> {
    let one = format!(
        "SELECT * FROM (SELECT {} FROM {{queues}} WHERE queue = ? {order}) AS head",
        QUEUES.column_list()
    );
    let union = |queues: &[&[u8]]| {
        // No queue has an empty name.
        let mut queues = queues.to_vec();
        queues.resize(queues.len().next_power_of_two(), b"");
        db.sql(vec![one.as_str(); queues.len()].join(" UNION ALL ")).bind_all(queues)
    };
    queues.chunks(MAX_RANGES).map(union).collect()
}

/// Joins neighbours into one text, which SQLite runs without a trip to its thread for each.
///
/// Only lists of one length are joined, or there would be too many texts to keep prepared.
pub(super) fn joined(statements: Vec<ListSql<'_>>) -> Vec<ListSql<'_>> {
    let mut texts: Vec<ListSql> = Vec::with_capacity(statements.len());
    for next in statements {
        match texts.last_mut() {
            Some(last)
                if last.expected.is_none() && last.rows == next.rows && next.rows < MAX_ROWS =>
            {
                last.template = format!("{}; {}", last.template, next.template);
                last.cells.extend(next.cells);
                last.expected = next.expected;
            }
            _ => texts.push(next),
        }
    }
    texts
}

/// Counts the messages that are stored just so, and deletes them.
fn consume<'a>(db: &Db, messages: &[&'a QueuedBranchMessage]) -> [ListSql<'a>; 2] {
    let expected = Some(messages.len());
    let messages = padded(messages.to_vec());
    let ids: Vec<Cell> = messages.iter().map(|message| message.id.into()).collect();
    let from = format!("FROM {{branch_messages}} WHERE id IN {}", placeholders(ids.len()));
    let whole = |one: &'a QueuedBranchMessage| {
        [one.id.into(), one.saga_id.as_str().into(), one.body[..].into()]
    };
    let count = format!(
        "SELECT COUNT(*) {from} AND (id, saga_id, body) IN ({}){}",
        vec![placeholders(3).as_str(); ids.len()].join(","),
        db.names.dialect.syntax().for_update,
    );
    let cells = ids.iter().cloned().chain(messages.into_iter().flat_map(whole)).collect();
    let delete = format!("DELETE {from}");
    let rows = ids.len();
    [
        ListSql { template: count, cells, expected, rows },
        ListSql { template: delete, cells: ids, expected: None, rows },
    ]
}

fn count_records<'a>(db: &Db, records: &[Predecessor<'a>]) -> ListSql<'a> {
    let syntax = db.names.dialect.syntax();
    let row =
        |record: &Predecessor<'a>| [record.saga_id.into(), record.seq.into(), record.id.into()];
    let mut rows: Vec<[Cell; 3]> = records.iter().map(row).collect();
    // A join would count a repeated row twice, and NULL would keep MySQL from using the index.
    if syntax.pads_inserts {
        rows.resize(records.len().next_power_of_two(), [NULL; 3]);
    }
    let rows = padded(rows);
    let [before, after] = syntax.count_records;
    let list = vec![placeholders(3).as_str(); rows.len()].join(",");
    ListSql {
        template: format!("{before}{list}{after}"),
        rows: rows.len(),
        cells: rows.into_flattened(),
        expected: Some(records.len()),
    }
}
