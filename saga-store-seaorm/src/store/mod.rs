//! The engine's [`Store`].

pub(crate) mod batch;
mod commit;
mod conflicts;
mod erase;
mod journal;
mod purge;
mod queues;
pub(crate) mod rows;
mod search;
mod start;

use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use saga_core::{
    Graph, GraphId, NodeId, SagaId, Timestamp,
    store::{
        Claim, Claimable, CommitOutcome, Count, CountScope, Erasure, Lease, Name, Place, Query,
        QueueEnd, QueueScope, QueueSummary, QueuedBranchMessage, ReadFrom, Record, Row,
        ServiceRecord, Store, StoreError, StoredState, Write,
    },
};
use sea_orm::DatabaseConnection;

use crate::{
    connections::Role,
    error::{Class, DatabaseError, Error},
    options::StoreOptions,
    sql::{Db, Fields, Sql, retry_while},
};

/// A large tree may take longer to delete than its caller waits, and would never go if it began afresh.
const PURGE_GRACE: Duration = Duration::from_mins(10);

/// Keeps sagas in tables of its own in a SQLite, PostgreSQL or MySQL database. Clones share one pool.
#[derive(Clone)]
pub struct SeaOrmStore {
    pub(crate) db: Arc<Db>,
}

impl SeaOrmStore {
    /// Connects to `url`, and creates or migrates the store's tables.
    ///
    /// A SQLite file is created if it is missing, and opened in WAL mode with every commit synced.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, Error> {
        Self::options().connect(url).await
    }

    /// Shares the application's pool, and creates or migrates the store's tables.
    pub async fn new(connection: DatabaseConnection) -> Result<Self, Error> {
        Self::options().attach(connection).await
    }

    /// For a table prefix, a schema, a pooler, or tables that somebody else creates.
    pub fn options() -> StoreOptions {
        StoreOptions::default()
    }

    /// The store's pool, which the application may use too.
    pub fn connection(&self) -> &DatabaseConnection {
        self.db.connection()
    }

    async fn read_all<T>(
        &self,
        role: Role,
        sql: Sql<'_>,
        read: impl Fn(Fields) -> Result<T, DatabaseError>,
    ) -> Result<Vec<T>, StoreError> {
        let rows = self.db.read_as(role, sql).await?;
        Ok(rows.iter().map(Fields::of).map(read).collect::<Result<_, _>>()?)
    }
}

impl fmt::Debug for SeaOrmStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let backend = self.db.names.dialect.syntax().backend;
        f.debug_struct("SeaOrmStore").field("backend", &backend).finish_non_exhaustive()
    }
}

#[async_trait]
impl Store for SeaOrmStore {
    fn contract_revision(&self) -> u32 {
        2
    }

    async fn commit(&self, writes: &[Arc<Write>]) -> Result<Vec<CommitOutcome>, StoreError> {
        // A batch that is blocked goes back to the engine, which finds the write that waits.
        let is_deadlock = |class| class == Class::Contention;
        Ok(retry_while(is_deadlock, || commit::commit(&self.db, writes)).await?)
    }

    fn commit_lanes(&self) -> usize {
        self.db.names.dialect.syntax().commit_lanes
    }

    async fn journals(&self, from: &[(SagaId, ReadFrom)]) -> Result<Vec<Vec<Record>>, StoreError> {
        journal::journals(&self.db, from).await
    }

    async fn states(&self, of: &[(SagaId, u32)]) -> Result<Vec<StoredState>, StoreError> {
        Ok(journal::states(&self.db, of).await?)
    }

    async fn list(&self, query: &Query) -> Result<Vec<Row>, StoreError> {
        search::list(&self.db, query).await
    }

    async fn count(&self, which: CountScope) -> Result<Vec<Count>, StoreError> {
        search::count(&self.db, which).await
    }

    async fn claimable(
        &self,
        graphs: &[GraphId],
        which: Claimable,
        limit: usize,
    ) -> Result<Vec<Claim>, StoreError> {
        search::claimable(&self.db, graphs, which, limit).await
    }

    async fn branch_messages(
        &self,
        after: i64,
        limit: usize,
    ) -> Result<Vec<QueuedBranchMessage>, StoreError> {
        let sql =
            self.db.sql("SELECT id, saga_id, body FROM {branch_messages} WHERE id > ? ORDER BY id");
        let encryption = self.db.known_encryption.for_reading();
        self.read_all(Role::Engine, sql.bind(after).limit(limit), |mut row| {
            Ok(encryption.decrypt_branch_message(row.get()?, row.parse("saga id")?, row.get()?))
        })
        .await
    }

    async fn places(
        &self,
        queues: &[Name],
        from: QueueEnd,
        limit: usize,
    ) -> Result<Vec<Vec<Place>>, StoreError> {
        queues::places(&self.db, queues, from, limit).await
    }

    async fn queues(
        &self,
        which: QueueScope,
        after: &str,
        limit: usize,
    ) -> Result<Vec<QueueSummary>, StoreError> {
        queues::summaries(&self.db, which, after, limit).await
    }

    async fn services(&self) -> Result<Vec<ServiceRecord>, StoreError> {
        let sql = self.db.sql("SELECT name, version, body FROM {services}");
        self.read_all(Role::Engine, sql, |mut row| {
            let name = row.get::<String>()?.into();
            Ok(ServiceRecord::new(name, row.get()?, row.get::<Vec<u8>>()?.into()))
        })
        .await
    }

