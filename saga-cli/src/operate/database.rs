//! Opening the application's database. No command creates it, and only `migrate` changes its tables.

use std::time::Duration;

use anyhow::Context;
use clap::Args;
use saga_core::{Engine, Printable};
use saga_store_seaorm::{Keyring, SeaOrmStore, StoreOptions};

use super::exit::UserError;

/// Counting or purging a large store takes longer than an application would wait.
const STORE_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Args)]
#[command(next_help_heading = "Database")]
pub struct Database {
    /// Such as sqlite://orders.db, postgres://user:password@host/db or mysql://...
    #[arg(long, env = "DATABASE_URL", hide_env_values = true, value_name = "URL")]
    database_url: Option<String>,
    /// What the table names begin with
    #[arg(long, env = "SAGA_TABLE_PREFIX", default_value = "saga_", value_name = "PREFIX")]
    table_prefix: String,
    /// The PostgreSQL schema, or MySQL database, that holds the tables
    #[arg(long, env = "SAGA_SCHEMA", value_name = "NAME")]
    schema: Option<String>,
    /// The URL is that of a PostgreSQL pooler in transaction mode
    #[arg(long)]
    transaction_pooler: bool,
}

impl Database {
    pub fn url(&self) -> Option<&str> {
        self.database_url.as_deref().map(str::trim).filter(|url| !url.is_empty())
    }

    pub fn options(&self) -> StoreOptions {
        let mut options = SeaOrmStore::options().table_prefix(&self.table_prefix);
        if let Some(schema) = &self.schema {
            options = options.schema(schema);
        }
        if self.transaction_pooler { options.transaction_pooler() } else { options }
    }

    pub async fn store(&self) -> anyhow::Result<SeaOrmStore> {
        self.connect(self.options().verify_only()).await
    }

    pub async fn connect(&self, options: StoreOptions) -> anyhow::Result<SeaOrmStore> {
        let missing = || UserError::Usage("give --database-url, or set DATABASE_URL".into());
        let mut options = options.max_connections(4);
        if let Some(keys) = keyring()? {
            options = options.keys(keys);
        }
        let url = self.url().ok_or_else(missing)?;
        // Other URLs may hold a password.
        let file = url.strip_prefix("sqlite:").map(|_| format!(" {}", Printable(url)));
        let failed = format!("cannot open the database{}", file.unwrap_or_default());
        options.connect(url).await.context(failed)
    }

    pub async fn engine(&self) -> anyhow::Result<Engine> {
        client(self.store().await?).await
    }
}

/// Keys come from the environment, because other users of the machine can read a command's flags.
pub fn keyring() -> Result<Option<Keyring>, UserError> {
    let text = std::env::var_os("SAGA_KEYS").unwrap_or_default();
    let text = text.to_string_lossy();
    let keys = (!text.trim().is_empty()).then(|| Keyring::parse(&text)).transpose();
    keys.map_err(|why| UserError::Usage(format!("SAGA_KEYS: {why}")))
}

/// An engine that reads sagas and acts on them, and leaves running them to the application.
pub async fn client(store: SeaOrmStore) -> anyhow::Result<Engine> {
    Ok(Engine::builder(store).client_only().store_timeout(STORE_TIMEOUT).build().await?)
}
