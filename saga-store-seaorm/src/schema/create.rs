//! Creates the tables in an empty database, straight in the current format.

use std::sync::Arc;

use sea_orm::ConnectionTrait;

use super::{
    format::{self, CURRENT},
    tables,
};
use crate::{
    error::{Class, DatabaseError, Error},
    sql::{Db, TableNames},
};

fn create_schema(names: &TableNames) -> Option<String> {
    names.schema().map(|schema| format!("CREATE SCHEMA IF NOT EXISTS {schema}"))
}

pub(crate) fn script(names: &TableNames) -> String {
    // Applied to older tables by mistake, it must not say that they have been migrated.
    let record_if_new = names.expand(&format!(
        "INSERT INTO {{schema}} (version) SELECT {CURRENT} \
        FROM (SELECT COUNT(*) AS formats FROM {{schema}}) AS found WHERE formats = 0"
    ));
    let tables = tables::ALL.iter().flat_map(|table| table.create(names));
    let statements = create_schema(names).into_iter().chain(tables).chain([record_if_new]);
    statements.map(|statement| statement + ";\n").collect()
}

pub(super) async fn run(db: &Arc<Db>) -> Result<(), Error> {
    db.detached(create).await?.map_or(Ok(()), |table| Err(Error::ForeignTable(table)))
}

/// Returns the name of a table that is in the way.
///
/// Each statement may be repeated, because MySQL commits each by itself.
async fn create(db: Arc<Db>) -> Result<Option<String>, DatabaseError> {
    let names = &db.names;
    let transaction = db.begin().await?;
    if let Some(lock) = names.dialect.syntax().lock_migrations {
        transaction.execute_unprepared(lock).await?;
    }
    // Even with IF NOT EXISTS, creating a schema takes a privilege that its owner may lack.
    if let (Some(name), Some(statement)) = (names.bare_schema(), create_schema(names)) {
        let find = "SELECT 1 FROM information_schema.schemata WHERE schema_name = ?";
        if db.sql(find).bind(name).query(&transaction).await?.is_empty() {
            transaction.execute_unprepared(&statement).await?;
        }
    }
    for table in tables::ALL {
        let name = names.table(table.name);
        let mut statements = table.create(names).into_iter();
        if let Some(create_table) = statements.next() {
            transaction.execute_unprepared(&create_table).await?;
        }
        let probe = format!("SELECT {} FROM {name} WHERE 1 = 0", table.column_list());
        match transaction.execute_unprepared(&probe).await.map_err(DatabaseError::from) {
            Err(error) if error.class == Class::Undefined => return Ok(Some(name)),
            result => _ = result?,
        }
        for create_index in statements {
            transaction.execute_unprepared(&create_index).await?;
        }
    }
    transaction.execute_unprepared(&format::record(names, CURRENT)).await?;
    transaction.commit().await?;
    Ok(None)
}
