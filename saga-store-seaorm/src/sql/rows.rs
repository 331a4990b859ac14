use sea_orm::Value;

use super::{Db, Table};

/// Rows to insert: a value for each of the table's [inserted](Table::inserted) columns, row after row.
pub(crate) struct Rows {
    pub table: &'static Table,
    pub values: Vec<Value>,
}

impl Rows {
    pub fn new(table: &'static Table) -> Self {
        Self { table, values: Vec::new() }
    }

    pub fn push(&mut self, row: impl IntoIterator<Item = Value>) {
        self.values.extend(row);
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// `INSERT INTO table (columns)`.
    pub fn head(&self, db: &Db) -> String {
        let columns: Vec<_> = self.table.inserted().map(|column| column.name).collect();
        let insert = db.names.dialect.syntax().insert;
        format!("{insert} INTO {{{}}} ({})", self.table.name, columns.join(", "))
    }
}
