//! Leases run on the database's clock.

use std::time::{Duration, SystemTime};

use super::fixtures::*;
use crate::{
    model::{ids::NodeId, time::Timestamp},
    store::Store,
};

async fn live(store: &dyn Store) -> Vec<i64> {
    sorted(store.leases().await.unwrap().iter().map(|lease| lease.node.0))
}

/// It may differ from this machine's, but by less than any time zone does.
pub async fn the_clock_counts_milliseconds_in_utc(store: &dyn Store) {
    let here = Timestamp::from(SystemTime::now());
    let there = store.now().await.unwrap();
    assert!(here.since(there).max(there.since(here)) < HOUR / 4, "{there} is not {here}");
    let mut readings = Vec::new();
    for _ in 0..5 {
        tokio::time::sleep(Duration::from_millis(3)).await;
        readings.push(store.now().await.unwrap().as_millis());
    }
    assert!(readings.is_sorted_by(|earlier, later| earlier < later), "{readings:?}");
}

/// Renewing moves its end and keeps its start. Ending it leaves the other nodes' alone.
pub async fn a_lease_is_renewed_and_ended(store: &dyn Store) {
    let node = NodeId((1 << 53) - 1);
    let mut since = None;
    for duration in [HOUR, 2 * HOUR, HOUR] {
        let before = store.now().await.unwrap();
        store.renew_lease(node, duration).await.unwrap();
        let during = before..=store.now().await.unwrap();
        let [lease] = store.leases().await.unwrap().try_into().unwrap();
        assert_eq!(lease.node, node);
        assert!(during.contains(&(lease.until - duration)), "{lease:?} {during:?}");
        assert!(since.map_or(during.contains(&lease.since), |since| since == lease.since));
        since = Some(lease.since);
        outlast(store, Duration::from_millis(1)).await;
    }
    store.renew_lease(NodeId(1), HOUR).await.unwrap();
    store.end_lease(NodeId(2)).await.unwrap();
    assert_eq!(live(store).await, [1, node.0]);
    store.end_lease(node).await.unwrap();
    assert_eq!(live(store).await, [1]);
}

/// It is no longer listed, and ending any lease forgets it.
pub async fn a_lease_runs_out(store: &dyn Store) {
    let brief = Duration::from_millis(20);
    store.renew_lease(NodeId(1), brief).await.unwrap();
    store.renew_lease(NodeId(2), HOUR).await.unwrap();
    outlast(store, brief).await;
    assert_eq!(live(store).await, [2]);

    store.end_lease(NodeId(2)).await.unwrap();
    let forgotten_at = store.now().await.unwrap();
    store.renew_lease(NodeId(1), HOUR).await.unwrap();
    let [lease] = store.leases().await.unwrap().try_into().unwrap();
    assert!(lease.since >= forgotten_at, "{lease:?}");
}

/// A later one replaces it, and renewing the lease keeps it.
pub async fn a_report_goes_with_its_lease(store: &dyn Store) {
    store.renew_lease(NodeId(1), HOUR).await.unwrap();
    store.renew_lease(NodeId(2), HOUR).await.unwrap();
    store.put_report(NodeId(1), "first".into()).await.unwrap();
    store.put_report(NodeId(1), "second".into()).await.unwrap();
    store.put_report(NodeId(3), "no lease".into()).await.unwrap();
    store.renew_lease(NodeId(1), HOUR).await.unwrap();
    assert_eq!(store.reports().await.unwrap(), ["second"]);

    store.end_lease(NodeId(1)).await.unwrap();
    assert!(store.reports().await.unwrap().is_empty());
}
