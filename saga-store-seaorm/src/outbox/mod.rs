//! Messages that are stored with the work that they announce, and those that were set aside.

pub(crate) mod dead_letters;
pub(crate) mod order;

use std::sync::Arc;

use saga_core::{Headers, Message, Subject};
use sea_orm::DatabaseTransaction;

use crate::{
    SeaOrmStore,
    error::DatabaseError,
    messaging::error::MessagingError,
    sql::{Db, Fields},
    store::rows::outbox_rows,
};

/// The columns that [`read_message`] reads.
pub(crate) const MESSAGE: &str = "message_id, subject, ordering_key, headers, body";

impl SeaOrmStore {
    /// Begins a transaction for the application's writes, [`start_in`](Self::start_in) and
    /// [`send_in`](Self::send_in).
    ///
    /// Any transaction on the database will do for those. On SQLite this one queues with the store's
    /// own writers, so it never fails as busy between a read and a write.
    pub async fn begin(&self) -> Result<DatabaseTransaction, DatabaseError> {
        begin(&self.db).await
    }

    /// Puts `message` in the outbox, so that it is sent if and only if `transaction` commits.
    pub async fn send_in(
        &self,
        transaction: &DatabaseTransaction,
        message: &Message,
    ) -> Result<(), MessagingError> {
        if let Some(lock) = self.db.names.dialect.syntax().lock_for_writing {
            self.db.sql(lock).execute(transaction).await?;
        }
        insert(&self.db, transaction, std::slice::from_ref(message)).await?;
        // The relay goes on looking, less and less often, so it also sees the commit that follows.
        self.db.outbox_filled.notify_waiters();
        Ok(())
    }

    /// How many messages the broker has yet to take.
    pub async fn unsent(&self) -> Result<u64, DatabaseError> {
        let rows = self.db.read(self.db.sql("SELECT COUNT(*) FROM {outbox}")).await?;
        Fields::first(&rows).map(i64::unsigned_abs)
    }
}

pub(crate) async fn begin(db: &Arc<Db>) -> Result<DatabaseTransaction, DatabaseError> {
    db.detached(|db| async move { db.begin().await }).await
}

/// Commits `transaction` with `messages` in the outbox, and wakes the relay.
pub(crate) async fn commit_with(
    db: &Db,
    transaction: DatabaseTransaction,
    messages: &[Message],
) -> Result<(), DatabaseError> {
    insert(db, &transaction, messages).await?;
    transaction.commit().await?;
    if !messages.is_empty() {
        db.outbox_filled.notify_waiters();
    }
    Ok(())
}

async fn insert(
    db: &Db,
    transaction: &DatabaseTransaction,
    messages: &[Message],
) -> Result<(), DatabaseError> {
    if messages.is_empty() {
        return Ok(());
    }
    let encryption = db.encryption_in(transaction).await?;
    let messages = messages.iter().map(|message| encryption.encrypt_message(message));
    let messages = messages.collect::<Result<Vec<_>, _>>()?;
    let rows =
        outbox_rows(&messages, order::next_stamp(&order::query(db).query(transaction).await?)?);
    db.count_written(messages.len());
    db.insert(rows, transaction).await
}

fn read_text(row: &mut Fields) -> Result<String, DatabaseError> {
    Ok(String::from_utf8_lossy(&row.get::<Vec<u8>>()?).into())
}

/// A message as it was read from a row, which may have been damaged.
pub(crate) struct StoredMessage {
    /// Has a placeholder in the place of a damaged subject, and no headers if they are damaged.
    pub message: Message,
    /// The stored text, if it is not a subject.
    pub damaged_subject: Option<String>,
    /// Whether both the subject and the headers could be read.
    pub intact: bool,
}

/// Reads the columns of [`MESSAGE`].
pub(crate) fn read_message(row: &mut Fields) -> Result<StoredMessage, DatabaseError> {
    let id = read_text(row)?;
    let stored_subject: String = row.get()?;
    let ordering_key = read_text(row)?;
    let headers = serde_json::from_slice::<Headers>(&row.get::<Vec<u8>>()?);
    let payload: Vec<u8> = row.get()?;

    let (subject, damaged_subject) = match stored_subject.parse::<Subject>() {
        Ok(subject) => (subject, None),
        Err(_) => {
            let placeholder = "damaged".parse().map_err(|_| DatabaseError::damaged("message"))?;
            (placeholder, Some(stored_subject))
        }
    };
    let intact = headers.is_ok() && damaged_subject.is_none();
    let mut message = Message::with_subject(subject, &ordering_key, payload);
    message.id = id;
    message.headers = headers.unwrap_or_default();
    Ok(StoredMessage { message, damaged_subject, intact })
}
