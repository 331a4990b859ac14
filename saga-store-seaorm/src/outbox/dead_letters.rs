//! Messages that could not be sent or handled, kept with their cause until a person decides.

use std::sync::Arc;

use saga_core::{
    EncryptionError, Message, Printable, Subject, Timestamp, operate::format::without_values,
};
use sea_orm::QueryResult;

use super::{MESSAGE, StoredMessage, commit_with, read_message};
use crate::{
    MessagingError, SeaOrmStore,
    connections::Role,
    encryption::{
        Writer,
        field::{CAUSE, Location},
    },
    error::{Class, DatabaseError},
    messaging::metrics::count,
    sql::{Db, Fields, Sql, retry_while},
    store::rows::message_cells,
};

/// Names the one consumer that a requeued message is for. The others have had it.
pub(crate) const ONLY_FOR: &str = "saga-only-for";

/// A message that was set aside.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeadLetter {
    /// Its number in the list, which is above 0.
    pub id: i64,
    /// The message, whole.
    pub message: Message,
    /// The stored text of its subject, if that is not a [`Subject`]. The message then has the
    /// placeholder `damaged` for a subject, and cannot be requeued.
    pub damaged_subject: Option<String>,
    /// Why this process cannot decrypt it. The message then has no headers and no payload, and
    /// cannot be requeued.
    pub undecrypted: Option<EncryptionError>,
    /// The consumer that could not handle it, or `None` if it could not be sent.
    pub consumer: Option<String>,
    /// Why not.
    pub cause: String,
    /// When it was set aside.
    pub at: Timestamp,
}

impl SeaOrmStore {
    /// Up to `limit` of the messages that were set aside, by rising id. `after` is an id, or 0.
    pub async fn dead_letters(
        &self,
        after: i64,
        limit: usize,
    ) -> Result<Vec<DeadLetter>, DatabaseError> {
        let sql = select(&self.db).push("> ? ORDER BY id").bind(after).limit(limit);
        self.db.read(sql).await?.iter().map(|row| read(&self.db, row)).collect()
    }

    /// Sends a dead letter again, to the consumer that set it aside. Returns whether it was there.
    ///
    /// One whose subject is damaged fails with [`MessagingError::Subject`], and stays a dead letter.
    pub async fn requeue(&self, id: i64) -> Result<bool, MessagingError> {
        let Some(row) = self.db.read(select(&self.db).push("= ?").bind(id)).await?.pop() else {
            return Ok(false);
        };
        let DeadLetter { mut message, damaged_subject, undecrypted, consumer, .. } =
            read(&self.db, &row)?;
        if let Some(stored) = damaged_subject {
            // Fails, so that the message never goes to the placeholder.
            message.subject = stored.parse::<Subject>()?;
        }
        if let Some(cause) = undecrypted {
            return Err(DatabaseError::from(cause).into());
        }
        if let Some(consumer) = consumer {
            // The broker has seen the old id, and may drop a message that repeats it.
            let headers = message.headers;
            message =
                Message::with_subject(message.subject, &message.ordering_key, message.payload);
            message.headers = headers;
            message.headers.insert(ONLY_FOR.to_owned(), consumer);
        }
        Ok(remove(&self.db, id, Some(message)).await?)
    }

    /// Deletes a dead letter. Returns whether it was there.
    pub async fn discard(&self, id: i64) -> Result<bool, DatabaseError> {
        remove(&self.db, id, None).await
    }
}

fn select(db: &Db) -> Sql<'_> {
    db.sql(format!(
        "SELECT id, {MESSAGE}, consumer, cause, set_aside_at FROM {{dead_letters}} WHERE id "
    ))
}

fn read(db: &Db, row: &QueryResult) -> Result<DeadLetter, DatabaseError> {
    let row = &mut Fields::of(row);
    let id = row.get()?;
    let StoredMessage { message: stored, damaged_subject, .. } = read_message(row)?;
    let encryption = db.known_encryption.for_reading();
    let (message, undecrypted) = match encryption.decrypt_message(&stored) {
        Ok(message) => (message, None),
        Err(cause) => {
            let mut emptied = stored;
            (emptied.headers, emptied.payload) = Default::default();
            (emptied, Some(cause))
        }
    };
    let consumer = row.get()?;
    let cause: Vec<u8> = row.get()?;
    let cause = match cause == FATAL.as_bytes() {
        true => Ok(cause),
        false => encryption.decrypt(|| cause_of(&message), cause),
    };
    let cause = cause.map_or_else(|why| format!("[{why}]"), String::from_utf8_lossy_owned);
    let at = row.get::<i64>()?.into();
    Ok(DeadLetter { id, message, damaged_subject, undecrypted, consumer, cause, at })
}

fn cause_of(message: &Message) -> Location {
    CAUSE.at(&[message.id.as_str().into()])
}

