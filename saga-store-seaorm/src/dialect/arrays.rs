//! Statements for PostgreSQL that take each column of their rows as one array.

use sea_orm::Value;
use sqlx::{AssertSqlSafe, PgConnection};

use crate::{
    error::DatabaseError,
    sql::{Cell, Db, Rows, Sql, Type},
};

/// Like [`Sql`], but all its parameters are arrays, and they borrow their elements.
pub(super) struct ArraySql<'a, 'db> {
    db: &'db Db,
    template: String,
    arrays: Vec<Array<'a>>,
}

/// NULL travels as -1 or an empty value, since SeaORM cannot bind a NULL element.
pub(super) enum Array<'a> {
    Integers(Vec<i64>),
    Booleans(Vec<bool>),
    Texts(Vec<&'a str>),
    Bytes(Vec<&'a [u8]>),
}

impl<'a> Array<'a> {
    fn of(kind: Type, length: usize) -> Self {
        match kind {
            Type::Serial | Type::Integer => Self::Integers(Vec::with_capacity(length)),
            Type::Boolean => Self::Booleans(Vec::with_capacity(length)),
            Type::Name(_) => Self::Texts(Vec::with_capacity(length)),
            Type::Key(_) | Type::Bytes => Self::Bytes(Vec::with_capacity(length)),
        }
    }

    fn push(&mut self, cell: &'a Cell) {
        match (self, cell) {
            (Self::Integers(all), Cell::Integer(one)) => all.push(one.unwrap_or(-1)),
            (Self::Booleans(all), Cell::Boolean(one)) => all.push(*one),
            (Self::Texts(all), Cell::Text(one)) => all.push(one.unwrap_or_default()),
            (Self::Bytes(all), Cell::Bytes(one)) => all.push(one.as_deref().unwrap_or_default()),
            _ => unreachable!("each row is built with its table's types"),
        }
    }

    /// The type of its elements, and what stands for NULL.
    fn words(&self) -> (&'static str, &'static str) {
        match self {
            Self::Integers(_) => ("bigint", "-1"),
            Self::Booleans(_) => ("boolean", "false"),
            Self::Texts(_) => ("text", "''"),
            Self::Bytes(_) => ("bytea", "''"),
        }
    }

    fn into_value(self) -> Value {
        match self {
            Self::Integers(all) => all.into(),
            Self::Booleans(all) => all.into(),
            Self::Texts(all) => Vec::from_iter(all.into_iter().map(str::to_owned)).into(),
            Self::Bytes(all) => Vec::from_iter(all.into_iter().map(<[u8]>::to_vec)).into(),
        }
    }
}

impl<'a, 'db> ArraySql<'a, 'db> {
    pub fn new(db: &'db Db, template: &str) -> Self {
        Self { db, template: template.to_owned(), arrays: Vec::new() }
    }

    pub fn push(&mut self, template: &str) -> &mut Self {
        self.template += template;
        self
    }

    pub fn bind(&mut self, array: Array<'a>) {
        self.arrays.push(array);
    }

    pub fn insert(&mut self, rows: &'a Rows) -> &mut Self {
        let width = rows.width;
        let mut selected = Vec::with_capacity(width);
        for (at, column) in rows.columns().enumerate() {
            let mut array = Array::of(column.kind, rows.cells.len() / width);
            rows.cells.iter().skip(at).step_by(width).for_each(|cell| array.push(cell));
            let (name, null) = array.words();
            // The subquery hides the array's length, so that the server does not plan each batch anew.
            let values = format!("unnest((SELECT ?::{name}[]))");
            selected.push(if column.nullable {
                format!("NULLIF({values}, {null})")
            } else {
                values
            });
            self.bind(array);
        }
        self.push(&format!("{} SELECT {} ", rows.head(self.db), selected.join(", ")))
    }

    pub fn into_sql(self) -> Sql<'db> {
        self.db.sql(self.template).bind_all(self.arrays.into_iter().map(Array::into_value))
    }

    /// Runs it without the two copies of each element that SeaORM's values need.
    pub async fn execute(self, connection: &mut PgConnection) -> Result<(), DatabaseError> {
        let query = sqlx::query(AssertSqlSafe(self.db.sql(self.template).build().sql));
        let query = self.arrays.into_iter().fold(query, |query, array| match array {
            Array::Integers(all) => query.bind(all),
            Array::Booleans(all) => query.bind(all),
            Array::Texts(all) => query.bind(all),
            Array::Bytes(all) => query.bind(all),
        });
        Ok(query.execute(connection).await.map(drop)?)
    }
}
