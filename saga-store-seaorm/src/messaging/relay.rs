//! Moves messages from the outbox to the broker.
//!
//! A relay reads the oldest rows and deletes those that the broker has taken. It keeps no cursor, so
//! a row that commits late is not skipped. It takes no lock: a key's message leaves only after the
//! broker has the one before it, so a second relay can repeat a message but not reorder two.
//!
//! When the broker refuses a subject, or this process lacks a key, the relay reads past those
//! messages until it is time to try again.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use futures_util::future::join_all;
use saga_core::{
    EncryptionError, Message, Subject,
    transport::{Transport, TransportError},
};
use sea_orm::Value;
use tokio::{
    sync::{Mutex, Semaphore},
    time::{Instant, sleep, timeout},
};

use crate::{
    MessagingError,
    encryption::Encryption,
    error::{Class, DatabaseError},
    messaging::{metrics::count, replies::address_reply},
    outbox::{MESSAGE, StoredMessage, dead_letters, read_message},
    sql::{Db, Fields, MAX_LIST, Sql, in_time, retry_while},
    store::rows::stored_headers,
};

const BATCH: usize = 256;
/// A larger payload is read only when its turn comes, which bounds the memory of a batch.
const SMALL_PAYLOAD: i64 = 64 << 10;
const LARGE_AT_ONCE: usize = 4;
const FIRST_LOOK: Duration = Duration::from_millis(2);
const IDLE_LOOK: Duration = Duration::from_secs(1);

pub(crate) struct Relay {
    pub db: Arc<Db>,
    pub transport: Arc<dyn Transport>,
    pub reply_subject: Subject,
    /// Keeps a flush from sending what the loop is sending.
    pub turn: Mutex<()>,
}

struct Queued {
    row: i64,
    large: bool,
    intact: bool,
    message: Message,
}

/// The messages that have just failed to leave. Others like them wait, and so do those that share
/// an ordering key with one.
#[derive(Default)]
struct Blocked {
    subjects: BTreeSet<String>,
    /// The stored headers, which name the key, of those that could not be decrypted.
    keys: BTreeSet<Vec<u8>>,
    error: Option<MessagingError>,
}

/// Why a message stays in the outbox.
enum Unsent {
    Refused(Subject, TransportError),
    NoKey(Vec<u8>, EncryptionError),
    Database(DatabaseError),
}

impl From<DatabaseError> for Unsent {
    fn from(error: DatabaseError) -> Self {
        Self::Database(error)
    }
}

impl Relay {
    pub async fn run(&self) {
        let mut pause = FIRST_LOOK;
        let mut retry_delay = Duration::ZERO;
        let mut blocked = Blocked::default();
        let mut retry_at = Instant::now();
        loop {
            let began = Instant::now();
            let is_retry = retry_at <= began;
            if is_retry {
                blocked = Blocked::default();
            }
            let bell = self.db.outbox_filled.notified();
            let found = self.relay_batch(&mut blocked).await;
            if let Some(error) = blocked.error.take() {
                tracing::warn!(%error, "messages stay in the outbox for now");
                retry_delay = (retry_delay * 2).clamp(IDLE_LOOK / 16, IDLE_LOOK);
                // A subject that is slow to fail gets no more than half of the time.
                retry_at = Instant::now() + retry_delay.max(began.elapsed());
            } else if is_retry {
                retry_delay = Duration::ZERO;
            }
            match found {
                Ok(BATCH..) => pause = FIRST_LOOK,
                Ok(found) => {
                    pause = if found > 0 { FIRST_LOOK } else { (pause * 2).min(IDLE_LOOK) };
                    if timeout(pause, bell).await.is_ok() {
                        pause = FIRST_LOOK;
                    }
                }
                Err(error) => {
                    tracing::warn!(%error, "the outbox cannot be read");
                    pause = (pause * 2).clamp(IDLE_LOOK / 16, IDLE_LOOK);
                    sleep(pause).await;
                }
            }
        }
    }

    /// Relays what is in the outbox now. If the broker refuses some of it, the rest still goes.
    pub async fn flush(&self) -> Result<(), MessagingError> {
        let mut blocked = Blocked::default();
        while self.relay_batch(&mut blocked).await? == BATCH {}
        blocked.error.map_or(Ok(()), Err)
    }

