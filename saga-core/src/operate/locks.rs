//! Who holds a lock, and who waits for it.

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::inspector::Inspector;
use crate::{
    engine::{error::Error, node::Node},
    machine::{Graphs, instance::Instance},
    model::{
        Name,
        ids::SagaId,
        queue::Queue,
        secrets::{Redaction, SecretNames},
        time::Timestamp,
    },
    store::{Condition, Place, QueueEnd, QueueScope, QueueSummary},
};

/// The most locks that one list has.
const MAX_LISTED: usize = 1000;
/// How many of a lock's waiting sagas are named.
const NAMED: usize = 5;
const AT_ONCE: usize = 16;

/// One lock that a saga holds or waits for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LockReport {
    /// Its name, unless that may have been made from a secret field.
    pub name: String,
    /// The saga that holds it.
    pub holder: Option<LockUser>,
    /// How many sagas wait for it.
    pub waiting: u64,
    /// The first five of them.
    pub next: Vec<LockUser>,
}

/// A saga that holds a lock, or waits for it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LockUser {
    /// The saga.
    pub id: SagaId,
    /// When it got the lock, or began to wait.
    pub since: Timestamp,
}

/// One of a saga's own locks.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SagaLock {
    /// Its name, unless that may have been made from a secret field.
    pub name: String,
    /// Whether the saga holds it. If not, it waits for it.
    pub held: bool,
    /// The other saga that holds it or, failing that, has waited longest.
    pub behind: Option<SagaId>,
}

/// A `lock` function sees the whole state, and may make a name from a secret in any way.
fn shown(name: &str, label: &str, is_secret: bool) -> String {
    if is_secret { format!("{label} [secret]") } else { name.to_owned() }
}

/// Whether a saga whose own state has a secret field takes locks with this function.
fn is_marked(label: &str, graphs: &Graphs) -> bool {
    let with_secrets = graphs.values().filter(|graph| !graph.secrets.is_empty());
    let mut locks = with_secrets.flat_map(|graph| &graph.steps).flat_map(|step| &step.lock);
    locks.any(|lock| lock.label == label)
}

pub(super) async fn of_saga(
    node: &Node,
    saga: &Instance,
    graphs: &Graphs,
    secrets: &Redaction,
) -> Result<Vec<SagaLock>, Error> {
    let Some(locks) = &saga.locks else { return Ok(Vec::new()) };
    let queues: Vec<_> = locks.names.iter().map(|name| Queue::Lock(name.clone()).key()).collect();
    let firsts = node.with_store_timeout(node.journals.first_places(&queues)).await?;
    let label = &locks.declared.label;
    let is_secret = secrets.has_secret_field() || is_marked(label, graphs);
    let lock = |(name, first): (&Name, Option<Place>)| SagaLock {
        name: shown(name, label, is_secret),
        held: locks.are_held,
        behind: first.map(|place| place.saga_id).filter(|first| *first != saga.id),
    };
    Ok(locks.names.iter().zip(firsts).map(lock).collect())
}

impl Inspector {
    /// Up to `limit` locks, and at most 1,000: first those that sagas wait for, then the others that
    /// are held.
    pub async fn locks(&self, limit: usize) -> Result<Vec<LockReport>, Error> {
        let (node, limit) = (&self.node, limit.min(MAX_LISTED));
        let before_all = Queue::Lock(Name::default()).key();
        let mut found = Vec::<(Name, QueueSummary)>::new();
        for scope in [QueueScope::Awaited, QueueScope::All] {
            for summary in node.call_store(node.store.queues(scope, &before_all, limit)).await? {
                if let Some(Queue::Lock(name)) = Queue::parse(&summary.queue)
                    && found.iter().all(|(listed, _)| *listed != name)
                {
                    found.push((name, summary));
                }
            }
        }
        found.truncate(limit);
        let queues: Vec<_> = found.iter().map(|(_, summary)| summary.queue.clone()).collect();
        let heads = node.call_store(node.store.places(&queues, QueueEnd::Front, NAMED + 1)).await?;
        let graphs = self.fresh_graphs().await?;
        let (graphs, names) = (&graphs, &self.secret_names(&graphs).await?);
        let report = async |((name, summary), head): ((Name, QueueSummary), Vec<Place>)| {
            let is_secret = is_marked(&summary.label, graphs)
                || self.is_from_secret(head.first(), names).await?;
            let sagas = |holds| {
                let places = head.iter().filter(move |place| place.holds() == holds);
                places.map(|place| LockUser { id: place.saga_id.clone(), since: place.since })
            };
            Ok(LockReport {
                name: shown(&name, &summary.label, is_secret),
                holder: sagas(true).next(),
                waiting: summary.waiting,
                next: sagas(false).take(NAMED).collect(),
            })
        };
        let reports = Vec::from_iter(found.into_iter().zip(heads).map(report));
        stream::iter(reports).buffered(AT_ONCE).try_collect().await
    }

    /// Whether the saga in this place has a secret, which may be in a nested type or a relative.
    async fn is_from_secret(
        &self,
        place: Option<&Place>,
        names: &SecretNames,
    ) -> Result<bool, Error> {
        if names.is_empty() {
            return Ok(false);
        }
        // If the lock has been released meanwhile, nothing says where its name came from.
        let Some(place) = place else { return Ok(true) };
        let rows = self.node.list_where(Condition::Id(place.saga_id.clone())).await?;
        let Some(row) = rows.into_iter().next() else { return Ok(true) };
        Ok(self.redaction(names, &row.identity.root.unwrap_or(row.id)).await.has_secret_field())
    }
}
