//! The record of one key. Whoever inserts or locks its row decides; the others wait for that commit.

use std::{sync::Arc, time::Duration};

use saga_core::{BoxError, Json, Message};
use sea_orm::DatabaseTransaction;
use serde::{Serialize, de::DeserializeOwned};

use super::{BarrierError, Reply, Undone};
use crate::{
    error::{Class, DatabaseError},
    outbox, retention,
    sql::{Column, Db, Fields, Index, Sql, Table, Type},
};

const MAX_OPERATION: u16 = 255;
const MAX_KEY: u16 = 1024;
const MAX_RESULT: usize = 4 << 20;

pub(crate) const BARRIER: Table = Table {
    name: "barrier",
    columns: &[
        Column::new("operation", Type::Key(MAX_OPERATION)),
        Column::new("call_key", Type::Key(MAX_KEY)),
        Column::new("state", Type::Name(16)),
        Column::new("digest", Type::Name(32)),
        Column::nullable("result", Type::Bytes),
        Column::new("used_at", Type::Integer),
    ],
    primary_key: "operation, call_key",
    indexes: &[Index::new("age", "operation, used_at")],
};

/// Never committed: the work is under way.
const RUNNING: &str = "running";
const APPLIED: &str = "applied";
const REFUSED: &str = "refused";
const UNDONE: &str = "undone";
/// An undo or a confirm came first.
const TOMBSTONE: &str = "tombstone";

const THE_ROW: &str = " WHERE operation = ? AND call_key = ?";

#[derive(Clone)]
pub(crate) struct Call {
    db: Arc<Db>,
    operation: Arc<str>,
    key: Arc<str>,
    digest: String,
    /// Is sent, with the result as its payload, in the commit that stores the result.
    answer: Option<Message>,
}

pub(crate) enum Entry {
    /// Do the work in this transaction, and [`finish`](Call::finish).
    First(DatabaseTransaction),
    /// The stored [`Reply`].
    Repeat(Json),
}

struct Record {
    state: String,
    digest: String,
    result: Option<Vec<u8>>,
}

impl Record {
    fn reply(&self) -> Result<Json, BarrierError> {
        Ok(Json::from_slice(self.result.as_deref().unwrap_or_default())?)
    }

    fn value<T: DeserializeOwned>(&self) -> Result<Option<T>, BarrierError> {
        let reply = (self.state == APPLIED).then(|| self.reply()).transpose()?;
        Ok(match reply.map(|reply| reply.parse()).transpose()? {
            Some(Reply::Done(value)) => Some(value),
            _ => None,
        })
    }
}

impl Call {
    pub fn new(db: &Arc<Db>, operation: &Arc<str>, key: &str) -> Result<Self, BarrierError> {
        BarrierError::check_size("operation's name", operation, MAX_OPERATION.into())?;
        BarrierError::check_size("key", key, MAX_KEY.into())?;
        let (db, operation) = (db.clone(), operation.clone());
        Ok(Self { db, operation, key: key.into(), digest: String::new(), answer: None })
    }

    pub fn with_request(self, request: &Json) -> Self {
        Self { digest: request.digest(), ..self }
    }

    pub fn with_answer(self, answer: Message) -> Self {
        Self { answer: Some(answer), ..self }
    }

    pub async fn enter(&self) -> Result<Entry, BarrierError> {
        loop {
            let call = self.clone();
            if let Some(transaction) = self.db.detached(move |_| call.clone().claim()).await? {
                return Ok(Entry::First(transaction));
            }
            // If the row is gone, it has just been purged.
            let Some(row) = self.db.read(self.select()).await?.pop() else { continue };
            let record = read_record(&row)?;
            if record.state != TOMBSTONE && record.digest != self.digest {
                return Err(BarrierError::Conflict);
            } else if ![APPLIED, REFUSED].contains(&record.state.as_str()) {
                return Err(BarrierError::Cancelled);
            }
            let stored = record.reply()?;
            count_duplicate();
            if self.answer.is_some() {
                self.commit(outbox::begin(&self.db).await?, &stored).await?;
            }
            return Ok(Entry::Repeat(stored));
        }
    }

    /// Stores what the work returned, and returns the [`Reply`] that stands.
    pub async fn finish<T: Serialize + DeserializeOwned>(
        &self,
        mut transaction: DatabaseTransaction,
        result: Result<Reply<T>, BoxError>,
    ) -> Result<Json, BarrierError> {
        let reply = result.map_err(BarrierError::failed)?;
        let (stored, refused) = (Json::new(&reply)?, matches!(reply, Reply::Refused(_)));
        drop((reply, stored.parse::<Reply<T>>()?));
        BarrierError::check_size("result", stored.as_str(), MAX_RESULT.min(self.db.max_statement))?;
        if refused {
            // Starting afresh undoes the work's writes without charging every call for a savepoint.
            transaction.rollback().await.map_err(DatabaseError::from)?;
            transaction = match self.enter().await? {
                Entry::First(transaction) => transaction,
                Entry::Repeat(earlier) => return Ok(earlier),
            };
        }
        let state = if refused { REFUSED } else { APPLIED };
        self.change(&transaction, RUNNING, state, Some(&stored)).await?;
        self.commit(transaction, &stored).await?;
        Ok(stored)
    }

