//! Questions about all sagas, answered from the store alone.

use std::{collections::BTreeMap, fmt, sync::Arc};

use bytes::Bytes;
use futures_util::future::try_join_all;
use serde::Serialize;

use super::{
    locks, outlook,
    report::{Report, Summary, Withheld},
    secrets::{STATES_AT_ONCE, Secrets},
};
use crate::{
    engine::{
        api::Engine,
        background::{
            report,
            running_age::{self, RunningAge},
            stranded,
        },
        error::Error,
        journal::is_damage,
        node::Node,
    },
    machine::{Graphs, refusal::Refusal},
    model::{
        erased::Erased,
        graph::Graph,
        ids::{GraphId, SagaId},
        json::Json,
        revision,
        status::Status,
        time::Timestamp,
    },
    store::{CountScope, Lease, ReadFrom, Row, filter::Filter},
};

/// The largest page of a list.
const MAX_PAGE: usize = 10_000;

/// Reads any saga in the store, without its code.
#[derive(Clone)]
pub struct Inspector {
    pub(super) node: Arc<Node>,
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
        let rows = self.node.list(&filter).await?;
        let graphs =
            self.graphs_with(rows.iter().map(|row| row.projection.graph).collect()).await?;
        let summary = |mut row: Row| {
            row.projection.flagged |= filter.stranded.is_some();
            Summary::of(row, &graphs)
        };
        Ok(rows.into_iter().map(summary).collect())
    }

    /// Everything about one saga.
    pub async fn report(&self, id: &SagaId) -> Result<Report, Error> {
        self.report_with(id, Secrets::Hidden).await
    }

    pub(crate) async fn report_with(&self, id: &SagaId, secrets: Secrets) -> Result<Report, Error> {
        let node = &self.node;
        let with_cause = |error| match (error, node.journals.stuck.cause(id)) {
            (Error::Unavailable(_), Some(cause)) => Error::Unavailable(cause),
            (error, _) => error,
        };
        let journal = match node.with_store_timeout(node.journals.load_to_show(id)).await {
            Err(error @ (Error::Encryption { .. } | Error::Erased(_))) => {
                return self.outline(id, error).await;
            }
            loaded => loaded.map_err(with_cause)?,
        };
        let read = node.journals.state(&journal, journal.instance.state);
        let (state, withheld) = match node.with_store_timeout(read).await {
            Err(Error::Encryption { cause, .. }) => {
                (Bytes::new(), Some(Withheld::Encrypted { cause: cause.to_string() }))
            }
            read => (read.map_err(with_cause)?, None),
        };
        let format =
            node.catalog.definition(journal.instance.graph_id).and_then(|known| known.options.key);
        let graphs = self.fresh_graphs().await?;
        let now = node.clock.now();
        let tried = Vec::from_iter(journal.instance.try_actions(now, &graphs));
        let mut report =
            Report::of(&journal, revision::json_of(&state), format, &tried, now, &graphs);
        report.withheld = withheld;
        outlook::add(&mut report, node, &journal.instance, tried, &graphs).await?;
        let root = report.summary.root.as_ref().unwrap_or(id);
        let secrets = match secrets {
            Secrets::Hidden => self.redaction(&self.secret_names(&graphs).await?, root).await,
            #[cfg(feature = "testing")]
            Secrets::Shown => crate::model::secrets::Redaction::Nothing,
        };
        report.locks = locks::of_saga(node, &journal.instance, &graphs, &secrets).await?;
        report.store_error = self.stuck().await?.remove(id);
        report.stranded = stranded::now(node).await?.reason(&journal.instance);
        report.summary.flagged |= report.stranded.is_some();
        let mut versions = graphs.values().filter(|graph| graph.name == report.summary.saga);
        let is_marked = versions.any(|graph| !graph.secrets.is_empty());
        // Damage may hide every text, but this one has only positions and the names of steps.
        let damage = report.stopped.clone().filter(|why| journal.is_salvaged && is_damage(why));
        report.hide(&secrets, is_marked);
        report.stopped = damage.or(report.stopped);
        if let (Some(reason), Some(_)) = (&mut report.stranded, &report.withheld) {
            "no live node can decrypt its state".clone_into(reason);
        }
        Ok(report)
    }

    /// What the saga's row says, for one whose journal is encrypted or erased, as `why` tells.
    async fn outline(&self, id: &SagaId, why: Error) -> Result<Report, Error> {
        let node = &self.node;
        let gone = || Error::NotFound(id.clone());
        let withheld = match why {
            Error::Encryption { cause, .. } => Withheld::Encrypted { cause: cause.to_string() },
            _ => {
                let read = node.journals.records(id, ReadFrom::Checkpoint);
                let last = node.with_store_timeout(read).await?.pop();
                Withheld::Erased(
                    last.and_then(|it| Erased::from_bytes(&it.entry)).ok_or_else(gone)?,
                )
            }
        };
        let row = node.list(&Filter::default().id(id.clone())).await?.pop().ok_or_else(gone)?;
        let graphs = self.fresh_graphs().await?;
        let graph = graphs.get(&row.projection.graph).cloned();
        let graph = graph.ok_or(Refusal::UnknownGraph(row.projection.graph))?;
        let mut report = Report::outline(Summary::of(row, &graphs), graph, withheld);
        self.copy_root_keys(std::slice::from_mut(&mut report.summary)).await?;
        let stranded = Some(stranded::now(node).await?);
        if !node.list(&Filter { stranded, ..Filter::default().id(id.clone()) }).await?.is_empty() {
            report.stranded = Some("no live node has the key or the code that it needs".to_owned());
            report.summary.flagged = true;
        }
        Ok(report)
    }

    /// The sagas for which alone the store keeps failing, each with its error. Their nodes go on
    /// trying. A node names at most 256.
    pub async fn stuck(&self) -> Result<BTreeMap<SagaId, String>, Error> {
        Ok(report::read_all(&self.node).await?.into_iter().flat_map(|it| it.stuck).collect())
    }

    /// The states that these entries of a saga's history stored, with secrets hidden.
    ///
    /// `None` where an entry stored none, or what it stored is not JSON or cannot be decrypted.
    pub async fn states(
        &self,
        saga: &Summary,
        entries: &[u32],
    ) -> Result<Vec<Option<Json>>, Error> {
        self.states_within(saga, entries, usize::MAX).await
    }

    /// Like [`states`](Self::states), but it stops early once it has read about `max_bytes`.
    pub async fn states_within(
        &self,
        saga: &Summary,
        entries: &[u32],
        max_bytes: usize,
    ) -> Result<Vec<Option<Json>>, Error> {
        let (mut states, mut bytes) = (Vec::new(), 0);
        for entries in entries.chunks(STATES_AT_ONCE) {
            let read = async |seq: u32| match self
                .node
                .journals
                .stored_state(saga.id.clone(), seq)
                .await
            {
                Err(Error::Encryption { .. }) => Ok(Bytes::new()),
                read => read,
            };
            let reads = entries.iter().copied().map(read);
            for state in self.node.with_store_timeout(try_join_all(Vec::from_iter(reads))).await? {
                bytes += state.len();
                states.push(revision::json_of(&state));
            }
            if bytes > max_bytes {
                break;
            }
        }
        let names = self.secret_names(&*self.fresh_graphs().await?).await?;
        let secrets = self.redaction(&names, saga.root.as_ref().unwrap_or(&saga.id)).await;
        states.iter_mut().flatten().for_each(|state| secrets.json(state));
        Ok(states)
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
    pub(super) async fn fresh_graphs(&self) -> Result<Arc<Graphs>, Error> {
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