/// A message is set aside even if its tenant's key is gone, or the broker would offer it for ever.
async fn writer(db: &Db, message: &Message) -> Result<Writer, DatabaseError> {
    let encryption = db.encryption(Role::Query).await?;
    Ok(encryption.writer(message.business_key().as_deref()).or_else(|_| encryption.writer(None))?)
}

async fn remove(db: &Arc<Db>, id: i64, resend: Option<Message>) -> Result<bool, DatabaseError> {
    let remove = move |db: Arc<Db>, resend: Option<Message>| async move {
        let transaction = db.begin().await?;
        let delete = db.sql("DELETE FROM {dead_letters} WHERE id = ?").bind(id);
        let found = delete.execute(&transaction).await? > 0;
        commit_with(&db, transaction, resend.filter(|_| found).as_slice()).await?;
        Ok(found)
    };
    db.detached(move |db| remove(db, resend.clone())).await
}

fn insert<'a>(db: &'a Db, source: &str) -> Sql<'a> {
    db.sql(format!(
        "INSERT INTO {{dead_letters}} ({MESSAGE}, consumer, cause, set_aside_at) {source}"
    ))
}

fn clipped(cause: &str) -> &str {
    &cause[..cause.floor_char_boundary(4096)]
}

fn report(message: &Message, cause: &str) {
    let (id, subject) = (Printable(&message.id), Printable(&message.subject));
    let cause = without_values(cause, &message.payload);
    tracing::error!(%id, %subject, cause = %clipped(&cause), "a message was set aside");
    count("set_aside");
}

pub(crate) async fn from_consumer(
    db: &Arc<Db>,
    consumer: &str,
    message: &Message,
    cause: &str,
) -> Result<(), DatabaseError> {
    store(db, consumer, message, cause).await?;
    report(message, cause);
    Ok(())
}

async fn store(
    db: &Db,
    consumer: &str,
    message: &Message,
    cause: &str,
) -> Result<(), DatabaseError> {
    let writer = writer(db, message).await?;
    let stored = writer.encrypt_message(message);
    let cause = match cause {
        FATAL => FATAL.into(),
        _ => writer.encrypt(|| cause_of(message), clipped(cause).as_bytes()),
    };
    let sql = insert(db, "VALUES (?, ?, ?, ?, ?, ?, ?, {now})").bind_all(message_cells(&stored));
    let statement = sql.bind(consumer).bind(cause).build();
    retry_while(Class::is_transient, || db.write(statement.clone())).await
}

/// It is stored in clear, since marks are found by it.
pub(crate) const FATAL: &str = "its process ended while it was being handled, on its last try";

fn marks<'a>(db: &'a Db, verb: &str, consumer: &str, message: &Message) -> Sql<'a> {
    let sql =
        format!("{verb} FROM {{dead_letters}} WHERE message_id = ? AND consumer = ? AND cause = ?");
    db.sql(sql).bind(message.id.as_bytes()).bind(consumer).bind(FATAL.as_bytes())
}

/// Whether the process died during a try for which the message was [marked](mark_suspect).
pub(crate) async fn has_killed(
    db: &Db,
    consumer: &str,
    message: &Message,
) -> Result<bool, DatabaseError> {
    let is_marked = !db.read(marks(db, "SELECT id", consumer, message)).await?.is_empty();
    if is_marked {
        report(message, FATAL);
    }
    Ok(is_marked)
}

/// Sets a message aside ahead of a try that may kill the process.
pub(crate) async fn mark_suspect(
    db: &Db,
    consumer: &str,
    message: &Message,
) -> Result<(), DatabaseError> {
    store(db, consumer, message, FATAL).await
}

/// The process has survived the try.
pub(crate) async fn clear_suspect(
    db: &Db,
    consumer: &str,
    message: &Message,
) -> Result<(), DatabaseError> {
    db.write(marks(db, "DELETE", consumer, message).build()).await
}

pub(crate) async fn from_outbox(
    db: &Arc<Db>,
    row: i64,
    message: &Message,
    cause: String,
) -> Result<(), DatabaseError> {
    let shift = move |db: Arc<Db>, cause: Vec<u8>| async move {
        let transaction = db.begin().await?;
        let copy = format!("SELECT {MESSAGE}, NULL, ?, {{now}} FROM {{outbox}} WHERE id = ?");
        insert(&db, &copy).bind(cause).bind(row).execute(&transaction).await?;
        let delete = db.sql("DELETE FROM {outbox} WHERE id = ?").bind(row);
        // Of several relays, only the one that deletes the row keeps its copy.
        let moved = delete.execute(&transaction).await? > 0;
        if moved {
            transaction.commit().await?
        } else {
            transaction.rollback().await?
        }
        Ok(moved)
    };
    let stored =
        writer(db, message).await?.encrypt(|| cause_of(message), clipped(&cause).as_bytes());
    if db.detached(move |db| shift(db, stored.clone())).await? {
        report(message, &cause);
    }
    Ok(())
}
