//! `cargo saga schema` and `cargo saga migrate`: printing the tables' SQL, and migrating them.

use std::{io::Write, sync::Mutex};

use clap::{Args, ValueEnum};
use saga_store_seaorm::{Error, sea_orm::DbBackend};

use super::{database::Database, exit::UserError, output::Progress};

#[derive(Clone, Copy, ValueEnum)]
enum Backend {
    Sqlite,
    #[value(alias = "postgresql")]
    Postgres,
    #[value(alias = "mariadb")]
    Mysql,
}

#[derive(Args)]
pub struct Schema {
    /// The kind of database. By default, that of the database URL
    #[arg(ignore_case = true)]
    backend: Option<Backend>,
    /// Print the migration from this storage format, such as 1, and not the creation of new tables
    #[arg(long, value_name = "FORMAT")]
    from: Option<i64>,
    #[command(flatten)]
    database: Database,
}

impl Schema {
    pub fn run(self) -> anyhow::Result<()> {
        let of_url = || Backend::from_str(self.database.url()?.split(':').next()?, true).ok();
        let backend = match self.backend.or_else(of_url) {
            Some(Backend::Sqlite) => DbBackend::Sqlite,
            Some(Backend::Postgres) => DbBackend::Postgres,
            Some(Backend::Mysql) => DbBackend::MySql,
            None => Err(UserError::Usage("say which database: sqlite, postgres or mysql".into()))?,
        };
        let options = self.database.options();
        let script = match self.from {
            Some(format) => options
                .migration_ddl(backend, format)
                .map_err(|error| UserError::Usage(error.to_string()))?,
            None => options.ddl(backend)?,
        };
        Ok(std::io::stdout().write_all(script.as_bytes())?)
    }
}

#[derive(Args)]
pub struct Migrate {
    #[command(flatten)]
    database: Database,
}

impl Migrate {
    pub async fn run(self) -> anyhow::Result<()> {
        // Verifying first keeps a mistyped URL or prefix from getting new tables.
        let Err(error) = self.database.store().await else {
            return Ok(writeln!(std::io::stdout(), "The tables are in the current format.")?);
        };
        let Some(&Error::SchemaOutdated { found, known }) = error.downcast_ref() else {
            return Err(error);
        };
        let progress = Mutex::new(Progress::new());
        let options = self.database.options().on_migration(move |now| {
            if let Ok(mut progress) = progress.lock() {
                progress.show(|| now.to_string());
            }
        });
        self.database.connect(options).await?;
        Ok(writeln!(std::io::stdout(), "Migrated the tables from format {found} to {known}.")?)
    }
}
