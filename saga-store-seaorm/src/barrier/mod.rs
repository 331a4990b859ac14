//! The participant's side of a step: each key takes effect once, and is undone at most once.

pub(crate) mod call;
mod error;
mod reply;
pub(crate) mod uses;

use std::{fmt, sync::Arc, time::Duration};

use saga_core::{BoxError, Envelope, Executor, Json, Revert, StepKey};
use sea_orm::DatabaseTransaction;
use serde::{Serialize, de::DeserializeOwned};

use self::call::{Call, Claim};
pub use self::{
    error::BarrierError,
    reply::{Reply, Undone},
};
use crate::{SeaOrmStore, error::DatabaseError, sql::Db};

/// Makes one operation of a participant safe to repeat, to undo and to ask about, in any order.
///
/// It needs no engine. Get one from [`SeaOrmStore::barrier`].
#[derive(Clone)]
pub struct Barrier {
    db: Arc<Db>,
    operation: Arc<str>,
    business_key: Option<Arc<str>>,
}

/// Knows the key of the call to undo: a `revert`'s handle, or the [`Envelope`] that it sent.
pub trait Compensation {
    /// The key of the call to undo, or `None` if this is a forward call.
    fn undoes(&self) -> Option<&StepKey>;
}

impl Compensation for Envelope {
    fn undoes(&self) -> Option<&StepKey> {
        self.forward_key.as_ref()
    }
}

impl<E: Executor> Compensation for Revert<E> {
    fn undoes(&self) -> Option<&StepKey> {
        Some(self.forward_key())
    }
}

impl SeaOrmStore {
    /// The barrier of one operation, such as `stock.reserve`, and of its undo.
    ///
    /// Keys are stored under that name, so it must never change.
    pub fn barrier(&self, operation: &str) -> Barrier {
        Barrier { db: self.db.clone(), operation: operation.into(), business_key: None }
    }
}

impl Barrier {
    /// The same barrier, for a call of the saga with this business key. An encrypted store then
    /// keeps the result under that tenant's key.
    #[must_use]
    pub fn for_business_key(&self, business_key: &str) -> Self {
        Self { business_key: Some(business_key.into()), ..self.clone() }
    }

    /// Runs `work` in one transaction with the record of `key`, unless that key has a record.
    ///
    /// A repeat gets the first result, be it a value or a refusal. If `work` refuses or fails, what
    /// it wrote is rolled back; after a failure, a repeat runs it again.
    ///
    /// A handler may use its key once for each operation. Put all its writes in one `work`, or give
    /// each a barrier with another name.
    pub async fn run<T: Serialize + DeserializeOwned>(
        &self,
        key: &StepKey,
        request: &(impl Serialize + ?Sized),
        work: impl AsyncFnOnce(&DatabaseTransaction) -> Result<Reply<T>, BoxError>,
    ) -> Result<T, BarrierError> {
        let call = self.call(key)?.with_request(&Json::new(request)?);
        let key_use = self.db.key_uses.begin(key, &self.operation)?;
        let stored = match call.begin().await? {
            Claim::Repeat(stored) => stored,
            Claim::First(transaction) => {
                let result = work(&transaction).await;
                call.finish(transaction, result).await?
            }
        };
        key_use.keep();
        match stored.parse()? {
            Reply::Done(value) => Ok(value),
            Reply::Refused(reason) => Err(BarrierError::Refused(reason)),
        }
    }

    /// Runs `work` on the value that [`run`](Self::run) stored, if that took effect and still stands.
    ///
    /// Either way, the forward key never runs from then on.
    pub async fn undo<T: DeserializeOwned>(
        &self,
        compensation: &impl Compensation,
        work: impl AsyncFnOnce(&DatabaseTransaction, T) -> Result<(), BoxError>,
    ) -> Result<Undone, BarrierError> {
        let call = self.call(compensation.undoes().ok_or(BarrierError::NotACompensation)?)?;
        if let Some((transaction, value)) = call.begin_undo().await? {
            let result = work(&transaction, value).await;
            call.finish_undo(transaction, result).await?;
        }
        Ok(Undone)
    }

    /// The value that `key` stored, if it took effect and still stands. If not, it never will.
    pub async fn confirm<T: DeserializeOwned>(
        &self,
        key: &StepKey,
    ) -> Result<Option<T>, BarrierError> {
        self.call(key)?.confirm().await
    }

    /// Forgets the keys that were last used over `keep` ago, and returns how many.
    ///
    /// A forgotten key runs again and cannot be undone, so `keep` must outlast every saga.
    pub async fn purge(&self, keep: Duration) -> Result<u64, DatabaseError> {
        call::purge(&self.db, &self.operation, keep).await
    }

    pub(crate) fn call(&self, key: &str) -> Result<Call, BarrierError> {
        Call::new(self, key)
    }
}

impl fmt::Debug for Barrier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Barrier").field("operation", &self.operation).finish_non_exhaustive()
    }
}
