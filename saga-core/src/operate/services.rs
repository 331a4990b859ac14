//! The services that steps call: what waits for each, and pausing one.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{inspector::Inspector, operator::Operator, search::same_name};
use crate::{
    engine::{
        background::{
            queue_survey,
            report::{self, NodeReport},
        },
        error::Error,
        node::Node,
    },
    model::{Name, failure::clip, service::ServicePause, time::Timestamp},
};

/// One service that steps name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ServiceReport {
    /// Its name.
    pub name: String,
    /// Its pause, if an operator has paused it.
    pub paused: Option<ServicePause>,
    /// Whether its breaker is open on any node.
    pub failing: bool,
    /// How many sagas wait for their turn at it.
    pub waiting: u64,
    /// When the one that has waited longest began to.
    pub waiting_since: Option<Timestamp>,
}

impl ServiceReport {
    /// One word for how it stands: `paused`, `failing` or `available`.
    pub fn state(&self) -> &'static str {
        match self {
            Self { paused: Some(_), .. } => "paused",
            Self { failing: true, .. } => "failing",
            _ => "available",
        }
    }
}

/// What the store says about services.
struct StoredServices {
    /// Those of every stored graph and every live node, and any that is still paused.
    names: BTreeSet<Name>,
    pauses: BTreeMap<Name, ServicePause>,
    reports: Vec<NodeReport>,
}

impl StoredServices {
    async fn read(node: &Node) -> Result<Self, Error> {
        let graphs = node.call_store(node.store.graphs()).await?;
        let pauses = node.paused_services().await?;
        let reports = report::read_all(node).await?;
        let named = graphs.iter().flat_map(|graph| &graph.steps).flat_map(|step| &step.service);
        let served = reports.iter().flat_map(|report| &report.services);
        let names = named.map(Name::from).chain(served.chain(pauses.keys()).cloned()).collect();
        Ok(Self { names, pauses, reports })
    }
}

impl Inspector {
    /// Every service that a stored graph or a live node names, or that is paused, by name.
    pub async fn services(&self) -> Result<Vec<ServiceReport>, Error> {
        let node = &self.node;
        let StoredServices { names, mut pauses, reports } = StoredServices::read(node).await?;
        let totals = queue_survey::totals(&queue_survey::awaited_queues(node).await?);
        let report = |name: Name| {
            let (waiting, waiting_since) =
                totals.get(&("service", name.clone())).copied().unwrap_or_default();
            ServiceReport {
                paused: pauses.remove(&name),
                failing: reports.iter().any(|report| report.failing.contains(&name)),
                name: name.to_string(),
                waiting,
                waiting_since,
            }
        };
        Ok(names.into_iter().map(report).collect())
    }
}

impl Operator {
    /// Makes every saga wait that is due to call this service, until it is resumed.
    ///
    /// All nodes follow within a second, and attempts that are running finish. Cancels and deadlines
    /// are still accepted, but a compensation, or a step that has a callback to read first, waits
    /// like any other attempt.
    pub async fn pause_service(&self, service: &str, reason: &str) -> Result<(), Error> {
        let (by, reason) = self.signature(reason)?;
        let pause = ServicePause { by, reason, since: self.node.clock.now() };
        self.set_pause(service, Some(pause)).await
    }

    /// Ends a service's pause. Its sagas return as fast as its limit and its rate allow.
    pub async fn resume_service(&self, service: &str) -> Result<(), Error> {
        self.set_pause(service, None).await
    }

    async fn set_pause(&self, service: &str, pause: Option<ServicePause>) -> Result<(), Error> {
        let node = &self.node;
        let known = StoredServices::read(node).await?.names;
        let service = service.trim();
        let mut similar = known.iter().filter(|name| same_name(name, service));
        let only_similar = similar.next().filter(|_| similar.next().is_none());
        let Some(name) = known.get(service).or(only_similar) else {
            let known = known.iter().map(Name::to_string).collect();
            return Err(Error::NoSuchService { name: clip(service.to_owned()), known });
        };
        let update = node.set_service_pause(name, pause.clone());
        node.call_store(update).await.map_err(|_| Error::Unconfirmed)?;
        tracing::info!(service = %name, is_paused = pause.is_some(), "an operator has set a service's pause");
        Ok(())
    }
}