    async fn put_service(
        &self,
        record: &ServiceRecord,
        replaces: Option<i64>,
    ) -> Result<bool, StoreError> {
        let sql = self.db.sql(match replaces {
            Some(_) => "UPDATE {services} SET version = ?, body = ? WHERE name = ? AND version = ?",
            None => "INSERT INTO {services} (version, body, name) VALUES (?, ?, ?)",
        });
        let sql = sql.bind(record.version).bind(record.body.to_vec()).bind(record.name.as_str());
        match self.db.count_changed(sql.bind_all(replaces)).await {
            Err(error) if matches!(error.class, Class::Conflict | Class::Contention) => Ok(false),
            rows => Ok(rows? == 1),
        }
    }

    async fn now(&self) -> Result<Timestamp, StoreError> {
        Ok(self.db.now().await?.into())
    }

    async fn renew_lease(&self, node: NodeId, duration: Duration) -> Result<(), StoreError> {
        // Such a node could run nothing, and others must take over what it has.
        self.db.known_encryption.for_reading().check_has_keys().map_err(DatabaseError::from)?;
        let insert =
            "INSERT INTO {nodes} (id, acquired_at, expires_at) VALUES (?, {now}, {now} + ?) ";
        let sql =
            self.db.sql(insert).push(&self.db.names.dialect.on_conflict("id", &["expires_at"]));
        let millis = (Timestamp::EPOCH + duration).as_millis();
        Ok(self.db.write_as(Role::Lease, sql.bind(node.0).bind(millis).build()).await?)
    }

    async fn end_lease(&self, node: NodeId) -> Result<(), StoreError> {
        let sql = self.db.sql("DELETE FROM {nodes} WHERE id = ? OR expires_at <= {now}");
        Ok(self.db.write_as(Role::Lease, sql.bind(node.0).build()).await?)
    }

    async fn leases(&self) -> Result<Vec<Lease>, StoreError> {
        let sql =
            "SELECT id, acquired_at, expires_at FROM {nodes} WHERE expires_at > {now} ORDER BY id";
        self.read_all(Role::Query, self.db.sql(sql), |mut row| {
            let node = NodeId(row.get()?);
            Ok(Lease::new(node, row.get::<i64>()?.into(), row.get::<i64>()?.into()))
        })
        .await
    }

    async fn put_report(&self, node: NodeId, report: Bytes) -> Result<(), StoreError> {
        let sql = self.db.sql("UPDATE {nodes} SET report = ? WHERE id = ?");
        Ok(self.db.write_as(Role::Engine, sql.bind(report.to_vec()).bind(node.0).build()).await?)
    }

    async fn reports(&self) -> Result<Vec<Bytes>, StoreError> {
        let sql = "SELECT report FROM {nodes} WHERE expires_at > {now} AND report IS NOT NULL";
        self.read_all(Role::Query, self.db.sql(sql), |mut row| Ok(row.get::<Vec<u8>>()?.into()))
            .await
    }

    async fn put_graph(&self, graph: &Graph) -> Result<(), StoreError> {
        let json = serde_json::to_vec(graph).map_err(|error| StoreError::new(error.to_string()))?;
        let sql = self.db.sql("INSERT INTO {graphs} (id, version, graph) VALUES (?, ?, ?) ");
        let sql = sql.push(&self.db.names.dialect.on_conflict("id", &["graph"]));
        let sql = sql.bind(graph.id().0).bind(i64::from(graph.version)).bind(json);
        Ok(self.db.write(sql.build()).await?)
    }

    async fn graphs(&self) -> Result<Vec<Graph>, StoreError> {
        let sql = self.db.sql("SELECT id, graph FROM {graphs} ORDER BY id");
        let stored =
            self.read_all(Role::Query, sql, |mut row| Ok((row.get()?, row.get()?))).await?;
        // Only the sagas of a damaged graph are held up by it.
        let parse = |(id, json): (i64, Vec<u8>)| {
            let skip = |error: &_| tracing::error!(graph = id, %error, "a stored graph is damaged");
            serde_json::from_slice(&json).inspect_err(skip).ok()
        };
        Ok(stored.into_iter().filter_map(parse).collect())
    }

    async fn purge(
        &self,
        names: &[Name],
        before: Timestamp,
        limit: usize,
    ) -> Result<u64, StoreError> {
        let names = names.to_vec();
        let purge = move |db: Arc<Db>| {
            let names = names.clone();
            async move { purge::purge(&db, &names, before, limit).await }
        };
        Ok(self.db.detached_with_grace(PURGE_GRACE, purge).await?)
    }

    async fn erase(&self, erasure: &Erasure) -> Result<u64, StoreError> {
        let erasure = Arc::new(erasure.clone());
        let erase = move |db| erase::erase(db, erasure.clone());
        Ok(self.db.detached_with_grace(PURGE_GRACE, erase).await?)
    }

    fn key_names(&self) -> Vec<String> {
        self.db.known_encryption.for_reading().key_names()
    }

    async fn purged_before(&self) -> Result<Timestamp, StoreError> {
        let sql = self.db.sql("SELECT MAX(purged_before) FROM {purges}");
        let rows = self.db.read_as(Role::Engine, sql).await?;
        Ok(Fields::first::<Option<i64>>(&rows)?.map_or(Timestamp::EPOCH, Timestamp::from))
    }
}
