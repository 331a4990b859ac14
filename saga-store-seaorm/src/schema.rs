//! The list of tables, and the one migration that creates them.

use std::sync::Arc;

use sea_orm::ConnectionTrait;

use crate::{
    barrier::call::BARRIER,
    error::{Class, DatabaseError, Error},
    flow::projection::{FLOW_EVENTS, FLOWS},
    messaging::replies::REPLY_SUBJECT,
    outbox::dead_letters::DEAD_LETTERS,
    sql::{Column, Db, Names, Table, Type},
    store::tables::{GRAPHS, INSTANCES, JOURNAL, NODES, OUTBOX, SIGNALS},
};

const VERSION: i64 = 1;

/// Has a row for each migration that has been applied in full.
const SCHEMA: Table = Table {
    name: "schema",
    columns: &[Column::new("version", Type::Integer)],
    primary_key: "version",
    indexes: &[],
};

const TABLES: &[&Table] = &[
    &SCHEMA,
    &INSTANCES,
    &JOURNAL,
    &SIGNALS,
    &NODES,
    &GRAPHS,
    &OUTBOX,
    &REPLY_SUBJECT,
    &DEAD_LETTERS,
    &BARRIER,
    &FLOWS,
    &FLOW_EVENTS,
];

fn create_schema(names: &Names) -> Option<String> {
    names.schema().map(|schema| format!("CREATE SCHEMA IF NOT EXISTS {schema}"))
}

fn record_version(names: &Names) -> String {
    let unless_there = names.dialect.on_conflict("version", &["version"]);
    names.expand(&format!("INSERT INTO {{schema}} (version) VALUES ({VERSION}) {unless_there}"))
}

pub(crate) fn script(names: &Names) -> String {
    let tables = TABLES.iter().flat_map(|table| table.create(names));
    let statements = create_schema(names).into_iter().chain(tables).chain([record_version(names)]);
    statements.map(|statement| statement + ";\n").collect()
}

/// Checks the schema's version and, unless `verify_only`, brings it up to date.
pub(crate) async fn prepare(db: &Arc<Db>, verify_only: bool) -> Result<(), Error> {
    let found = match db.read(db.sql("SELECT MAX(version) FROM {schema}")).await {
        Ok(rows) => rows.first().map(|row| row.try_get_by_index(0)).transpose()?.flatten(),
        Err(error) if error.class == Class::Undefined => None,
        Err(error) => return Err(error.into()),
    };
    match found {
        Some(VERSION) => Ok(()),
        Some(found) if found > VERSION => Err(Error::SchemaTooNew { found, known: VERSION }),
        _ if verify_only => Err(Error::SchemaMissing { prefix: db.names.prefix().to_owned() }),
        _ => db.detached(create).await?.map_or(Ok(()), |table| Err(Error::ForeignTable(table))),
    }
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
    for table in TABLES {
        let name = names.table(table.name);
        let mut statements = table.create(names);
        let columns: Vec<_> = table.columns.iter().map(|column| column.name).collect();
        statements.insert(1, format!("SELECT {} FROM {name} WHERE 1 = 0", columns.join(", ")));
        for (position, statement) in statements.iter().enumerate() {
            match transaction.execute_unprepared(statement).await.map_err(DatabaseError::from) {
                Err(error) if position == 1 && error.class == Class::Undefined => {
                    return Ok(Some(name));
                }
                result => _ = result?,
            }
        }
    }
    transaction.execute_unprepared(&record_version(names)).await?;
    transaction.commit().await?;
    Ok(None)
}
