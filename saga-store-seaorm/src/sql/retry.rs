//! Repeats work after a deadlock, and bounds how long it may hold a silent connection.

use std::{sync::Arc, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use tokio::{
    sync::oneshot,
    time::{sleep, timeout},
};

use super::Db;
use crate::error::{Class, DatabaseError};

/// A call to the database that takes this long has lost its connection.
const CALL_TIMEOUT: Duration = Duration::from_secs(8);
/// How long detached work may go on after its caller has left, unless it says otherwise.
const GRACE: Duration = Duration::from_secs(5);

impl Db {
    /// Runs `work` in a task of its own, and again after a deadlock.
    ///
    /// A transaction that is cancelled while it begins can return to the pool still open. So work
    /// whose caller has left is only cancelled where the pool checks what returns to it.
    pub async fn detached<T: Send + 'static, F>(
        self: &Arc<Self>,
        work: impl Fn(Arc<Self>) -> F + Send + Sync + 'static,
    ) -> Result<T, DatabaseError>
    where
        F: Future<Output = Result<T, DatabaseError>> + Send,
    {
        self.detached_with_grace(GRACE, work).await
    }

    /// As [`detached`](Self::detached), for work that may need `grace` after its caller has left.
    pub async fn detached_with_grace<T: Send + 'static, F>(
        self: &Arc<Self>,
        grace: Duration,
        work: impl Fn(Arc<Self>) -> F + Send + Sync + 'static,
    ) -> Result<T, DatabaseError>
    where
        F: Future<Output = Result<T, DatabaseError>> + Send,
    {
        let db = self.clone();
        let (mut reply, answer) = oneshot::channel();
        tokio::spawn(async move {
            let abandoned = async {
                reply.closed().await;
                sleep(grace).await;
            };
            let result = tokio::select! {
                result = retry_while(Class::is_transient, || work(db.clone())) => result,
                () = abandoned, if db.pools.checks_releases => return,
            };
            if result.as_ref().is_err_and(|error| error.class == Class::ReadOnly) {
                db.pools.own.retire();
            }
            drop(reply.send(result));
        });
        answer.await.unwrap_or_else(|_| Err(DatabaseError::new(Class::Other, "it was interrupted")))
    }

    /// As [`detached`](Self::detached), but it waits for other writers however long they take.
    pub async fn detached_until_free<T, F>(
        self: &Arc<Self>,
        work: impl Fn(Arc<Self>) -> F + Clone + Send + Sync + 'static,
    ) -> Result<T, DatabaseError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, DatabaseError>> + Send,
    {
        loop {
            match self.detached(work.clone()).await {
                Err(error) if error.class.is_transient() => {}
                result => return result,
            }
        }
    }
}

/// Repeats `work`, a few times, while its error is of a class that passes `test`.
pub(crate) async fn retry_while<T, F>(
    test: fn(Class) -> bool,
    work: impl Fn() -> F,
) -> Result<T, DatabaseError>
where
    F: Future<Output = Result<T, DatabaseError>>,
{
    let backoff = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(2))
        .with_max_times(10)
        .with_jitter();
    work.retry(backoff).when(|error| test(error.class)).await
}

/// For a background loop, which has no caller to give up on a silent connection for it.
pub(crate) async fn in_time<T>(
    call: impl Future<Output = Result<T, DatabaseError>>,
) -> Result<T, DatabaseError> {
    let no_answer = |_| Err(DatabaseError::new(Class::Other, "the database did not answer"));
    timeout(CALL_TIMEOUT, call).await.unwrap_or_else(no_answer)
}
