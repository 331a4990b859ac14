//! The store's errors, and how a database's own are classified.

use saga_core::store::{EncryptionError, StoreError};
use sea_orm::{DbErr, RuntimeErr};

/// Why a store could not be opened or used. No variant shows a password or a stored value.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The URL names no supported database.
    #[error("a database URL begins with `sqlite:`, `postgres://` or `mysql://`")]
    UnknownScheme,
    /// The database's feature is off.
    #[error(
        "this database needs the `{feature}` feature of saga-store-seaorm: add it in Cargo.toml"
    )]
    FeatureOff {
        /// The feature to add.
        feature: &'static str,
    },
    /// An option is out of range, or does not apply to this database.
    #[error("{0}")]
    InvalidOption(&'static str),
    /// The given SQLite connection may lose commits in a power cut.
    #[error(
        "this SQLite connection does not sync each commit: set `synchronous = FULL` and a `journal_mode` on disk, or open the store with `connect`"
    )]
    NotDurable,
    /// The server may lose commits in a power cut, and a client cannot change that.
    #[error(
        "the server does not sync each commit: set `{setting}`, or accept that with the store's `allow_unsynced_commits`"
    )]
    ServerNotDurable {
        /// What the server's configuration must say.
        setting: &'static str,
    },
    /// The caller's transaction met a deadlock, a lock or a newer row, and may have been rolled back.
    #[error("the transaction cannot go on: roll it back and run it again: {0}")]
    RetryTransaction(DatabaseError),
    /// The store was only to be verified, and its tables are not there.
    #[error("the database has no saga tables with the prefix `{prefix}`")]
    SchemaMissing {
        /// The prefix that was looked for.
        prefix: String,
    },
    /// A later release has migrated the tables.
    #[error(
        "the saga tables are in format {found}, and this release knows up to {known}: upgrade saga-store-seaorm"
    )]
    SchemaTooNew {
        /// The database's version.
        found: i64,
        /// This release's version.
        known: i64,
    },
    /// The store was only to be verified, and its tables need a migration.
    #[error(
        "the saga tables are in format {found}, and this release needs {known}: run `cargo saga migrate`, or apply the output of `cargo saga schema --from {found}`"
    )]
    SchemaOutdated {
        /// The database's format.
        found: i64,
        /// This release's format.
        known: i64,
    },
    /// No release has written this format.
    #[error("there is no format {found} to migrate from: this release knows 1 to {known}")]
    UnknownFormat {
        /// The format that was asked for, or stored.
        found: i64,
        /// This release's format.
        known: i64,
    },
    /// One of the store's table names belongs to something else.
    #[error(
        "the table {0} exists and is not the store's: rename it or, for a new store, choose another `table_prefix`"
    )]
    ForeignTable(String),
    /// A key is missing or wrong, or the row that says how the store is encrypted has been changed.
    #[error(transparent)]
    Encryption(#[from] EncryptionError),
    /// The database failed, or could not be reached.
    #[error(transparent)]
    Database(#[from] DatabaseError),
    /// The engine refused a start.
    #[error(transparent)]
    Engine(#[from] saga_core::Error),
}

impl From<DbErr> for Error {
    fn from(error: DbErr) -> Self {
        Self::Database(error.into())
    }
}

/// A database's error, without the password and the values that drivers put in theirs.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct DatabaseError {
    pub(crate) class: Class,
    message: String,
}

/// What the store does about an error.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Class {
    /// A unique key is taken, or a row that must exist does not.
    Conflict,
    /// A deadlock or a busy file. Nothing was stored, and a retry should work.
    Contention,
    /// It waited too long for a lock. Nothing was stored.
    Blocked,
    /// The connection is broken, or the server is stopping.
    Disconnected,
    /// The connection leads to a server that takes no writes.
    ReadOnly,
    /// The database will never take one of the values.
    BadData,
    /// No such table or column.
    Undefined,
    /// Another connection kept changing SQLite's schema while the statement was being prepared.
    SchemaChanged,
    Other,
}

impl DatabaseError {
    pub(crate) fn new(class: Class, message: impl Into<String>) -> Self {
        Self { class, message: message.into() }
    }

