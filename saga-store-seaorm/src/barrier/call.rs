//! The barrier's SQL: one row for each key, which records whether its work was applied or undone.
//!
//! The row is written in the same transaction as the work. Of concurrent calls with one key, the
//! first to insert or lock the row decides the outcome, and the others wait for its commit.

use std::{sync::Arc, time::Duration};

use saga_core::{BoxError, EncryptionError, Json, Message};
use sea_orm::DatabaseTransaction;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Barrier,
    error::BarrierError,
    reply::{Reply, Undone},
};
use crate::{
    connections::Role,
    encryption::field::{Field, Location, REQUEST_DIGEST, RESULT},
    error::{Class, DatabaseError},
    outbox, retention,
    schema::tables::{BARRIER, MAX_CALL_KEY, MAX_OPERATION},
    sql::{Db, Fields, Sql},
};

const MAX_RESULT: usize = 4 << 20;

/// The work is under way. A row has this state only inside an open transaction.
const RUNNING: &str = "running";
const APPLIED: &str = "applied";
const REFUSED: &str = "refused";
const UNDONE: &str = "undone";
/// An undo or a confirm arrived before the request, so the request must never run.
const TOMBSTONE: &str = "tombstone";

const WHERE_KEY: &str = " WHERE operation = ? AND call_key = ?";

/// One use of one key: a request, its undo or its confirm.
#[derive(Clone)]
pub(crate) struct Call {
    db: Arc<Db>,
    operation: Arc<str>,
    key: Arc<str>,
    business_key: Option<Arc<str>>,
    /// The request's digest, which tells a repeat from another request with the same key.
    digest: String,
    /// Is queued in the commit that stores the result, with that result as its payload.
    reply: Option<Message>,
}

/// Whether a call is the first with its key.
pub(crate) enum Claim {
    /// Do the work in this transaction, and [`finish`](Call::finish).
    First(DatabaseTransaction),
    /// The stored [`Reply`].
    Repeat(Json),
}

struct Record {
    state: String,
    digest: String,
    result: Result<Vec<u8>, EncryptionError>,
}

impl Record {
    fn reply(&self) -> Result<Json, BarrierError> {
        Ok(Json::from_slice(self.result.as_ref().map_err(|why| DatabaseError::from(why.clone()))?)?)
    }

    /// What the work returned, if it was applied and has not been undone.
    fn value<T: DeserializeOwned>(&self) -> Result<Option<T>, BarrierError> {
        if self.state != APPLIED {
            return Ok(None);
        }
        match self.reply()?.parse()? {
            Reply::Done(value) => Ok(Some(value)),
            Reply::Refused(_) => Ok(None),
        }
    }
}

impl Call {
    pub fn new(barrier: &Barrier, key: &str) -> Result<Self, BarrierError> {
        let Barrier { db, operation, business_key } = barrier;
        BarrierError::check_size("operation's name", operation, MAX_OPERATION.into())?;
        BarrierError::check_size("key", key, MAX_CALL_KEY.into())?;
        Ok(Self {
            db: db.clone(),
            operation: operation.clone(),
            key: key.into(),
            business_key: business_key.clone(),
            digest: String::new(),
            reply: None,
        })
    }

    pub fn with_request(self, request: &Json) -> Self {
        Self { digest: request.digest(), ..self }
    }

    pub fn with_reply(self, reply: Message) -> Self {
        Self { reply: Some(reply), ..self }
    }

    /// Claims the key. If it has a result already, returns that and queues the reply again.
    pub async fn begin(&self) -> Result<Claim, BarrierError> {
        let encryption = self.db.encryption(Role::Query).await?;
        let keyed = encryption.keyed_digest(|| self.location(&REQUEST_DIGEST), &self.digest);
        let digest = keyed.map_err(DatabaseError::from)?.unwrap_or_else(|| self.digest.clone());
        loop {
            let call = Self { digest: digest.clone(), ..self.clone() };
            if let Some(transaction) = self.db.detached(move |_| call.clone().try_claim()).await? {
                return Ok(Claim::First(transaction));
            }
            // If the row is gone, it has just been purged.
            let Some(row) = self.db.read(self.select()).await?.pop() else { continue };
            let record = self.read_record(&row)?;
            if record.state != TOMBSTONE && ![&digest, &self.digest].contains(&&record.digest) {
                // Encryption may have been turned on a moment ago, and the digest may be a keyed one.
                if !encryption.is_on() && self.db.read_encryption(Role::Query).await?.is_on() {
                    return Box::pin(self.begin()).await;
                }
                return Err(BarrierError::Conflict);
            } else if ![APPLIED, REFUSED].contains(&record.state.as_str()) {
                return Err(BarrierError::Cancelled);
            }
            let stored = record.reply()?;
            count_duplicate();
            if self.reply.is_some() {
                self.commit(outbox::begin(&self.db).await?, &stored).await?;
            }
            return Ok(Claim::Repeat(stored));
        }
    }

