//! Moves messages from the outbox to the broker.
//!
//! A relay reads the oldest rows and deletes those that the broker has taken. It keeps no cursor, so
//! a row that commits late is not skipped. It takes no lock: a key's message leaves only after the
//! broker has the one before it, so a second relay can repeat a message but not reorder two.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::future::join_all;
use saga_core::{
    Message, Subject,
    transport::{Transport, TransportError},
};
use tokio::{
    sync::{Mutex, Semaphore},
    time::{sleep, timeout},
};

use crate::{
    MessagingError,
    error::DatabaseError,
    messaging::{metrics::count, replies::address_reply},
    outbox::{MESSAGE, StoredMessage, dead_letters, read_message},
    sql::{Db, Fields},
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

impl Relay {
    pub async fn run(&self) {
        let mut pause = FIRST_LOOK;
        loop {
            let bell = self.db.outbox_filled.notified();
            match self.relay_batch().await {
                Ok(relayed) => {
                    pause = if relayed > 0 { FIRST_LOOK } else { (pause * 2).min(IDLE_LOOK) };
                    if relayed < BATCH && timeout(pause, bell).await.is_ok() {
                        pause = FIRST_LOOK;
                    }
                }
                Err(error) => {
                    tracing::warn!(%error, "messages stay in the outbox for now");
                    pause = (pause * 2).clamp(IDLE_LOOK / 16, IDLE_LOOK);
                    sleep(pause).await;
                }
            }
        }
    }

    /// Relays what is in the outbox now.
    pub async fn flush(&self) -> Result<(), MessagingError> {
        while self.relay_batch().await? == BATCH {}
        Ok(())
    }

    /// Returns how many rows it found.
    async fn relay_batch(&self) -> Result<usize, MessagingError> {
        let _turn = self.turn.lock().await;
        let mut by_key: HashMap<String, Vec<Queued>> = HashMap::new();
        let oldest = self.oldest().await?;
        let found = oldest.len();
        for queued in oldest {
            by_key.entry(queued.message.ordering_key.clone()).or_default().push(queued);
        }
        let large = Semaphore::new(LARGE_AT_ONCE);
        let chains = join_all(by_key.into_values().map(|chain| self.in_order(chain, &large))).await;
        let (sent, results): (Vec<_>, Vec<_>) = chains.into_iter().unzip();
        self.delete(sent.concat()).await?;
        results.into_iter().collect::<Result<(), _>>().map(|()| found)
    }

    async fn oldest(&self) -> Result<Vec<Queued>, DatabaseError> {
        // The headers stand in for a large payload.
        let sql = self.db.sql(format!(
            "SELECT id, CASE WHEN LENGTH(body) > {SMALL_PAYLOAD} THEN id END, \
            message_id, subject, ordering_key, headers, \
            CASE WHEN LENGTH(body) > {SMALL_PAYLOAD} THEN headers ELSE body END \
            FROM {{outbox}} ORDER BY queued_at, id"
        ));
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
    ) -> (Vec<i64>, Result<(), MessagingError>) {
        let mut sent = Vec::new();
        for queued in chain {
            let row = queued.row;
            let _turn = if queued.large { large.acquire().await.ok() } else { None };
            match self.publish(queued).await {
                Ok(()) => sent.push(row),
                Err(error) => return (sent, Err(error)),
            }
        }
        (sent, Ok(()))
    }

    async fn publish(&self, queued: Queued) -> Result<(), MessagingError> {
        let (db, Queued { row, large, intact, mut message }) = (&self.db, queued);
        if !intact {
            let cause = DatabaseError::damaged("message").to_string();
            return Ok(dead_letters::from_outbox(db, row, &message, cause).await?);
        } else if large {
            let sql = db.sql(format!("SELECT {MESSAGE} FROM {{outbox}} WHERE id = ?")).bind(row);
            // Another relay may have sent it since.
            let Some(whole) = db.read(sql).await?.pop() else { return Ok(()) };
            message = read_message(&mut Fields::of(&whole))?.message;
        }
        address_reply(&mut message, &self.reply_subject);
        match self.transport.publish(&message).await {
            Ok(()) => count("sent"),
            Err(TransportError::Rejected(cause)) => {
                dead_letters::from_outbox(db, row, &message, cause).await?;
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    async fn delete(&self, mut rows: Vec<i64>) -> Result<(), DatabaseError> {
        if rows.is_empty() {
            return Ok(());
        }
        rows.sort_unstable();
        let delete = move |db: Arc<Db>| {
            let statement = db.sql("DELETE FROM {outbox} WHERE id").any_of(rows.clone()).build();
            async move { db.write(statement).await }
        };
        self.db.detached(delete).await
    }
}
