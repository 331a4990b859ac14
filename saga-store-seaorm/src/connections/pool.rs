//! Keeps a pool of ours from losing its connections to a server that has gone silent.

use std::{io::ErrorKind, time::Duration};

use sqlx::{Database, Executor, pool::PoolOptions};
use tokio::time::timeout;

const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

/// Runs `check` on each connection that returns to the pool, and closes it if there is no answer.
/// sqlx has a check of its own, which waits for ever.
pub(crate) fn with_release_check<D: Database>(
    options: PoolOptions<D>,
    check: &'static str,
) -> PoolOptions<D>
where
    for<'c> &'c mut D::Connection: Executor<'c, Database = D>,
{
    options.after_release(move |connection, _| {
        Box::pin(async move {
            let answer = timeout(RELEASE_TIMEOUT, connection.execute(check)).await;
            answer.map_err(|_| sqlx::Error::Io(ErrorKind::TimedOut.into()))?.map(|_| true)
        })
    })
}
