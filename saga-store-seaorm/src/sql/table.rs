//! Tables, described once and spelt for each dialect.

use super::Names;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Type {
    /// A primary key that the database counts up.
    Serial,
    /// Read and bound as `i64`.
    Integer,
    Boolean,
    /// Up to this many bytes of text without NUL, compared byte for byte.
    Name(u16),
    /// Up to this many bytes, which an index may hold.
    Key(u16),
    /// Any number of bytes.
    Bytes,
}

pub(crate) struct Column {
    pub name: &'static str,
    pub kind: Type,
    /// Such a column never holds -1 or an empty value, which stand for NULL in PostgreSQL's arrays.
    pub nullable: bool,
}

impl Column {
    pub const fn new(name: &'static str, kind: Type) -> Self {
        Self { name, kind, nullable: false }
    }

    pub const fn nullable(name: &'static str, kind: Type) -> Self {
        Self { name, kind, nullable: true }
    }
}

pub(crate) struct Index {
    name: &'static str,
    columns: &'static str,
    unique: bool,
    condition: Option<&'static str>,
}

impl Index {
    pub const fn new(name: &'static str, columns: &'static str) -> Self {
        Self { name, columns, unique: false, condition: None }
    }

    pub const fn unique(self) -> Self {
        Self { unique: true, ..self }
    }

    /// Leaves out other rows, where the database can.
    pub const fn only(self, condition: &'static str) -> Self {
        Self { condition: Some(condition), ..self }
    }
}

pub(crate) struct Table {
    /// Without the prefix.
    pub name: &'static str,
    pub columns: &'static [Column],
    /// Empty if a column is [`Type::Serial`].
    pub primary_key: &'static str,
    pub indexes: &'static [Index],
}

impl Table {
    /// The columns that an insert gives values for.
    pub fn inserted(&self) -> impl Iterator<Item = &'static Column> + use<> {
        self.columns.iter().filter(|column| column.kind != Type::Serial)
    }

    /// The statement that creates the table, then those for its indexes.
    pub fn create(&self, names: &Names) -> Vec<String> {
        let syntax = names.dialect.syntax();
        let table = names.table(self.name);
        let column = |column: &Column| {
            let required = if column.nullable { "" } else { " NOT NULL" };
            format!("{} {}{required}", column.name, names.dialect.column_type(column.kind))
        };
        let mut lines: Vec<_> = self.columns.iter().map(column).collect();
        if !self.primary_key.is_empty() {
            lines.push(format!("PRIMARY KEY ({})", self.primary_key));
        }
        let mut statements = Vec::new();
        for Index { name, columns, unique, condition } in self.indexes {
            let name = names.local(&format!("{}_{name}", self.name));
            let kind = if *unique { "UNIQUE INDEX" } else { "INDEX" };
            if syntax.inline_indexes {
                lines.push(format!("{kind} {name} ({columns})"));
            } else {
                let only = condition.map(|only| format!(" WHERE {only}")).unwrap_or_default();
                statements.push(format!(
                    "CREATE {kind} IF NOT EXISTS {name} ON {table} ({columns}){only}"
                ));
            }
        }
        let lines = lines.join(",\n    ");
        let options = syntax.table_options;
        statements
            .insert(0, format!("CREATE TABLE IF NOT EXISTS {table} (\n    {lines}\n){options}"));
        statements
    }
}
