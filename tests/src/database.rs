//! A fresh database for each test.

use std::{cell::RefCell, collections::BTreeSet, io::Write, sync::Arc, time::Duration};

use saga_core::{Engine, EngineBuilder, MemoryStore, store::Store};
use saga_store_seaorm::{Keyring, SeaOrmStore};
use sea_orm::{ConnectionTrait, Database, DatabaseConnection, Statement};
use tempfile::TempDir;

use crate::{PATIENCE, TappedStore};

/// A kind of store.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Backend {
    /// The in-memory store.
    Memory,
    /// A SQLite file.
    Sqlite,
    /// The server at `SAGA_TEST_POSTGRES_URL`.
    Postgres,
    /// The server at `SAGA_TEST_MYSQL_URL`.
    MySql,
}

impl Backend {
    /// When a test counts as hung. The in-memory store runs on a paused clock.
    pub fn time_limit(self) -> Duration {
        if self == Self::Memory { Duration::from_secs(3 * 3600) } else { 3 * PATIENCE }
    }
}

/// The URL in `variable`. Without one the test is skipped, which it says, and which fails in CI.
pub fn server_url(variable: &str) -> Option<String> {
    let url = std::env::var(variable).ok();
    if url.is_none() {
        assert!(std::env::var_os("SAGA_TEST_NO_SKIP").is_none(), "{variable} is not set");
        let thread = std::thread::current();
        // The test harness would hide `eprintln!`.
        let test = thread.name().unwrap_or("a test");
        writeln!(std::io::stderr(), "skipped {test}: {variable} is not set").ok();
    }
    url
}

/// An empty database, which is deleted after the test.
pub struct TestDb {
    /// Its kind.
    pub backend: Backend,
    url: String,
    place: Place,
}

enum Place {
    Memory(MemoryStore),
    File { _folder: TempDir },
    Server { admin_url: String, name: String },
}

impl TestDb {
    /// `None` if the backend's server is not configured.
    pub async fn create(backend: Backend) -> Option<Self> {
        let admin_url = match backend {
            Backend::Memory => {
                let place = Place::Memory(MemoryStore::new());
                return Some(Self { backend, url: String::new(), place });
            }
            Backend::Sqlite => {
                let folder = tempfile::tempdir().unwrap();
                let url = format!("sqlite://{}/test.db?mode=rwc", folder.path().display());
                return Some(Self { backend, url, place: Place::File { _folder: folder } });
            }
            Backend::Postgres => server_url("SAGA_TEST_POSTGRES_URL")?,
            Backend::MySql => server_url("SAGA_TEST_MYSQL_URL")?,
        };
        let name = format!("saga_test_{:016x}", rand::random::<u64>());
        administer(&admin_url, &format!("CREATE DATABASE {name}")).await.unwrap();
        let mut url = reqwest::Url::parse(&admin_url).unwrap();
        url.set_path(&name);
        Some(Self { backend, url: url.into(), place: Place::Server { admin_url, name } })
    }

    /// Its URL. The in-memory store has none.
    pub fn url(&self) -> &str {
        assert_ne!(self.backend, Backend::Memory);
        &self.url
    }

    /// A plain connection, as an application would have.
    pub async fn connection(&self) -> DatabaseConnection {
        Database::connect(self.url()).await.unwrap()
    }

    /// The SQL store, with connections of its own.
    pub async fn sql_store(&self) -> SeaOrmStore {
        SeaOrmStore::connect(self.url()).await.unwrap()
    }

    /// The SQL store, encrypted with these keys.
    pub async fn encrypted(&self, keys: &str) -> SeaOrmStore {
        let options = SeaOrmStore::options().encrypt(Keyring::parse(keys).unwrap());
        options.connect(self.url()).await.unwrap()
    }

    /// Every column, as `table.column`, in which some value has `text`.
    pub async fn columns_with(&self, text: &str) -> BTreeSet<String> {
        let (columns, as_bytes) = match self.backend {
            Backend::Postgres => (
                "SELECT table_name::text, column_name::text FROM information_schema.columns \
                WHERE table_schema = 'public' AND data_type IN ('bytea', 'text', 'character varying')",
                "CAST(@ AS BYTEA)",
            ),
            Backend::MySql => (
                "SELECT CAST(table_name AS CHAR(64)), CAST(column_name AS CHAR(64)) \
                FROM information_schema.columns WHERE table_schema = DATABASE()",
                "CAST(@ AS BINARY)",
            ),
            _ => (
                "SELECT t.name, c.name FROM sqlite_schema AS t, pragma_table_info(t.name) AS c \
                WHERE t.type = 'table'",
                "CAST(@ AS BLOB)",
            ),
        };
        let connection = self.connection().await;
        let query = async |sql: &str| {
            let statement = Statement::from_string(connection.get_database_backend(), sql);
            connection.query_all_raw(statement).await.unwrap()
        };
        let mut found = BTreeSet::new();
        for row in query(columns).await {
            let [table, column] = [0, 1].map(|at| row.try_get_by_index::<String>(at).unwrap());
            let values =
                query(&format!("SELECT {} FROM {table}", as_bytes.replace('@', &column))).await;
            let mut values =
                values.iter().flat_map(|it| it.try_get_by_index::<Option<Vec<u8>>>(0).unwrap());
            if values.any(|value| String::from_utf8_lossy(&value).contains(text)) {
                found.insert(format!("{}.{column}", table.trim_start_matches("saga_")));
            }
        }
        found
    }

    /// A store with connections of its own, as another node would have.
    pub async fn store(&self) -> TappedStore {
        let store: Arc<dyn Store> = match &self.place {
            Place::Memory(store) => Arc::new(store.clone()),
            _ => Arc::new(self.sql_store().await),
        };
        TappedStore::new(store)
    }

    /// An engine on a new [`store`](Self::store) that polls and takes over quickly.
    pub async fn engine(&self) -> EngineBuilder {
        Self::engine_on(self.store().await)
    }

    /// An engine on `store` that polls and takes over quickly.
    pub fn engine_on(store: impl Store) -> EngineBuilder {
        let builder = Engine::builder(store).store_timeout(PATIENCE);
        builder.lease(Duration::from_secs(2)).poll_interval(Duration::from_millis(40))
    }
}

async fn administer(url: &str, statement: &str) -> Result<(), sea_orm::DbErr> {
    let server = Database::connect(url).await?;
    server.execute_unprepared(statement).await?;
    server.close().await
}

/// A database to delete: its server's URL, and the statement.
struct Doomed(String, String);

thread_local! {
    /// Deleted when the test's thread ends. Until its runtime has gone, a connection that it left
    /// half open would hold up every deletion on the server.
    static DOOMED: RefCell<Vec<Doomed>> = RefCell::default();
}

impl Drop for Doomed {
    fn drop(&mut self) {
        let (url, statement) = (self.0.clone(), self.1.clone());
        let delete = move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(administer(&url, &statement)).ok();
        };
        std::thread::spawn(delete).join().ok();
    }
}

impl Drop for TestDb {
    fn drop(&mut self) {
        let Place::Server { admin_url, name } = &self.place else { return };
        let force = if self.backend == Backend::Postgres { " WITH (FORCE)" } else { "" };
        let doomed = Doomed(admin_url.clone(), format!("DROP DATABASE {name}{force}"));
        DOOMED.with_borrow_mut(|all| all.push(doomed));
    }
}