    /// Stores what the work returned, and returns the stored [`Reply`], which may be a concurrent
    /// call's.
    pub async fn finish<T: Serialize + DeserializeOwned>(
        &self,
        mut transaction: DatabaseTransaction,
        result: Result<Reply<T>, BoxError>,
    ) -> Result<Json, BarrierError> {
        let reply = result.map_err(BarrierError::failed)?;
        let stored = Json::new(&reply)?;
        let refused = matches!(reply, Reply::Refused(_));
        drop(reply);
        // A result that does not load back would fail every repeat and the undo, so refuse it now.
        let _ = stored.parse::<Reply<T>>()?;
        BarrierError::check_size(
            "result",
            stored.as_str(),
            MAX_RESULT.min(self.db.server.max_statement),
        )?;
        if refused {
            // Discard the work's writes, and store the refusal in a new transaction. A savepoint
            // would do the same, but every call would pay for it.
            transaction.rollback().await.map_err(DatabaseError::from)?;
            transaction = match self.begin().await? {
                Claim::First(transaction) => transaction,
                Claim::Repeat(earlier) => return Ok(earlier),
            };
        }
        let state = if refused { REFUSED } else { APPLIED };
        self.set_state(&transaction, RUNNING, state, Some(&stored)).await?;
        self.commit(transaction, &stored).await?;
        Ok(stored)
    }

    /// Returns the value to undo, and the transaction to undo it in.
    ///
    /// If there is nothing to undo, it commits that, so the key never runs later, and returns `None`.
    pub async fn begin_undo<T: DeserializeOwned>(
        &self,
    ) -> Result<Option<(DatabaseTransaction, T)>, BarrierError> {
        let (transaction, record) = self.lock().await?;
        if record.state != APPLIED {
            if record.state == UNDONE {
                count_duplicate();
            }
            self.commit(transaction, &Json::new(&Undone)?).await?;
            return Ok(None);
        }
        self.set_state(&transaction, APPLIED, RUNNING, None).await?;
        let value = record.value()?.ok_or_else(|| DatabaseError::damaged("barrier record"))?;
        Ok(Some((transaction, value)))
    }

    pub async fn finish_undo(
        &self,
        transaction: DatabaseTransaction,
        result: Result<(), BoxError>,
    ) -> Result<(), BarrierError> {
        result.map_err(BarrierError::failed)?;
        self.set_state(&transaction, RUNNING, UNDONE, None).await?;
        Ok(self.commit(transaction, &Json::new(&Undone)?).await?)
    }

    pub async fn confirm<T: DeserializeOwned>(&self) -> Result<Option<T>, BarrierError> {
        let (transaction, record) = self.lock().await?;
        transaction.commit().await.map_err(DatabaseError::from)?;
        record.value()
    }

    /// Inserts the key's row in a new transaction, or returns `None` if the row exists.
    ///
    /// On MySQL, calls that wait for an insert deadlock if it is rolled back. Run this in
    /// `Db::detached`, which retries a deadlock.
    async fn try_claim(self) -> Result<Option<DatabaseTransaction>, DatabaseError> {
        let transaction = self.db.begin().await?;
        match self.insert(RUNNING).execute(&transaction).await {
            Ok(_) => Ok(Some(transaction)),
            Err(error) if error.class == Class::Conflict => {
                Ok(transaction.rollback().await.map(|()| None)?)
            }
            Err(error) => Err(error),
        }
    }

