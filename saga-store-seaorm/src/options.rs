//! The options that a store is opened with.

use std::{sync::Arc, time::Duration};

use sea_orm::{ConnectOptions, DatabaseConnection, DbBackend};

use crate::{
    SeaOrmStore,
    connections::{Pools, Role},
    dialect,
    encryption::settings::KeySource,
    error::{Class, Error},
    schema::{self, MigrationProgress, Reporter},
    sql::{Db, TableNames},
};

/// How to open a [`SeaOrmStore`]. Get one from [`SeaOrmStore::options`].
#[derive(Debug, Clone)]
#[must_use]
pub struct StoreOptions {
    prefix: String,
    schema: Option<String>,
    max_connections: u32,
    pub(crate) verify_only: bool,
    pub(crate) transaction_pooler: bool,
    pub(crate) allow_unsynced_commits: bool,
    pub(crate) keys: KeySource,
    turns_encryption_on: bool,
    migration_reporter: Reporter,
}

impl Default for StoreOptions {
    fn default() -> Self {
        Self {
            prefix: "saga_".to_owned(),
            schema: None,
            max_connections: 10,
            verify_only: false,
            transaction_pooler: false,
            allow_unsynced_commits: false,
            keys: KeySource::default(),
            turns_encryption_on: false,
            migration_reporter: Reporter::default(),
        }
    }
}

impl StoreOptions {
    /// What the store's table names begin with. `saga_` by default.
    pub fn table_prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefix = prefix.into();
        self
    }

    /// The PostgreSQL schema, or MySQL database, that holds the tables. It is created if missing.
    pub fn schema(mut self, schema: impl Into<String>) -> Self {
        self.schema = Some(schema.into());
        self
    }

    /// Creates and migrates nothing, not even a SQLite file, and fails unless the tables are there and current.
    pub fn verify_only(mut self) -> Self {
        self.verify_only = true;
        self
    }

    /// The size of the pool that [`connect`](Self::connect) opens. 10 by default.
    ///
    /// On a server, leases, commits and reads have connections of their own beside it.
    pub fn max_connections(mut self, connections: u32) -> Self {
        self.max_connections = connections;
        self
    }

    /// For a PostgreSQL pooler in transaction mode that does not track prepared statements.
    ///
    /// Each statement is then prepared afresh, inside a transaction.
    pub fn transaction_pooler(mut self) -> Self {
        self.transaction_pooler = true;
        self
    }

    /// Accepts a database that is set not to sync each commit, and leaves it so.
    ///
    /// A power cut can then lose sagas and steps that were acknowledged.
    pub fn allow_unsynced_commits(mut self) -> Self {
        self.allow_unsynced_commits = true;
        self
    }

    /// Encrypts all data that is stored from now on, and decrypts with the same keys.
    ///
    /// The first process to do so marks the store as encrypted, for good, which takes two seconds.
    /// A process without keys can then write no data to it.
    ///
    /// ```no_run
    /// use saga_store_seaorm::{Keyring, SeaOrmStore};
    ///
    /// # async fn open() -> Result<(), Box<dyn std::error::Error>> {
    /// let keys = Keyring::parse(&std::env::var("SAGA_KEYS")?)?;
    /// let store = SeaOrmStore::options().encrypt(keys).connect("sqlite://orders.db").await?;
    /// # Ok(())
    /// # }
    /// ```
    #[cfg(feature = "encryption")]
    pub fn encrypt(self, keys: impl crate::Keys) -> Self {
        Self { turns_encryption_on: true, ..self.keys(keys) }
    }

    /// As [`encrypt`](Self::encrypt), but it waits for another process to mark the store as encrypted.
    /// Until then it writes in clear, beside processes that have no keys.
    #[cfg(feature = "encryption")]
    pub fn keys(self, keys: impl crate::Keys) -> Self {
        Self { keys: KeySource(Some(Arc::new(keys))), turns_encryption_on: false, ..self }
    }

    /// Calls `report` as a migration of the tables goes on. Its progress is logged in any case.
    pub fn on_migration(
        mut self,
        report: impl Fn(&MigrationProgress) + Send + Sync + 'static,
    ) -> Self {
        self.migration_reporter = Reporter(Some(Arc::new(report)));
        self
    }

    /// Opens a pool of the store's own, and creates or migrates the tables.
    pub async fn connect(self, url: impl AsRef<str>) -> Result<SeaOrmStore, Error> {
        let (scheme, rest) = url.as_ref().trim().split_once(':').ok_or(Error::UnknownScheme)?;
        let (backend, scheme) = match scheme.to_ascii_lowercase().as_str() {
            "sqlite" => (DbBackend::Sqlite, "sqlite"),
            "postgres" | "postgresql" => (DbBackend::Postgres, "postgres"),
            "mysql" | "mariadb" => (DbBackend::MySql, "mysql"),
            _ => return Err(Error::UnknownScheme),
        };
        let names = self.names(backend)?;
        if self.max_connections == 0 {
            return Err(Error::InvalidOption("`max_connections` must be at least 1"));
        }
        let mut pool = ConnectOptions::new(format!("{scheme}:{rest}"));
        pool.max_connections(self.max_connections)
            .acquire_timeout(Duration::from_secs(10))
            .sqlx_logging(false)
            .test_before_acquire_if_idle_for(Duration::from_secs(1));
        let pools = names.dialect.connect(pool, &self).await?;
        self.open(names, pools).await
    }

    /// Shares the application's pool, and creates or migrates the tables.
    ///
    /// On a server, the store also opens connections of its own, with the pool's settings.
    pub async fn attach(self, connection: DatabaseConnection) -> Result<SeaOrmStore, Error> {
        let names = self.names(connection.get_database_backend())?;
        let pools = names.dialect.attach(connection, &self)?;
        self.open(names, pools).await
    }

    /// The SQL that creates the tables, for teams that apply it themselves.
    pub fn ddl(&self, backend: DbBackend) -> Result<String, Error> {
        Ok(schema::creation_script(&self.names(backend)?))
    }

    /// The SQL that takes tables in the format `from` to the current one, for the same teams.
    pub fn migration_ddl(&self, backend: DbBackend, from: i64) -> Result<String, Error> {
        schema::migration_script(&self.names(backend)?, from)
    }

    fn names(&self, backend: DbBackend) -> Result<TableNames, Error> {
        if self.transaction_pooler && backend != DbBackend::Postgres {
            return Err(Error::InvalidOption("`transaction_pooler` is for PostgreSQL"));
        }
        TableNames::new(dialect::of(backend)?, &self.prefix, self.schema.as_deref())
    }

    async fn open(self, names: TableNames, pools: Pools) -> Result<SeaOrmStore, Error> {
        loop {
            match self.try_open(names.clone(), pools.clone()).await {
                // A migration goes on from where the tables show that it stopped.
                Err(Error::Database(error)) if error.class == Class::SchemaChanged => {}
                opened => return opened,
            }
        }
    }

    async fn try_open(&self, names: TableNames, pools: Pools) -> Result<SeaOrmStore, Error> {
        let db = Arc::new(Db::open(names, pools, self).await?);
        schema::prepare(&db, self.verify_only, &self.migration_reporter).await?;
        #[cfg(feature = "encryption")]
        if self.turns_encryption_on {
            crate::encryption::reencrypt::turn_on(&db).await?;
        }
        db.encryption(Role::Query).await?.check_settings()?;
        Ok(SeaOrmStore { db })
    }
}
