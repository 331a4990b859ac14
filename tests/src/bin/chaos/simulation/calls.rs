//! What applications and operators do to a saga that may not be there yet, or any more.

use std::time::Duration;

use saga_core::{Engine, Error, Run, Saga, SagaId, operate::HoldExit};
use tokio::time::sleep;

use super::nodes::Cluster;

/// `None` if the saga has not been started, or a failover has lost it.
pub async fn reach<S: Saga, T>(
    cluster: &Cluster,
    key: &str,
    call: impl AsyncFn(Engine, Run<S>) -> Result<T, Error>,
) -> Option<T> {
    let find_and_call = async |engine: Engine| match engine.find::<S>(key).await? {
        Some(run) => call(engine, run).await.map(Some),
        None => Ok(None),
    };
    cluster.call_until_answered(find_and_call).await
}

pub async fn hold(engine: &Engine, saga: &SagaId, duration: Duration) -> Result<(), Error> {
    hold_and_end(engine, saga, duration, HoldExit::Release).await
}

pub async fn hold_and_end(
    engine: &Engine,
    saga: &SagaId,
    duration: Duration,
    exit: HoldExit,
) -> Result<(), Error> {
    let operator = engine.operator("ops");
    let both = async {
        let token = operator.take_over(saga, "a look").await?;
        sleep(duration).await;
        operator.end_hold(saga, &token, exit, "it has been seen").await.map(drop)
    };
    unless_refused(both.await)
}

pub fn unless_refused(result: Result<(), Error>) -> Result<(), Error> {
    match result {
        Err(Error::Refused(_)) => Ok(()),
        other => other,
    }
}