    /// Returns how many rows it found, and adds what fails to `blocked`.
    async fn relay_batch(&self, blocked: &mut Blocked) -> Result<usize, DatabaseError> {
        if blocked.subjects.len().max(blocked.keys.len()) >= MAX_LIST {
            return Ok(0);
        }
        let _turn = self.turn.lock().await;
        let mut by_key: HashMap<String, Vec<Queued>> = HashMap::new();
        // Before the read, since rows that are in clear then may not be allowed any more afterwards.
        let encryption = self.db.known_encryption.for_reading();
        // Without keys it could not tell whether a row in clear is a forged one.
        encryption.check_has_keys()?;
        let oldest = in_time(self.oldest(blocked)).await?;
        let found = oldest.len();
        for queued in oldest {
            by_key.entry(queued.message.ordering_key.clone()).or_default().push(queued);
        }
        let large = Semaphore::new(LARGE_AT_ONCE);
        let chains =
            join_all(by_key.into_values().map(|chain| self.in_order(chain, &large, &encryption)))
                .await;
        let (sent, failures): (Vec<_>, Vec<_>) = chains.into_iter().unzip();
        in_time(self.delete(sent.concat())).await?;
        for unsent in failures.into_iter().flatten() {
            blocked.error = Some(match unsent {
                Unsent::Database(error) => return Err(error),
                Unsent::Refused(subject, error) => {
                    blocked.subjects.insert(subject.to_string());
                    error.into()
                }
                Unsent::NoKey(headers, error) => {
                    blocked.keys.insert(headers);
                    DatabaseError::from(error).into()
                }
            });
        }
        Ok(found)
    }

    async fn oldest(&self, blocked: &Blocked) -> Result<Vec<Queued>, DatabaseError> {
        // The headers stand in for a large payload.
        let mut sql = self.db.sql(format!(
            "SELECT id, CASE WHEN LENGTH(body) > {SMALL_PAYLOAD} THEN id END, \
            message_id, subject, ordering_key, headers, \
            CASE WHEN LENGTH(body) > {SMALL_PAYLOAD} THEN headers ELSE body END \
            FROM {{outbox}} WHERE true"
        ));
        sql = without(sql, "subject", &Vec::from_iter(&blocked.subjects));
        sql = without(sql, "headers", &Vec::from_iter(blocked.keys.iter().map(Vec::as_slice)));
        let sql = sql.push(" ORDER BY queued_at, id");
        let read = |row| {
            let mut fields = Fields::of(row);
            let (row, large) = (fields.get()?, fields.get::<Option<i64>>()?.is_some());
            let StoredMessage { message, intact, .. } = read_message(&mut fields)?;
            Ok(Queued { row, large, intact, message })
        };
        self.db.read(sql.limit(BATCH)).await?.iter().map(read).collect()
    }

    /// Returns the rows that are done with, and what stopped the rest.
    async fn in_order(
        &self,
        chain: Vec<Queued>,
        large: &Semaphore,
        encryption: &Encryption,
    ) -> (Vec<i64>, Option<Unsent>) {
        let mut sent = Vec::new();
        for queued in chain {
            let row = queued.row;
            let _turn = if queued.large { large.acquire().await.ok() } else { None };
            match self.publish(queued, encryption).await {
                Ok(()) => sent.push(row),
                Err(unsent) => return (sent, Some(unsent)),
            }
        }
        (sent, None)
    }

    async fn publish(&self, queued: Queued, encryption: &Encryption) -> Result<(), Unsent> {
        let (db, Queued { row, large, intact, mut message }) = (&self.db, queued);
        if !intact {
            let cause = DatabaseError::damaged("message").to_string();
            return Ok(in_time(dead_letters::from_outbox(db, row, &message, cause)).await?);
        } else if large {
            let sql = db.sql(format!("SELECT {MESSAGE} FROM {{outbox}} WHERE id = ?")).bind(row);
            // Another relay may have sent it since.
            let Some(whole) = in_time(db.read(sql)).await?.pop() else { return Ok(()) };
            message = read_message(&mut Fields::of(&whole))?.message;
        }
        let mut message = match encryption.decrypt_message(&message) {
            Ok(decrypted) => decrypted,
            Err(cause) if cause.lacks_key() => {
                return Err(Unsent::NoKey(stored_headers(&message), cause));
            }
            Err(cause) => {
                let set_aside = dead_letters::from_outbox(db, row, &message, cause.to_string());
                return Ok(in_time(set_aside).await?);
            }
        };
        address_reply(&mut message, &self.reply_subject);
        match self.transport.publish(&message).await {
            Ok(()) => count("sent"),
            Err(TransportError::Rejected(cause)) => {
                in_time(dead_letters::from_outbox(db, row, &message, cause)).await?;
            }
            Err(error) => return Err(Unsent::Refused(message.subject, error)),
        }
        Ok(())
    }

    async fn delete(&self, mut rows: Vec<i64>) -> Result<(), DatabaseError> {
        if rows.is_empty() {
            return Ok(());
        }
        rows.sort_unstable();
        let delete = self.db.sql("DELETE FROM {outbox} WHERE id").any_of(rows).build();
        retry_while(Class::is_transient, || self.db.write(delete.clone())).await
    }
}

/// Leaves out the messages with one of `values` in `column`, and all that share their ordering keys.
fn without<'a, V: Into<Value> + Copy>(sql: Sql<'a>, column: &str, values: &[V]) -> Sql<'a> {
    if values.is_empty() {
        return sql;
    }
    let sharing =
        format!(") AND ordering_key NOT IN (SELECT ordering_key FROM {{outbox}} WHERE {column}");
    let sql = sql.push(&format!(" AND NOT ({column}")).any_of(values.iter().copied());
    sql.push(&sharing).any_of(values.iter().copied()).push(")")
}
