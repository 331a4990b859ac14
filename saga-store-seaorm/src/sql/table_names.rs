//! The names of one store's tables, and the templates that statements are written in.

use std::fmt::Write;

use crate::{dialect::Dialect, error::Error};

/// Where one store's tables are. Its parts are checked, so they are safe in SQL.
#[derive(Clone)]
pub(crate) struct TableNames {
    pub dialect: &'static dyn Dialect,
    prefix: String,
    schema: Option<String>,
}

impl TableNames {
    pub fn new(
        dialect: &'static dyn Dialect,
        prefix: &str,
        schema: Option<&str>,
    ) -> Result<Self, Error> {
        let is_word = |text: &str, longest| {
            let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
            (1..=longest).contains(&text.len()) && text.bytes().all(allowed)
        };
        let broken = if !is_word(prefix, 32) {
            "a table prefix has 1 to 32 ASCII letters, digits, `_` or `-`"
        } else if schema.is_some_and(|schema| !is_word(schema, 63)) {
            "a schema's name has 1 to 63 ASCII letters, digits, `_` or `-`"
        } else if schema.is_some() && !dialect.syntax().has_schemas {
            "SQLite has no schemas: use a table prefix"
        } else {
            return Ok(Self { dialect, prefix: prefix.into(), schema: schema.map(Into::into) });
        };
        Err(Error::InvalidOption(broken))
    }

    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    pub fn bare_schema(&self) -> Option<&str> {
        self.schema.as_deref()
    }

    pub fn schema(&self) -> Option<String> {
        let quote = self.dialect.syntax().quote;
        self.schema.as_ref().map(|schema| format!("{quote}{schema}{quote}"))
    }

    /// The quoted name of a table within its schema.
    pub fn local(&self, name: &str) -> String {
        let quote = self.dialect.syntax().quote;
        format!("{quote}{}{name}{quote}", self.prefix)
    }

    pub fn table(&self, name: &str) -> String {
        self.schema().map(|schema| schema + ".").unwrap_or_default() + &self.local(name)
    }

    pub fn index(&self, table: &str, index: &str) -> String {
        self.local(&format!("{table}_{index}"))
    }

    pub fn unquoted_index(&self, table: &str, index: &str) -> String {
        format!("{}{table}_{index}", self.prefix)
    }

    /// Spells out `{table}`, `{now}` (the database's clock, in milliseconds) and each `?`.
    pub fn expand(&self, template: &str) -> String {
        let syntax = self.dialect.syntax();
        let mut text = String::with_capacity(template.len() + 64);
        let mut rest = template;
        while let Some((before, (name, after))) =
            rest.split_once('{').and_then(|(before, tail)| Some((before, tail.split_once('}')?)))
        {
            text += before;
            text += &if name == "now" { syntax.now.to_owned() } else { self.table(name) };
            rest = after;
        }
        text += rest;
        if !syntax.numbers_parameters {
            return text;
        }
        let mut parts = text.split('?');
        let first = parts.next().unwrap_or_default().to_owned();
        parts.zip(1..).fold(first, |mut text, (part, number)| {
            write!(text, "${number}{part}").ok();
            text
        })
    }
}
