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
    sql::{Db, TableNames},
};

fn migrations_from(format: i64) -> Result<impl Iterator<Item = &'static Migration>, Error> {
    if !(1..=CURRENT).contains(&format) {
        return Err(Error::UnknownFormat { found: format, known: CURRENT });
    }
    Ok(MIGRATIONS.iter().filter(move |migration| migration.from >= format))
}

pub(crate) fn script(names: &TableNames, from: i64) -> Result<String, Error> {
    let statements = migrations_from(from)?.flat_map(|migration| {
        let steps = migration.steps.iter().flat_map(|step| step.statements(names));
        steps.chain([format::record(names, migration.from + 1)])
    });
    Ok(statements.map(|statement| statement + ";\n").collect())
}

pub(super) async fn run(db: &Arc<Db>, from: i64, reporter: &Reporter) -> Result<(), Error> {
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