    /// The transaction to undo the value in. `None` if there is nothing to undo, which is then final.
    pub async fn enter_undo<T: DeserializeOwned>(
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
        self.change(&transaction, APPLIED, RUNNING, None).await?;
        let value = record.value()?.ok_or_else(|| DatabaseError::damaged("barrier record"))?;
        Ok(Some((transaction, value)))
    }

    pub async fn finish_undo(
        &self,
        transaction: DatabaseTransaction,
        result: Result<(), BoxError>,
    ) -> Result<(), BarrierError> {
        result.map_err(BarrierError::failed)?;
        self.change(&transaction, RUNNING, UNDONE, None).await?;
        Ok(self.commit(transaction, &Json::new(&Undone)?).await?)
    }

    pub async fn confirm<T: DeserializeOwned>(&self) -> Result<Option<T>, BarrierError> {
        let (transaction, record) = self.lock().await?;
        transaction.commit().await.map_err(DatabaseError::from)?;
        record.value()
    }

    /// `None` if the key has a record. MySQL deadlocks those who wait for an insert that is rolled
    /// back, so this runs where a deadlock is retried.
    async fn claim(self) -> Result<Option<DatabaseTransaction>, DatabaseError> {
        let transaction = self.db.begin().await?;
        match self.insert(RUNNING).execute(&transaction).await {
            Ok(_) => Ok(Some(transaction)),
            Err(error) if error.class == Class::Clash => {
                Ok(transaction.rollback().await.map(|()| None)?)
            }
            Err(error) => Err(error),
        }
    }

    /// Locks the key's record, which is a tombstone if there was none.
    async fn lock(&self) -> Result<(DatabaseTransaction, Record), DatabaseError> {
        let lock = async |call: Self| {
            let (transaction, dialect) = (call.db.begin().await?, call.db.names.dialect);
            let or_lock = dialect.on_conflict(BARRIER.primary_key, &["used_at"]);
            call.insert(TOMBSTONE).push(&or_lock).execute(&transaction).await?;
            let row =
                call.select().push(dialect.syntax().for_update).query(&transaction).await?.pop();
            let record =
                read_record(&row.ok_or_else(|| DatabaseError::damaged("barrier record"))?)?;
            Ok((transaction, record))
        };
        let call = self.clone();
        self.db.detached(move |_| lock(call.clone())).await
    }

    /// Matches nothing if the work ignored an error that made the server end the transaction.
    async fn change(
        &self,
        transaction: &DatabaseTransaction,
        from: &str,
        to: &str,
        result: Option<&Json>,
    ) -> Result<(), DatabaseError> {
        let sql = self.db.sql("UPDATE {barrier} SET state = ?, result = ?").bind(to);
        let sql = sql.bind(result.map(|json| json.as_str().as_bytes().to_vec()));
        let sql = self.bind_key(sql.push(THE_ROW)).push(" AND state = ?").bind(from);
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
        let mut answer = self.answer.clone();
        answer.iter_mut().for_each(|answer| answer.payload = result.as_str().to_owned().into());
        outbox::commit_with(&self.db, transaction, answer.as_slice()).await
    }

    fn insert(&self, state: &str) -> Sql<'_> {
        let sql = self.db.sql(
            "INSERT INTO {barrier} (operation, call_key, state, digest, used_at) \
            VALUES (?, ?, ?, ?, {now}) ",
        );
        self.bind_key(sql).bind(state).bind(&self.digest)
    }

    fn select(&self) -> Sql<'_> {
        self.bind_key(self.db.sql("SELECT state, digest, result FROM {barrier}").push(THE_ROW))
    }

    fn bind_key<'a>(&self, sql: Sql<'a>) -> Sql<'a> {
        sql.bind(self.operation.as_bytes()).bind(self.key.as_bytes())
    }
}

fn count_duplicate() {
    metrics::counter!("saga_duplicate_commands_total", "kind" => "barrier").increment(1);
}

fn read_record(row: &sea_orm::QueryResult) -> Result<Record, DatabaseError> {
    let mut row = Fields::of(row);
    Ok(Record { state: row.get()?, digest: row.get()?, result: row.get()? })
}

pub(super) async fn purge(
    db: &Arc<Db>,
    operation: &Arc<str>,
    keep: Duration,
) -> Result<u64, DatabaseError> {
    let (operation, before) = (operation.clone(), retention::cutoff(db, keep).await?);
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
