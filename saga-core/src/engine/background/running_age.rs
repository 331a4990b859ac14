//! Measures how old the unfinished sagas are, for two gauges.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use crate::{
    engine::{error::Error, node::Node, telemetry::metrics},
    model::status::Status,
    store::{CountScope, Row, filter::Filter},
};

/// The most sagas that one measurement reads.
const MAX_READ: u64 = 10_000;

/// How long the sagas that are running or compensating have been at it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RunningAge {
    /// The age that the oldest 5% exceed. Past 200,000 such sagas, that of the 10,000th oldest.
    pub p95: Duration,
    /// The age of the oldest.
    pub max: Duration,
}

pub(crate) async fn measure(node: &Node) -> Result<RunningAge, Error> {
    let counts = node.call_store(node.store.count(CountScope::Live)).await?;
    let active: u64 =
        counts.iter().filter(|count| count.status.is_active()).map(|count| count.sagas).sum();
    let oldest_twentieth = (active / 20 + 1).min(MAX_READ) as usize;
    let mut filter = Filter::default().status(Status::Running).status(Status::Compensating);
    filter.oldest_first = true;
    let oldest = node.list(&filter.limit(oldest_twentieth)).await?;
    let age = |row: Option<&Row>| {
        row.map_or(Duration::ZERO, |row| node.clock.now().since(row.identity.created_at))
    };
    Ok(RunningAge { p95: age(oldest.last()), max: age(oldest.first()) })
}

pub(crate) async fn run(node: Arc<Node>) {
    let interval = node.settings.lease.max(Duration::from_secs(60));
    loop {
        // An error needs no log here, because the heartbeat reports an outage.
        if let Ok(age) = measure(&node).await {
            metrics::record_running_age(age.p95, age.max);
        }
        sleep(interval).await;
    }
}
