//! Runs the migrations, or prints them. Any number of nodes may run them at once.

use std::sync::Arc;

use sea_orm::ConnectionTrait;

use super::{
    business_keys,
    format::{self, CURRENT},
    migrations::{MIGRATIONS, Migration},
    progress::{MigrationProgress, Reporter},
    step::Step,
};
use crate::{
    error::{Class, DatabaseError, Error},
    sql::{Db, Fields, TableNames},
};

fn migrations_from(format: i64) -> Result<impl Iterator<Item = &'static Migration>, Error> {
    if !(1..=CURRENT).contains(&format) {
        return Err(Error::UnknownFormat { found: format, known: CURRENT });
    }
    Ok(MIGRATIONS.iter().filter(move |migration| migration.from >= format))
}

pub(crate) fn script(names: &TableNames, from: i64) -> Result<String, Error> {
    let [begin, commit] = names.dialect.syntax().script_transaction;
    let script = |migration: &Migration| {
        let steps = migration.steps.iter().flat_map(|step| step.statements(names));
        let checks = migration.steps.iter().filter_map(Step::check);
        let record = format::record_if(names, migration.from + 1, checks);
        let statements: String = steps.chain([record]).map(|statement| statement + ";\n").collect();
        format!("{begin}{statements}{commit}")
    };
    Ok(migrations_from(from)?.map(script).collect())
}

/// `db` with its schema spelt out, so that no step finds another store's tables on the search path.
async fn qualified(db: &Arc<Db>) -> Result<Arc<Db>, Error> {
    let names = &db.names;
    let Some(find) = names.dialect.syntax().find_schema else { return Ok(db.clone()) };
    let schema: String = Fields::first(&db.read(db.sql(find).bind(names.table("schema"))).await?)?;
    // A schema whose name the `schema` option would refuse can only be reached through the path.
    match TableNames::new(names.dialect, names.prefix(), Some(&schema)) {
        Ok(names) => Ok(Arc::new(db.with_names(names))),
        Err(_) => Ok(db.clone()),
    }
}

pub(super) async fn run(db: &Arc<Db>, from: i64, reporter: &Reporter) -> Result<(), Error> {
    let db = &qualified(db).await?;
    for &Migration { from, steps } in migrations_from(from)? {
        for (number, step) in (1..).zip(steps) {
            let progress = MigrationProgress::new(from + 1, number, steps.len(), step.describe());
            reporter.report(&progress);
            match step {
                Step::CopyBusinessKeys => business_keys::copy(db, from, progress, reporter).await?,
                _ => change_table(db, from, step).await?,
            }
        }
        db.detached_until_free(move |db| async move {
            let Some(transaction) = format::lock(&db, from).await? else { return Ok(()) };
            transaction.execute_unprepared(&format::record(&db.names, from + 1)).await?;
            Ok(transaction.commit().await?)
        })
        .await?;
        tracing::info!("the saga tables are in format {}", from + 1);
    }
    Ok(())
}

async fn change_table(db: &Arc<Db>, from: i64, step: &'static Step) -> Result<(), Error> {
    if step.is_done(db).await? {
        return Ok(());
    }
    let applied = db.detached_until_free(move |db| apply(db, from, step)).await;
    match (step.is_done(db).await?, applied, step) {
        (true, ..) => Ok(()),
        (false, Err(error), _) => Err(error.into()),
        (false, Ok(()), Step::CreateTable(table)) => {
            Err(Error::ForeignTable(db.names.table(table.name)))
        }
        (false, Ok(()), _) => {
            Err(DatabaseError::new(Class::Other, format!("{} had no effect", step.describe()))
                .into())
        }
    }
}

async fn apply(db: Arc<Db>, from: i64, step: &Step) -> Result<(), DatabaseError> {
    let Some(transaction) = format::lock(&db, from).await? else { return Ok(()) };
    for statement in step.statements(&db.names) {
        transaction.execute_unprepared(&statement).await?;
    }
    Ok(transaction.commit().await?)
}
