//! Building a statement from a template, and reading the rows that it returns.

use sea_orm::{ConnectionTrait, QueryResult, Statement, TryGetable, Value};

use super::Db;
use crate::error::{Class, DatabaseError};

/// The most values to give [`Sql::any_of`].
pub(crate) const MAX_LIST: usize = 1024;

/// A statement being built. Its text is a template for [`TableNames::expand`](super::TableNames::expand), and
/// never holds a user's value.
#[must_use]
pub(crate) struct Sql<'a> {
    pub(super) db: &'a Db,
    pub(super) template: String,
    pub(super) values: Vec<Value>,
}

impl Sql<'_> {
    pub fn push(mut self, template: &str) -> Self {
        self.template += template;
        self
    }

    pub fn limit(self, rows: usize) -> Self {
        self.push(&format!(" LIMIT {}", rows.min(i32::MAX as usize)))
    }

    pub fn bind(mut self, value: impl Into<Value>) -> Self {
        self.values.push(value.into());
        self
    }

    pub fn bind_all(mut self, values: impl IntoIterator<Item: Into<Value>>) -> Self {
        self.values.extend(values.into_iter().map(Into::into));
        self
    }

    /// Adds the test that the expression before it is one of `values`, which is not empty.
    pub fn any_of<V: Into<Value>>(self, values: impl IntoIterator<Item = V>) -> Self {
        self.db.names.dialect.any_of(self, values.into_iter().map(Into::into).collect())
    }

    pub fn build(self) -> Statement {
        let names = &self.db.names;
        let text = names.expand(&self.template) + &self.db.plan_tag();
        Statement::from_sql_and_values(names.dialect.syntax().backend, text, self.values)
    }

    pub async fn query(self, on: &impl ConnectionTrait) -> Result<Vec<QueryResult>, DatabaseError> {
        Ok(on.query_all_raw(self.build()).await?)
    }

    /// Returns how many rows it matched.
    pub async fn execute(self, on: &impl ConnectionTrait) -> Result<u64, DatabaseError> {
        Ok(on.execute_raw(self.build()).await?.rows_affected())
    }
}

/// Reads a row's columns from left to right.
pub(crate) struct Fields<'a> {
    row: &'a QueryResult,
    next: usize,
}

impl<'a> Fields<'a> {
    pub fn of(row: &'a QueryResult) -> Self {
        Self { row, next: 0 }
    }

    /// The value of a query that always returns one, such as a count.
    pub fn first<T: TryGetable>(rows: &'a [QueryResult]) -> Result<T, DatabaseError> {
        let missing = || DatabaseError::new(Class::Other, "a query returned no row");
        Self::of(rows.first().ok_or_else(missing)?).get()
    }

    pub fn get<T: TryGetable>(&mut self) -> Result<T, DatabaseError> {
        self.next += 1;
        Ok(self.row.try_get_by_index(self.next - 1)?)
    }

    /// Reads a name, and parses it as `what`.
    pub fn parse<T: std::str::FromStr>(&mut self, what: &str) -> Result<T, DatabaseError> {
        self.get::<String>()?.parse().map_err(|_| DatabaseError::damaged(what))
    }
}
