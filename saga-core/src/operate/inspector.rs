//! Questions about all sagas, answered from the store alone.

use std::{collections::BTreeMap, fmt, sync::Arc};

use futures_util::future::try_join_all;
use serde::Serialize;

use super::report::{Report, Summary, redact};
use crate::{
    engine::{
        api::Engine,
        background::running_age::{self, RunningAge},
        error::Error,
        node::Node,
        stuck::NodeReport,
    },
    machine::Graphs,
    model::{
        graph::Graph,
        ids::{GraphId, SagaId},
        json::{self, Json},
        status::Status,
        time::Timestamp,
    },
    store::{CountScope, Lease, Query, filter::Filter},
};

/// The largest page of a list.
const MAX_PAGE: usize = 10_000;

/// Reads any saga in the store, without its code.
#[derive(Clone)]
pub struct Inspector {
    node: Arc<Node>,
}

/// How many instances one version of a saga has.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct VersionCount {
    /// The saga's stored name.
    pub saga: String,
    /// The version.
    pub version: u32,
    /// How many were counted.
    pub total: u64,
    /// The same, by status.
    pub by_status: BTreeMap<Status, u64>,
}

impl Engine {
    /// Reads any saga in the store, without its code.
    pub fn inspector(&self) -> Inspector {
        Inspector { node: self.node.clone() }
    }
}

impl Inspector {
    /// The database's clock.
    pub fn now(&self) -> Timestamp {
        self.node.clock.now()
    }

    /// One page, of at most 10,000, of the sagas that match.
    pub async fn list(&self, filter: &Filter) -> Result<Vec<Summary>, Error> {
        let filter = Filter { limit: filter.limit.min(MAX_PAGE), ..filter.clone() };
        let rows = self.node.call_store(self.node.store.list(&Query::from(&filter))).await?;
        let graphs =
            self.graphs_with(rows.iter().map(|row| row.projection.graph).collect()).await?;
        Ok(rows.into_iter().map(|row| Summary::of(row, &graphs)).collect())
    }

    /// Everything about one saga.
    pub async fn report(&self, id: &SagaId) -> Result<Report, Error> {
        let node = &self.node;
        let with_cause = |error| match (error, node.journals.stuck.cause(id)) {
            (Error::Unavailable(_), Some(cause)) => Error::Unavailable(cause),
            (error, _) => error,
        };
        let journal =
            node.with_store_timeout(node.journals.load_to_show(id)).await.map_err(with_cause)?;
        let state = node
            .with_store_timeout(node.journals.state(&journal, journal.instance.state))
            .await
            .map_err(with_cause)?;
        let format =
            node.catalog.definition(journal.instance.graph_id).and_then(|known| known.options.key);
        let graphs = self.fresh_graphs().await?;
        let report = Report::of(&journal, Json::from_slice(&state).ok(), format, &graphs);
        Ok(Report { store_error: self.stuck().await?.remove(id), ..report })
    }

    /// The sagas for which alone the store keeps failing, each with its error. Their nodes go on
    /// trying. A node names at most 256.
    pub async fn stuck(&self) -> Result<BTreeMap<SagaId, String>, Error> {
        let reports = self.node.call_store(self.node.store.reports()).await?;
        let reports = reports.iter().filter_map(|report| json::decode::<NodeReport>(report).ok());
        Ok(reports.flat_map(|report| report.stuck).collect())
    }

    /// The states that these entries of a saga's history stored, with secrets hidden.
    ///
    /// `None` where an entry stored none, or what it stored is not JSON.
    pub async fn states(
        &self,
        saga: &Summary,
        entries: &[u32],
    ) -> Result<Vec<Option<Json>>, Error> {
        let reads: Vec<_> = entries
            .iter()
            .map(|seq| self.node.journals.stored_state(saga.id.clone(), *seq))
            .collect();
        let states = self.node.with_store_timeout(try_join_all(reads)).await?;
        let graphs = self.fresh_graphs().await?;
        let shown =
            |bytes: &[u8]| Some(redact(&Json::from_slice(bytes).ok()?, &saga.saga, &graphs));
        Ok(states.iter().map(|bytes| shown(bytes)).collect())
    }

    /// For each stored version, the instances that may still need its code. At 0, the code can go.
    pub async fn unfinished(&self) -> Result<Vec<VersionCount>, Error> {
        self.count(CountScope::Live).await
    }

    /// For each stored version, all its instances. This reads a row for each.
    pub async fn totals(&self) -> Result<Vec<VersionCount>, Error> {
        self.count(CountScope::All).await
    }

    async fn count(&self, which: CountScope) -> Result<Vec<VersionCount>, Error> {
        let counts = self.node.call_store(self.node.store.count(which)).await?;
        let mut versions = BTreeMap::<_, BTreeMap<Status, u64>>::new();
        for (id, graph) in self.fresh_graphs().await?.iter() {
            let by_status = versions.entry((graph.name.clone(), graph.version)).or_default();
            for count in counts.iter().filter(|count| count.graph == *id) {
                *by_status.entry(count.status).or_default() += count.sagas;
            }
        }
        let count = |((saga, version), by_status): (_, BTreeMap<_, u64>)| VersionCount {
            saga,
            version,
            total: by_status.values().sum(),
            by_status,
        };
        Ok(versions.into_iter().map(count).collect())
    }

    /// How long the sagas that are running or compensating have been at it.
    pub async fn running_age(&self) -> Result<RunningAge, Error> {
        running_age::measure(&self.node).await
    }

    /// The nodes that hold a lease.
    pub async fn nodes(&self) -> Result<Vec<Lease>, Error> {
        self.node.call_store(self.node.store.leases()).await
    }

    /// Every stored graph, by name and version. A version that changed while unused has several.
    pub async fn graphs(&self) -> Result<Vec<Graph>, Error> {
        let mut graphs = self.node.call_store(self.node.store.graphs()).await?;
        graphs.sort_by(|a, b| (&a.name, a.version).cmp(&(&b.name, b.version)));
        Ok(graphs)
    }

    /// Read each time, because a deploy may have marked another field as secret.
    async fn fresh_graphs(&self) -> Result<Arc<Graphs>, Error> {
        self.node.call_store(self.node.journals.refresh_graphs()).await
    }

    async fn graphs_with(&self, wanted: Vec<GraphId>) -> Result<Arc<Graphs>, Error> {
        let known = self.node.journals.graphs();
        if wanted.iter().all(|id| known.contains_key(id)) {
            Ok(known)
        } else {
            self.fresh_graphs().await
        }
    }
}

impl fmt::Debug for Inspector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inspector").finish_non_exhaustive()
    }
}