    /// Locks the key's row, inserting a tombstone if there is none.
    async fn lock(&self) -> Result<(DatabaseTransaction, Record), DatabaseError> {
        let lock = async |call: Self| {
            let transaction = call.db.begin().await?;
            let dialect = call.db.names.dialect;
            let or_lock = dialect.on_conflict(BARRIER.primary_key, &["used_at"]);
            call.insert(TOMBSTONE).push(&or_lock).execute(&transaction).await?;
            let row =
                call.select().push(dialect.syntax().for_update).query(&transaction).await?.pop();
            let record =
                call.read_record(&row.ok_or_else(|| DatabaseError::damaged("barrier record"))?)?;
            Ok((transaction, record))
        };
        let call = self.clone();
        self.db.detached(move |_| lock(call.clone())).await
    }

    /// Moves the row from one state to another.
    ///
    /// It fails if the row is not in `from`. That happens when the work ignored an error that made
    /// the server roll the transaction back.
    async fn set_state(
        &self,
        transaction: &DatabaseTransaction,
        from: &str,
        to: &str,
        result: Option<&Json>,
    ) -> Result<(), DatabaseError> {
        let sql = self.db.sql("UPDATE {barrier} SET state = ?, result = ?").bind(to);
        let mut stored = None;
        if let Some(result) = result {
            let encryption = self.db.encryption_in(transaction).await?;
            let writer = encryption.writer(self.business_key.as_deref())?;
            stored = Some(writer.encrypt(|| self.location(&RESULT), result.as_str().as_bytes()));
        }
        let sql = sql.bind(stored);
        let sql = self.bind_key(sql.push(WHERE_KEY)).push(" AND state = ?").bind(from);
        match sql.execute(transaction).await? {
            1 => Ok(()),
            _ => Err(DatabaseError::new(Class::Other, "the transaction ended during the work")),
        }
    }

    async fn commit(
        &self,
        transaction: DatabaseTransaction,
        result: &Json,
    ) -> Result<(), DatabaseError> {
        let mut reply = self.reply.clone();
        if let Some(reply) = &mut reply {
            reply.payload = result.as_str().to_owned().into();
        }
        outbox::commit_with(&self.db, transaction, reply.as_slice()).await
    }

    fn insert(&self, state: &str) -> Sql<'_> {
        let sql = self.db.sql(
            "INSERT INTO {barrier} (operation, call_key, state, digest, used_at) \
            VALUES (?, ?, ?, ?, {now}) ",
        );
        self.bind_key(sql).bind(state).bind(&self.digest)
    }

    fn select(&self) -> Sql<'_> {
        self.bind_key(self.db.sql("SELECT state, digest, result FROM {barrier}").push(WHERE_KEY))
    }

    fn read_record(&self, row: &sea_orm::QueryResult) -> Result<Record, DatabaseError> {
        let mut row = Fields::of(row);
        let (state, digest) = (row.get()?, row.get()?);
        let decrypt = |stored| {
            self.db.known_encryption.for_reading().decrypt(|| self.location(&RESULT), stored)
        };
        let result = row.get::<Option<Vec<u8>>>()?.map_or(Ok(Vec::new()), decrypt);
        Ok(Record { state, digest, result })
    }

    fn location(&self, field: &Field) -> Location {
        field.at(&[self.operation.as_ref().into(), self.key.as_ref().into()])
    }

    fn bind_key<'a>(&self, sql: Sql<'a>) -> Sql<'a> {
        sql.bind(self.operation.as_bytes()).bind(self.key.as_bytes())
    }
}

fn count_duplicate() {
    metrics::counter!("saga_duplicate_commands_total", "kind" => "barrier").increment(1);
}

pub(super) async fn purge(
    db: &Arc<Db>,
    operation: &Arc<str>,
    keep: Duration,
) -> Result<u64, DatabaseError> {
    let operation = operation.clone();
    let before = retention::cutoff(db, keep).await?;
    retention::in_batches(db, move |db| purge_batch(db, operation.clone(), before)).await
}

async fn purge_batch(db: Arc<Db>, operation: Arc<str>, before: i64) -> Result<u64, DatabaseError> {
    let old = |verb| {
        let sql = db.sql(verb).push(" FROM {barrier} WHERE operation = ? AND used_at < ?");
        sql.bind(operation.as_bytes()).bind(before)
    };
    let keys: Vec<Vec<u8>> = retention::next_batch(&db, old("SELECT call_key")).await?;
    if keys.is_empty() {
        return Ok(0);
    }
    let transaction = db.begin().await?;
    let deleted = old("DELETE").push(" AND call_key").any_of(keys).execute(&transaction).await?;
    transaction.commit().await?;
    Ok(deleted)
}
