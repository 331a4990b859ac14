//! SQL that is written once for every dialect: names, statements, tables and transactions.

mod db;
mod retry;
mod rows;
mod statement;
mod table;
mod table_names;

pub(crate) use self::{
    db::Db,
    retry::{in_time, retry_while},
    rows::{Cell, Rows},
    statement::{Fields, MAX_LIST, Sql},
    table::{Column, Index, Table, Type},
    table_names::TableNames,
};
