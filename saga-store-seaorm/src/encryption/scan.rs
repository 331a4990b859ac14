//! Walks through every row that holds data, reading only enough to tell how it is encrypted.

use sea_orm::{QueryResult, Value};

use super::{
    KEYED,
    field::{
        BRANCH_MESSAGE, CAUSE, CHECKPOINT, ENTRY, FLOW_EVENT, Field, MESSAGE, REQUEST_DIGEST,
        RESULT, STATE, TERM,
    },
    key::MAX_HEADER,
    records::is_stored_in_clear,
};
use crate::{
    error::DatabaseError,
    outbox::dead_letters::FATAL,
    schema::tables::{DEAD_LETTERS, OUTBOX},
    sql::{Db, Fields, MAX_LIST, Sql, Table, Type},
};

/// Some columns of one table, which are always encrypted together.
pub(super) enum Source {
    Data {
        fields: &'static [&'static Field],
        /// The business key of a row, in SQL.
        business_key: Option<&'static str>,
    },
    Messages(&'static Table),
    Digests(&'static Field),
}

const ROOT_KEY: &str = "(SELECT top.business_key FROM {instances} AS saga \
    JOIN {instances} AS top ON top.id = COALESCE(saga.root, saga.id) WHERE saga.id = saga_id)";
const FLOW_KEY: &str = "(SELECT business_key FROM {flows} WHERE id = flow_id)";

/// A message may move from the outbox to the dead letters meanwhile, so those come later.
pub(super) const SOURCES: &[Source] = &[
    Source::Data { fields: &[&ENTRY, &STATE, &CHECKPOINT], business_key: Some(ROOT_KEY) },
    Source::Data { fields: &[&BRANCH_MESSAGE], business_key: Some(ROOT_KEY) },
    Source::Digests(&TERM),
    Source::Messages(&OUTBOX),
    Source::Messages(&DEAD_LETTERS),
    Source::Data { fields: &[&CAUSE], business_key: None },
    Source::Data { fields: &[&RESULT], business_key: None },
    Source::Digests(&REQUEST_DIGEST),
    Source::Data { fields: &[&FLOW_EVENT], business_key: Some(FLOW_KEY) },
];

/// A row that has data.
#[derive(Clone)]
pub(super) struct Found {
    pub primary_key: Vec<Value>,
    /// Enough of its first value to hold a header.
    pub beginning: Vec<u8>,
    /// Only a scan that asks for it has it, and only where a column tells.
    pub business_key: Option<String>,
}

impl Source {
    pub fn table(&self) -> &'static Table {
        match self {
            Self::Data { fields, .. } => fields[0].table,
            Self::Messages(table) => table,
            Self::Digests(field) => field.table,
        }
    }

    fn key_columns(&self) -> Vec<&'static str> {
        match self.table().primary_key {
            "" => vec!["id"],
            columns => columns.split(", ").collect(),
        }
    }

    /// Adds the `WHERE` that finds one row.
    pub fn only<'a>(&self, sql: Sql<'a>, primary_key: &[Value]) -> Sql<'a> {
        let tests = self.key_columns().join(" = ? AND ");
        sql.push(&format!(" WHERE {tests} = ?")).bind_all(primary_key.iter().cloned())
    }

    /// Reads these columns of the table, which come next in `row`.
    pub fn values(&self, columns: &[&str], row: &mut Fields) -> Result<Vec<Value>, DatabaseError> {
        let read = |name: &&str| {
            let column = self.table().columns.iter().find(|column| column.name == *name);
            Ok(match column.map(|column| column.kind) {
                Some(Type::Serial | Type::Integer) => row.get::<i64>()?.into(),
                Some(Type::Name(_)) => row.get::<String>()?.into(),
                _ => row.get::<Option<Vec<u8>>>()?.into(),
            })
        };
        columns.iter().map(read).collect()
    }

    /// A keyed digest needs no second look, so only plain ones are found.
    fn select<'a>(&self, db: &'a Db, with_business_key: bool) -> Sql<'a> {
        let business_key = match self {
            Self::Data { business_key, .. } if with_business_key => *business_key,
            _ => None,
        };
        let business_key = business_key.map(|sql| format!(", {sql}")).unwrap_or_default();
        let beginning = |column| format!("SUBSTR({column}, 1, {MAX_HEADER})");
        let (value, test) = match self {
            Self::Data { fields, .. } => {
                (beginning(fields[0].column), format!("{} IS NOT NULL", fields[0].column))
            }
            Self::Messages(_) => (beginning(MESSAGE.column), "true".to_owned()),
            Self::Digests(Field { column, .. }) if *column == TERM.column => {
                ("NULL".to_owned(), format!("sharer <> '' AND term < '{KEYED}'"))
            }
            Self::Digests(Field { column, .. }) => {
                ("NULL".to_owned(), format!("{column} <> '' AND {column} < '{KEYED}'"))
            }
        };
        let (key, table) = (self.key_columns().join(", "), self.table().name);
        db.sql(format!("SELECT {key}, {value}{business_key} FROM {{{table}}} WHERE {test}"))
    }

    fn is_without_data(&self, beginning: &[u8]) -> bool {
        match self {
            Self::Data { fields, .. } if fields[0].column == ENTRY.column => {
                is_stored_in_clear(beginning)
            }
            Self::Data { fields, .. } if fields[0].column == CAUSE.column => {
                beginning == FATAL.as_bytes()
            }
            _ => false,
        }
    }

    fn read(&self, row: &QueryResult, with_business_key: bool) -> Result<Found, DatabaseError> {
        let row = &mut Fields::of(row);
        let primary_key = self.values(&self.key_columns(), row)?;
        let beginning = if let Self::Digests(_) = self { None } else { row.get()? };
        let has_key = with_business_key && matches!(self, Self::Data { business_key: Some(_), .. });
        let business_key: Option<Vec<u8>> = if has_key { row.get()? } else { None };
        let business_key = business_key.map(String::from_utf8_lossy_owned);
        Ok(Found { primary_key, beginning: beginning.unwrap_or_default(), business_key })
    }
}

pub(super) struct Scan<'a> {
    db: &'a Db,
    source: &'static Source,
    with_business_keys: bool,
    after: Option<Vec<Value>>,
}

impl<'a> Scan<'a> {
    pub fn new(db: &'a Db, source: &'static Source) -> Self {
        Self { db, source, with_business_keys: false, after: None }
    }

    pub fn with_business_keys(self) -> Self {
        Self { with_business_keys: true, ..self }
    }

    /// The next page, in the order of the primary key. It may be empty before the end.
    pub async fn next(&mut self) -> Result<Option<Vec<Found>>, DatabaseError> {
        let (source, key) = (self.source, self.source.key_columns());
        let mut sql = source.select(self.db, self.with_business_keys);
        if let Some(after) = &self.after {
            sql = self.db.names.dialect.past(sql.push(" AND "), &key, after);
        }
        let sql = sql.push(&format!(" ORDER BY {}", key.join(", "))).limit(MAX_LIST);
        let rows = self.db.read(sql).await?;
        let mut page = rows
            .iter()
            .map(|row| source.read(row, self.with_business_keys))
            .collect::<Result<Vec<_>, _>>()?;
        let Some(last) = page.last() else { return Ok(None) };
        self.after = Some(last.primary_key.clone());
        page.retain(|found| !source.is_without_data(&found.beginning));
        Ok(Some(page))
    }
}
