//! The sagas that no live node can run. Nothing marks them: it depends on which nodes are live.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use super::report;
use crate::{
    engine::{error::Error, node::Node, telemetry::metrics},
    machine::instance::Instance,
    model::entry::Declined,
    store::{Stranded, filter::Filter},
};

/// Within this many slow polls, a node that can read a declined saga has taken it.
const POLLS_TO_TAKE: u32 = 5;
/// The most sagas that the gauge counts.
const MAX_COUNTED: usize = 10_000;
const GAUGE_INTERVAL: Duration = Duration::from_secs(30);

pub(crate) async fn now(node: &Node) -> Result<Stranded, Error> {
    let leases = node.call_store(node.store.leases()).await?;
    let reports = report::read_all(node).await?;
    let mut graphs = Vec::new();
    // With no node at all, the application is just stopped. One with no report yet may run anything.
    if !reports.is_empty() && reports.len() >= leases.len() {
        let stored = node.call_store(node.journals.refresh_graphs()).await?;
        graphs.extend(stored.keys().filter(|id| !reports.iter().any(|it| it.runs.contains(id))));
        graphs.sort();
    }
    let grace = node.settings.slow_poll().saturating_mul(POLLS_TO_TAKE);
    Ok(Stranded { graphs, declined_before: node.clock.now() - grace })
}

impl Stranded {
    /// Why no live node can run the saga, if none can.
    pub(crate) fn reason(&self, saga: &Instance) -> Option<String> {
        let needs_node =
            !saga.status().is_finished() || saga.owner.is_some() || saga.due().is_some();
        match &saga.declined {
            _ if !needs_node => None,
            _ if self.graphs.contains(&saga.graph_id) => Some(format!(
                "no live node has `{}` version {}",
                saga.graph.name, saga.graph.version
            )),
            Some(Declined::Unreadable(why)) if saga.updated_at < self.declined_before => {
                Some(format!("no live node can read {why}"))
            }
            Some(Declined::NoKey) if saga.updated_at < self.declined_before => {
                Some("no live node has the key that it is encrypted with".to_owned())
            }
            _ => None,
        }
    }
}

/// Keeps the gauge up to date.
pub(crate) async fn run(node: Arc<Node>) {
    loop {
        // An error needs no log here, because the heartbeat reports an outage.
        if let Ok(sagas) = count(&node).await {
            metrics::record_stranded(sagas);
        }
        sleep(GAUGE_INTERVAL.max(node.settings.poll)).await;
    }
}

async fn count(node: &Node) -> Result<usize, Error> {
    let filter =
        Filter { stranded: Some(now(node).await?), limit: MAX_COUNTED, ..Filter::default() };
    Ok(node.list(&filter).await?.len())
}
