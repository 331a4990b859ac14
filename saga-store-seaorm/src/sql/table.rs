//! Tables, described once and spelt for each dialect.

use super::TableNames;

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
    /// What the rows that were there get when a migration adds it.
    default: &'static str,
}

impl Column {
    pub const fn new(name: &'static str, kind: Type) -> Self {
        Self { name, kind, nullable: false, default: "" }
    }

    pub const fn nullable(name: &'static str, kind: Type) -> Self {
        Self { name, kind, nullable: true, default: "" }
    }

    pub const fn zero_by_default(name: &'static str) -> Self {
        Self { name, kind: Type::Integer, nullable: false, default: " DEFAULT 0" }
    }

    pub fn definition(&self, names: &TableNames) -> String {
        let required = if self.nullable { "" } else { " NOT NULL" };
        format!("{} {}{required}{}", self.name, names.dialect.column_type(self.kind), self.default)
    }
}

pub(crate) struct Index {
    pub name: &'static str,
    columns: &'static str,
    condition: Option<&'static str>,
}

impl Index {
    pub const fn new(name: &'static str, columns: &'static str) -> Self {
        Self { name, columns, condition: None }
    }

    /// Leaves out other rows, where the database can.
    pub const fn only(self, condition: &'static str) -> Self {
        Self { condition: Some(condition), ..self }
    }

    /// The statement that adds it to a table that exists.
    pub fn create(&self, table: &str, names: &TableNames) -> String {
        let target = format!(
            "{} ON {} ({})",
            names.index(table, self.name),
            names.table(table),
            self.columns
        );
        if names.dialect.syntax().inline_indexes {
            return format!("CREATE INDEX {target}");
        }
        let only = self.condition.map(|only| format!(" WHERE {only}")).unwrap_or_default();
        format!("CREATE INDEX IF NOT EXISTS {target}{only}")
    }
}

pub(crate) struct Table {
    /// Without the prefix.
    pub name: &'static str,
    pub columns: &'static [Column],
    /// Empty if a column is [`Type::Serial`].
    pub primary_key: &'static str,
    /// Whether its rows are little more than their primary key.
    pub is_mostly_key: bool,
    pub indexes: &'static [Index],
}

impl Table {
    /// The columns that an insert gives values for.
    pub fn inserted(&self) -> impl Iterator<Item = &'static Column> + use<> {
        self.columns.iter().filter(|column| column.kind != Type::Serial)
    }

    /// All its columns, as a `SELECT` lists them.
    pub fn column_list(&self) -> String {
        self.columns.iter().map(|column| column.name).collect::<Vec<_>>().join(", ")
    }

    /// The statement that creates the table, then those for its indexes.
    pub fn create(&self, names: &TableNames) -> Vec<String> {
        let syntax = names.dialect.syntax();
        let mut lines: Vec<_> =
            self.columns.iter().map(|column| column.definition(names)).collect();
        if !self.primary_key.is_empty() {
            lines.push(format!("PRIMARY KEY ({})", self.primary_key));
        }
        let mut indexes = Vec::new();
        for index in self.indexes {
            if syntax.inline_indexes {
                lines.push(format!(
                    "INDEX {} ({})",
                    names.index(self.name, index.name),
                    index.columns
                ));
            } else {
                indexes.push(index.create(self.name, names));
            }
        }
        let table = format!(
            "CREATE TABLE IF NOT EXISTS {} (\n    {}\n){}{}",
            names.table(self.name),
            lines.join(",\n    "),
            syntax.table_options,
            if self.is_mostly_key { syntax.key_table_options } else { "" },
        );
        [table].into_iter().chain(indexes).collect()
    }
}
