//! Tells other nodes and operators about this node, and learns which listeners the others have
//! and which services are paused.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use crate::{
    engine::{
        error::Error,
        node::{Node, listeners::KnownListener},
    },
    model::{
        Name,
        ids::{GraphId, NodeId, SagaId},
        json,
    },
};

/// How many slow polls a new node waits for the others to learn of its listeners. Only a dead one
/// takes so long.
const INTRODUCTION_POLLS: u32 = 4;
const INTRODUCTION_POLL: Duration = Duration::from_millis(100);

/// What a node stores beside its lease.
#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct NodeReport {
    node: NodeId,
    pub runs: Vec<GraphId>,
    listens: Vec<GraphId>,
    /// The graphs whose notices it keeps, since it knows that some node listens to them.
    keeps_notices: Vec<KnownListener>,
    /// A stuck saga's own rows may be just what cannot be written.
    pub stuck: BTreeMap<SagaId, String>,
    /// The services that its steps name.
    #[serde(default)]
    pub services: Vec<Name>,
    /// Those whose breaker is open.
    #[serde(default)]
    pub failing: Vec<Name>,
    /// The names of its keys, so that none of them is taken for destroyed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<String>,
}

impl NodeReport {
    fn of(node: &Node) -> Option<Self> {
        let definitions = node.catalog.definitions().iter();
        let heard = definitions.filter(|known| known.runs && known.listener.is_some());
        let failing = node.catalog.services.iter().filter(|service| service.is_failing());
        Some(Self {
            node: node.lease.current()?,
            runs: node.catalog.runnable.clone(),
            listens: heard.map(|known| known.id).collect(),
            keeps_notices: node.listeners.all(),
            stuck: node.journals.stuck.report(),
            services: node.catalog.services.iter().map(|service| service.name.clone()).collect(),
            failing: failing.map(|service| service.name.clone()).collect(),
            keys: node.store.key_names(),
        })
    }

    fn would_drop_notices(&self, graph: &GraphId) -> bool {
        self.runs.contains(graph)
            && !self.listens.contains(graph)
            && !self.keeps_notices.iter().any(|(kept, _)| kept == graph)
    }
}

/// The reports of the live nodes.
pub(crate) async fn read_all(node: &Node) -> Result<Vec<NodeReport>, Error> {
    let reports = node.call_store(node.store.reports()).await?;
    Ok(reports.iter().filter_map(|report| json::decode(report).ok()).collect())
}

/// Stores the first report, and waits until no live node would drop this one's notices.
pub(crate) async fn introduce(node: &Node) -> Result<(), Error> {
    let reports = read_all(node).await?;
    node.listeners
        .adopt(reports.iter().flat_map(|it| &it.keeps_notices).copied(), node.clock.now());
    // A node that starts during an outage must not send the backlog all at once.
    let failing = reports.iter().flat_map(|report| &report.failing);
    failing.filter_map(|name| node.catalog.service(name)).for_each(|it| it.open_breaker());
    answer(node, &reports, Duration::ZERO).await?;
    let listens = NodeReport::of(node).map(|own| own.listens).unwrap_or_default();
    let is_unaware = |other: &NodeReport| listens.iter().any(|it| other.would_drop_notices(it));
    if !reports.iter().any(is_unaware) {
        return Ok(());
    }
    let until_known = async {
        // Clients store no report, and each looks once in this time.
        sleep(node.settings.slow_poll()).await;
        while read_all(node).await?.iter().any(is_unaware) {
            sleep(INTRODUCTION_POLL).await;
        }
        Ok(())
    };
    timeout(node.settings.slow_poll() * INTRODUCTION_POLLS, until_known).await.unwrap_or(Ok(()))
}

pub(crate) async fn run(node: Arc<Node>) {
    let interval = node.settings.slow_poll();
    loop {
        sleep(interval).await;
        // An error needs no log here, because the heartbeat reports an outage.
        if let Ok(reports) = read_all(&node).await {
            drop(answer(&node, &reports, interval).await);
        }
        if !node.catalog.runnable.is_empty() {
            drop(node.refresh_services().await);
        }
    }
}

/// Learns from the reports, and stores this node's unless it is among them as it stands.
async fn answer(node: &Node, reports: &[NodeReport], since_last: Duration) -> Result<(), Error> {
    let heard = reports.iter().flat_map(|report| &report.listens);
    node.listeners.observe(heard.copied(), node.clock.now(), since_last);
    if let Some(own) = NodeReport::of(node).filter(|own| !reports.contains(own)) {
        node.call_store(node.store.put_report(own.node, json::encode(&own))).await?;
    }
    Ok(())
}
