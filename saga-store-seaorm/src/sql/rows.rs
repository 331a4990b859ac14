//! `Rows`: the cells of an insert of many rows.

use std::borrow::Cow;

use sea_orm::Value;

use super::{Column, Db, Table};

/// Rows to insert: a cell for each of the [`columns`](Self::columns), row after row.
pub(crate) struct Rows<'a> {
    pub table: &'static Table,
    pub width: usize,
    pub cells: Vec<Cell<'a>>,
}

/// Unlike a [`Value`], it can borrow what it holds.
#[derive(Clone)]
pub(crate) enum Cell<'a> {
    Integer(Option<i64>),
    Boolean(bool),
    Text(Option<&'a str>),
    Bytes(Option<Cow<'a, [u8]>>),
}

impl<'a> Rows<'a> {
    pub fn new(table: &'static Table) -> Self {
        Self { table, width: table.inserted().count(), cells: Vec::new() }
    }

    /// The first `width` of the table's [inserted](Table::inserted) columns. The rest stay NULL.
    pub fn columns(&self) -> impl Iterator<Item = &'static Column> + use<> {
        self.table.inserted().take(self.width)
    }

    pub fn push(&mut self, row: impl IntoIterator<Item = Cell<'a>>) {
        self.cells.extend(row.into_iter().take(self.width));
    }

    pub fn is_empty(&self) -> bool {
        self.cells.is_empty()
    }

    /// `INSERT INTO table (columns)`.
    pub fn head(&self, db: &Db) -> String {
        let columns: Vec<_> = self.columns().map(|column| column.name).collect();
        let insert = db.names.dialect.syntax().insert;
        format!("{insert} INTO {{{}}} ({})", self.table.name, columns.join(", "))
    }
}

impl From<i64> for Cell<'_> {
    fn from(number: i64) -> Self {
        Self::Integer(Some(number))
    }
}

impl<'a> From<&'a str> for Cell<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(Some(text))
    }
}

impl<'a> From<&'a [u8]> for Cell<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self::Bytes(Some(bytes.into()))
    }
}

impl From<Cell<'_>> for Value {
    fn from(cell: Cell<'_>) -> Self {
        match cell {
            Cell::Integer(number) => number.into(),
            Cell::Boolean(flag) => flag.into(),
            Cell::Text(text) => text.into(),
            Cell::Bytes(bytes) => bytes.map(Cow::into_owned).into(),
        }
    }
}
