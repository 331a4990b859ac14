//! SQL that is written once for every dialect: names, statements, tables and transactions.

mod db;
mod names;
mod rows;
mod statement;
mod table;

pub(crate) use self::{
    db::{Db, despite_contention},
    names::Names,
    rows::{Cell, Rows},
    statement::{Fields, MAX_LIST, Sql},
    table::{Column, Index, Table, Type},
};
