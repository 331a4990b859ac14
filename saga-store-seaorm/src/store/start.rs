//! Starting a saga inside the caller's transaction.

use bytes::Bytes;
use saga_core::{Engine, Run, Saga, SagaId};
use sea_orm::{DatabaseTransaction, TransactionTrait};

use super::{SeaOrmStore, batch::Batch, rows::BUSINESS_KEYS};
use crate::{
    error::{Class, DatabaseError, Error},
    sql::Fields,
};

impl SeaOrmStore {
    /// As [`Engine::start`], but the saga exists only if `transaction` commits.
    ///
    /// `engine` and `transaction` must be on this store's database. Commit before you wait for the
    /// run. A refused start leaves the transaction usable.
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
        let savepoint = async { Ok(transaction.begin().await?) };
        match Batch::new(&[start.write()], 0).commit_in(&self.db, savepoint).await {
            Ok(()) => Ok(start.written()),
            Err(error) if error.class == Class::Conflict => {
                Ok(start.conflicted(self.holder_of(transaction, S::NAME, business_key).await?)?)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// The saga that has a business key, and its input.
    async fn holder_of(
        &self,
        transaction: &DatabaseTransaction,
        saga: &str,
        business_key: &str,
    ) -> Result<Option<(SagaId, Bytes)>, DatabaseError> {
        let db = &self.db;
        let latest = self.db.names.dialect.syntax().latest;
        let find = db.sql(format!(
            "SELECT saga_id FROM {{names}} {BUSINESS_KEYS} AND value = ? AND scope = ?"
        ));
        let find = find.bind(business_key.as_bytes()).bind(saga).push(latest);
        let Some(row) = find.query(transaction).await?.pop() else {
            return Ok(None);
        };
        let id: SagaId = Fields::of(&row).parse("saga id")?;
        let read = db.sql("SELECT state FROM {journal} WHERE saga_id = ? AND seq = 0");
        let row = read.bind(id.as_str()).push(latest).query(transaction).await?.pop();
        let input = row.map(|row| Fields::of(&row).get::<Vec<u8>>()).transpose()?;
        Ok(input.map(|input| (id, input.into())))
    }
}