    /// A stored value is not what the store writes.
    pub(crate) fn damaged(what: &str) -> Self {
        Self::new(Class::Other, format!("a stored {what} is damaged"))
    }

    fn from_server(error: &(dyn sqlx::error::DatabaseError + 'static)) -> Self {
        let code = error.code().unwrap_or_default();
        let class = match code.parse::<u16>() {
            _ if error.is_unique_violation() => Class::Conflict,
            Ok(number) if code.len() < 5 => Class::of_sqlite(number),
            _ => Class::of_mysql(error).unwrap_or_else(|| Class::of_sqlstate(&code)),
        };
        let message = match class {
            Class::Conflict => "a unique key is taken",
            Class::BadData => "a value is too large or breaks a constraint",
            _ => error.message(),
        };
        Self::new(class, format!("{message} (code {code})"))
    }
}

impl Class {
    /// Whether another transaction was in the way.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::Contention | Self::Blocked | Self::SchemaChanged)
    }

    /// The errors that MySQL files under a general SQLSTATE.
    #[cfg(feature = "mysql")]
    fn of_mysql(error: &(dyn sqlx::error::DatabaseError + 'static)) -> Option<Self> {
        match error.try_downcast_ref::<sqlx::mysql::MySqlDatabaseError>()?.number() {
            // A row has changed since the transaction's snapshot.
            1020 => Some(Self::Contention),
            1205 => Some(Self::Blocked),
            1290 | 1836 => Some(Self::ReadOnly),
            // Killed, or closed for being idle.
            1927 | 4031 => Some(Self::Disconnected),
            _ => None,
        }
    }

    #[cfg(not(feature = "mysql"))]
    fn of_mysql(_: &dyn sqlx::error::DatabaseError) -> Option<Self> {
        None
    }

    fn of_sqlite(code: u16) -> Self {
        match code & 0xff {
            1 => Self::Undefined,
            5 | 6 => Self::Contention,
            17 => Self::SchemaChanged,
            18 | 19 => Self::BadData,
            _ => Self::Other,
        }
    }

    fn of_sqlstate(code: &str) -> Self {
        match code {
            // A PostgreSQL batch divides by zero to fail when a predecessor is missing.
            "22012" => Self::Conflict,
            "40001" | "40P01" => Self::Contention,
            "55P03" => Self::Blocked,
            "25006" => Self::ReadOnly,
            _ if code.starts_with("08") || code.starts_with("57P") => Self::Disconnected,
            "42P01" | "42703" | "3F000" | "42S02" | "42S22" => Self::Undefined,
            _ if matches!(code.get(..2), Some("22" | "23")) => Self::BadData,
            _ => Self::Other,
        }
    }
}

impl From<DbErr> for DatabaseError {
    fn from(error: DbErr) -> Self {
        match &error {
            DbErr::Conn(RuntimeErr::SqlxError(cause))
            | DbErr::Exec(RuntimeErr::SqlxError(cause))
            | DbErr::Query(RuntimeErr::SqlxError(cause)) => match cause.as_database_error() {
                Some(answer) => Self::from_server(answer),
                None => {
                    use sqlx::Error::{Io, Protocol, Tls};
                    let is_broken = matches!(**cause, Io(_) | Protocol(_) | Tls(_));
                    let class = if is_broken { Class::Disconnected } else { Class::Other };
                    Self::new(class, cause.to_string())
                }
            },
            // SeaORM quotes the whole URL here.
            DbErr::Conn(_) => Self::new(
                Class::Other,
                "the database URL is malformed (percent-encode `/`, `#` and `?` in a password), or the pool is closed",
            ),
            _ => Self::new(Class::Other, error.to_string()),
        }
    }
}

impl From<sqlx::Error> for DatabaseError {
    fn from(error: sqlx::Error) -> Self {
        DbErr::Exec(RuntimeErr::SqlxError(error.into())).into()
    }
}

impl From<DatabaseError> for StoreError {
    fn from(error: DatabaseError) -> Self {
        Self::new(error.message)
    }
}

/// To a barrier or a consumer, a missing key is one more reason to try again later.
impl From<EncryptionError> for DatabaseError {
    fn from(error: EncryptionError) -> Self {
        Self::new(Class::Other, error.to_string())
    }
}
