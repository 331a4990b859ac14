//! Starting a saga inside the caller's transaction.

use saga_core::{Engine, Run, Saga, SagaId, store::StoredState};
use sea_orm::{DatabaseTransaction, DbBackend, TransactionTrait};

use super::{SeaOrmStore, batch::Batch, rows::BUSINESS_KEYS};
use crate::{
    error::{Class, DatabaseError, Error},
    sql::{Fields, Sql},
};

impl SeaOrmStore {
    /// As [`Engine::start`], but the saga exists only if `transaction` commits.
    ///
    /// `engine` and `transaction` must be on this store's database. Commit before you wait for the
    /// run. A refused start leaves the transaction usable, unless it is [`Error::RetryTransaction`].
    pub async fn start_in<S: Saga>(
        &self,
        transaction: &DatabaseTransaction,
        engine: &Engine,
        business_key: impl AsRef<str>,
        input: S::State,
    ) -> Result<Run<S>, Error> {
        let business_key = business_key.as_ref();
        let start = engine.prepare_start::<S>(business_key, &input)?;
        drop(input);
        let write = self.db.encryption_in(transaction).await?.encrypt_write(start.write());
        let write = write.map_err(|cause| start.unencrypted(cause))?;
        let savepoint = async { Ok(transaction.begin().await?) };
        match Batch::new(&[&write], 0).commit_in(&self.db, savepoint).await {
            Ok(()) => Ok(start.written()),
            Err(error) if error.class == Class::Conflict => {
                Ok(start.conflicted(self.holder_of(transaction, S::NAME, business_key).await?)?)
            }
            Err(error) if error.class.is_transient() => Err(Error::RetryTransaction(error)),
            Err(error) => Err(error.into()),
        }
    }

    /// The saga that has a business key, and its input.
    async fn holder_of(
        &self,
        transaction: &DatabaseTransaction,
        saga: &str,
        business_key: &str,
    ) -> Result<Option<(SagaId, StoredState)>, DatabaseError> {
        let find = || -> Sql<'_> {
            let sql = self.db.sql(format!(
                "SELECT saga_id, record_id, state FROM {{journal}} WHERE seq = 0 AND saga_id = \
                (SELECT saga_id FROM {{names}} {BUSINESS_KEYS} AND value = ? AND scope = ?)"
            ));
            sql.bind(business_key.as_bytes()).bind(saga)
        };
        // The transaction's snapshot may be older than the holder. On SQLite it cannot be, and a
        // shared pool may have no second connection.
        let mut rows = Vec::new();
        if self.db.names.dialect.syntax().backend != DbBackend::Sqlite {
            rows = self.db.read(find()).await?;
        }
        if rows.is_empty() {
            rows = find().query(transaction).await?;
        }
        let Some(mut row) = rows.first().map(Fields::of) else { return Ok(None) };
        let id: SagaId = row.parse("saga id")?;
        let encryption = self.db.known_encryption.for_reading();
        let state = encryption.decrypt_state(id.as_str(), 0, row.get()?, row.get()?);
        Ok(Some((id, state)))
    }
}
