//! The one row of `encryption`, whose presence says that the store is encrypted.
//!
//! No process writes on the strength of a look at it that is older than [`TRUSTED_FOR`]. Whoever adds
//! the row waits that long, and from then on no process begins a write in clear.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use saga_core::EncryptionError;
use sea_orm::{DatabaseTransaction, QueryResult};

use super::{Encryption, field::SETTINGS, key::Keys};
use crate::{
    connections::Role,
    error::DatabaseError,
    sql::{Db, Fields, Sql},
};

/// Longer than an engine's heartbeat, which reads the row along with the clock.
pub(super) const TRUSTED_FOR: Duration = Duration::from_secs(2);

/// The row's value, or NULL.
pub(crate) const STORED: &str = "(SELECT settings FROM {encryption} WHERE id = 1)";

/// It is stored encrypted, so that only a holder of the common key can change it.
#[derive(Clone)]
pub(super) struct Settings {
    /// Random. It outlives the keys, so that their rotation leaves keyed digests as they are.
    pub digest_key: [u8; 32],
    /// Whether rows from before the encryption may be left.
    pub has_clear_rows: bool,
}

impl Settings {
    pub fn to_bytes(&self) -> Vec<u8> {
        [&self.digest_key[..], &[self.has_clear_rows.into()]].concat()
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (&digest_key, flags) = bytes.split_first_chunk()?;
        Some(Self { digest_key, has_clear_rows: *flags.first()? != 0 })
    }
}

/// The keys that a store is opened with.
#[derive(Clone, Default)]
pub(crate) struct KeySource(pub Option<Arc<dyn Keys>>);

impl fmt::Debug for KeySource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_some() { "Some(..)" } else { "None" })
    }
}

/// The last [`Encryption`] that was read, and when that read began.
pub(crate) struct KnownEncryption(Mutex<(Encryption, Option<Instant>)>);

impl KnownEncryption {
    pub fn new(keys: KeySource) -> Self {
        Self(Mutex::new((Encryption { keys: keys.0, settings: None }, None)))
    }

    /// Good enough to decrypt with, since a value says itself whether it is encrypted.
    pub fn for_reading(&self) -> Encryption {
        self.0.lock().0.clone()
    }

    fn if_recent(&self) -> Option<Encryption> {
        let (known, read_at) = &*self.0.lock();
        read_at.is_some_and(|at| at.elapsed() < TRUSTED_FOR).then(|| known.clone())
    }

    /// It never goes back on what it knew, since a failover or an intruder may have undone the row.
    pub fn learn(&self, stored: Option<Vec<u8>>, asked_at: Instant) -> Encryption {
        let reader = self.for_reading();
        let read = stored.map(|stored| {
            let bytes = reader.decrypt_ciphertext(&SETTINGS.at(&[]), &stored)?;
            Settings::from_bytes(&bytes).ok_or(EncryptionError::Tampered)
        });
        let (known, read_at) = &mut *self.0.lock();
        match (&mut known.settings, read) {
            (Some(Ok(known)), Some(Ok(read))) => known.has_clear_rows &= read.has_clear_rows,
            (Some(Ok(_)), _) | (_, None) => {}
            (unknown, read) => *unknown = read,
        }
        *read_at = Some(asked_at).max(*read_at);
        known.clone()
    }
}

impl Encryption {
    /// Fails if the row has been changed, which no key can help.
    pub fn check_settings(&self) -> Result<(), DatabaseError> {
        match self.settings {
            Some(Err(EncryptionError::Tampered)) => {
                Err(DatabaseError::damaged("row of `encryption`"))
            }
            _ => Ok(()),
        }
    }
}

impl Db {
    /// What to write with. Ask before a transaction begins, as this may need a connection.
    pub async fn encryption(&self, role: Role) -> Result<Encryption, DatabaseError> {
        match self.known_encryption.if_recent() {
            Some(recent) => Ok(recent),
            None => Box::pin(self.read_encryption(role)).await,
        }
    }

    /// The same, within a transaction that will write.
    pub async fn encryption_in(
        &self,
        transaction: &DatabaseTransaction,
    ) -> Result<Encryption, DatabaseError> {
        if let Some(recent) = self.known_encryption.if_recent() {
            return Ok(recent);
        }
        // The transaction's snapshot may be old. On SQLite it cannot be once it has the write lock, and
        // a shared pool may have no second connection.
        let Some(lock) = self.names.dialect.syntax().lock_for_writing else {
            return Box::pin(self.read_encryption(Role::Query)).await;
        };
        self.sql(lock).execute(transaction).await?;
        Box::pin(self.ask_for_encryption(|sql| sql.query(transaction))).await
    }

    pub async fn read_encryption(&self, role: Role) -> Result<Encryption, DatabaseError> {
        self.ask_for_encryption(|sql| self.read_as(role, sql)).await
    }

    async fn ask_for_encryption<'a, F>(
        &'a self,
        run: impl FnOnce(Sql<'a>) -> F,
    ) -> Result<Encryption, DatabaseError>
    where
        F: Future<Output = Result<Vec<QueryResult>, DatabaseError>>,
    {
        let asked_at = Instant::now();
        let rows = run(self.sql(format!("SELECT {STORED}"))).await?;
        Ok(self.known_encryption.learn(Fields::first(&rows)?, asked_at))
    }
}
