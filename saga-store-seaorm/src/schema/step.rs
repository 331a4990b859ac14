//! The kinds of step that a migration is made of.
//!
//! MySQL commits each change to a table by itself, so no transaction can cover a migration. Instead,
//! the tables show whether a step is done. Any node can therefore go on from where another was
//! killed, and a step that fails because another node was faster counts as done.

use super::business_keys;
use crate::{
    error::{Class, DatabaseError},
    sql::{Column, Db, Index, Table, TableNames},
};

pub(super) enum Step {
    CreateTable(&'static Table),
    /// Copies a table's rows to another, and drops it. After a kill, MySQL may copy them twice.
    MoveRows {
        from: &'static str,
        to: &'static Table,
    },
    AddColumn {
        table: &'static str,
        column: Column,
    },
    RenameColumn {
        table: &'static str,
        from: &'static str,
        to: &'static str,
    },
    CreateIndex {
        table: &'static str,
        index: Index,
    },
    DropIndex {
        table: &'static str,
        index: &'static str,
    },
    /// The only step whose time grows with the number of sagas.
    CopyBusinessKeys,
}

impl Step {
    /// What it does, for a person who watches.
    pub fn describe(&self) -> String {
        match self {
            Self::CreateTable(table) => format!("creating the table {}", table.name),
            Self::MoveRows { from, to } => format!("moving the rows of {from} to {}", to.name),
            Self::AddColumn { table, column } => format!("adding {table}.{}", column.name),
            Self::RenameColumn { table, from, to } => format!("renaming {table}.{from} to {to}"),
            Self::CreateIndex { table, .. } => format!("indexing {table}"),
            Self::DropIndex { table, .. } => format!("dropping an index of {table}"),
            Self::CopyBusinessKeys => "copying business keys".to_owned(),
        }
    }

    pub fn statements(&self, names: &TableNames) -> Vec<String> {
        let alter = |table, change: String| format!("ALTER TABLE {} {change}", names.table(table));
        let statement = match self {
            Self::CreateTable(table) => return table.create(names),
            Self::MoveRows { from, to } => {
                let columns: Vec<_> = to.inserted().map(|column| column.name).collect();
                let columns = columns.join(", ");
                let from = names.table(from);
                let to = names.table(to.name);
                let copy = format!("INSERT INTO {to} ({columns}) SELECT {columns} FROM {from}");
                return vec![copy, format!("DROP TABLE {from}")];
            }
            Self::AddColumn { table, column } => {
                alter(table, format!("ADD COLUMN {}", column.definition(names)))
            }
            Self::RenameColumn { table, from, to } => {
                alter(table, format!("RENAME COLUMN {from} TO {to}"))
            }
            Self::CreateIndex { table, index } => index.create(table, names),
            Self::DropIndex { table, index } if names.dialect.syntax().inline_indexes => {
                alter(table, format!("DROP INDEX {}", names.index(table, index)))
            }
            // An index is named within its schema, as a table is.
            Self::DropIndex { table, index } => {
                format!("DROP INDEX {}", names.table(&format!("{table}_{index}")))
            }
            Self::CopyBusinessKeys => names.expand(business_keys::COPY),
        };
        vec![statement]
    }

    /// A condition that is false, or an error, if the step has not been done. Indexes have none,
    /// since they change no result.
    pub fn check(&self) -> Option<String> {
        let has = |table, columns: &str| format!("NOT EXISTS ({})", select_none(table, columns));
        match self {
            Self::CreateTable(table) => Some(has(table.name, &table.column_list())),
            Self::AddColumn { table, column } => Some(has(table, column.name)),
            Self::RenameColumn { table, to, .. } => Some(has(table, to)),
            Self::CopyBusinessKeys => Some(business_keys::ALL_COPIED.to_owned()),
            Self::MoveRows { .. } | Self::CreateIndex { .. } | Self::DropIndex { .. } => None,
        }
    }

    pub async fn is_done(&self, db: &Db) -> Result<bool, DatabaseError> {
        match self {
            Self::CreateTable(table) => can_select(db, table.name, &table.column_list()).await,
            Self::MoveRows { from, .. } => Ok(!can_select(db, from, "1").await?),
            Self::AddColumn { table, column } => can_select(db, table, column.name).await,
            Self::RenameColumn { table, to, .. } => can_select(db, table, to).await,
            Self::CreateIndex { table, index } => has_index(db, table, index.name).await,
            Self::DropIndex { table, index } => Ok(!has_index(db, table, index).await?),
            // It finds where to go on from by itself.
            Self::CopyBusinessKeys => Ok(false),
        }
    }
}

fn select_none(table: &str, columns: &str) -> String {
    format!("SELECT {columns} FROM {{{table}}} WHERE 1 = 0")
}

async fn can_select(db: &Db, table: &str, columns: &str) -> Result<bool, DatabaseError> {
    match db.read(db.sql(select_none(table, columns))).await {
        Ok(_) => Ok(true),
        Err(error) if error.class == Class::Undefined => Ok(false),
        Err(error) => Err(error),
    }
}

async fn has_index(db: &Db, table: &str, index: &str) -> Result<bool, DatabaseError> {
    let names = &db.names;
    let find = db.sql(names.dialect.syntax().find_index);
    let find = find.bind(names.unquoted_index(table, index)).bind(names.bare_schema());
    Ok(!db.read(find).await?.is_empty())
}
