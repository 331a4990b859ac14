//! How a store reaches its database.
//!
//! The application's pool serves only transactions that the application has a part in. On a server,
//! the store's own statements run on connections that nothing else can use up.

mod pool;
mod sessions;

use std::sync::Arc;

use async_trait::async_trait;
use sea_orm::{DatabaseConnection, QueryResult, Statement};

pub(crate) use self::{
    pool::with_release_check,
    sessions::{Session, Sessions},
};
use crate::{error::DatabaseError, sql::Db, store::batch::Batch};

/// What a connection is for. One role never waits for another's connections.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// Renews and ends leases.
    Lease,
    /// Commits batches.
    Commit,
    /// The reads that sagas need in order to go on. The engine bounds how many run at once.
    Engine,
    /// Everything else, such as searches and the relay. These calls queue for a bounded number.
    Query,
}

#[derive(Clone)]
pub(crate) struct Pools {
    /// What `SeaOrmStore::connection` returns.
    pub application: DatabaseConnection,
    /// For transactions that write.
    pub transactions: DatabaseConnection,
    /// Whether `transactions` checks the connections that return to it.
    pub checks_releases: bool,
    pub own: Arc<dyn Connections>,
}

/// Runs the store's own statements. A call may be cancelled at any point.
#[async_trait]
pub(crate) trait Connections: Send + Sync {
    /// Runs one statement by itself.
    async fn read(
        &self,
        role: Role,
        statement: Statement,
    ) -> Result<Vec<QueryResult>, DatabaseError>;

    /// Runs and commits one statement by itself, and returns how many rows it matched.
    async fn write(&self, role: Role, statement: Statement) -> Result<u64, DatabaseError>;

    /// Commits a batch whole or not at all.
    async fn commit(&self, db: &Db, batch: Batch<'_>) -> Result<(), DatabaseError>;

    /// Replaces every open connection, because one has shown that the server is gone or read-only.
    fn retire(&self) {}

    /// A read has found that the server takes no writes.
    fn note_read_only_server(&self) {}

    /// Takes over any password or address that the application has since given its pool.
    fn follow_settings(&self) {}
}
