//! The store's tables: creating them, checking their format, and migrating older ones.

mod business_keys;
mod create;
mod format;
mod migrate;
mod migrations;
mod progress;
mod step;
pub(crate) mod tables;

use std::sync::Arc;

use self::format::CURRENT;
pub use self::progress::MigrationProgress;
pub(crate) use self::{
    create::script as creation_script, migrate::script as migration_script, progress::Reporter,
};
use crate::{error::Error, sql::Db};

/// Checks the tables' format and, unless `verify_only`, creates or migrates them.
pub(crate) async fn prepare(
    db: &Arc<Db>,
    verify_only: bool,
    reporter: &Reporter,
) -> Result<(), Error> {
    match format::stored(db).await? {
        Some(CURRENT) => Ok(()),
        Some(found) if found > CURRENT => Err(Error::SchemaTooNew { found, known: CURRENT }),
        Some(found) if verify_only => Err(Error::SchemaOutdated { found, known: CURRENT }),
        Some(found) => migrate::run(db, found, reporter).await,
        None if verify_only => Err(Error::SchemaMissing { prefix: db.names.prefix().to_owned() }),
        None => create::run(db).await,
    }
}
