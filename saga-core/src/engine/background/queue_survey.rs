//! Sums up the stored queues now and then. That finds the sagas that other nodes have queued and the
//! locks that a dead node has freed, and keeps the gauges current.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use super::{
    abandoned_places::delete_if_abandoned,
    open_claims::PAGE,
    report::{self, NodeReport},
};
use crate::{
    engine::{error::Error, node::Node, telemetry::metrics},
    model::{
        Name,
        queue::{Lack, Queue},
        random,
        time::Timestamp,
    },
    store::{QueueScope, QueueSummary},
};

/// A survey reads every place, so the time between two is this many times what one took.
const REST: u32 = 50;
const MAX_REST: Duration = Duration::from_secs(30);

/// How many wait and since when, by the kind and the label of their queue.
pub(crate) type Totals = BTreeMap<(&'static str, Name), (u64, Option<Timestamp>)>;

pub(crate) async fn run(node: Arc<Node>) {
    let mut reported = Totals::new();
    loop {
        let began = Instant::now();
        // An error needs no log here, because the heartbeat reports an outage.
        let surveyed = awaited_queues(&node).await;
        let rest = if surveyed.is_ok() { began.elapsed() * REST } else { Duration::ZERO };
        if let Ok(queues) = surveyed {
            let (held, open): (Vec<_>, Vec<_>) = queues.iter().partition(|queue| queue.is_held);
            open.into_iter().for_each(|summary| node.note_queue(&summary.queue));
            drop(adopt_renamed(&node, &queues).await);
            reported.values_mut().for_each(|total| *total = Default::default());
            reported.extend(totals(&queues));
            for ((kind, label), (waiting, since)) in &reported {
                let longest = since.map(|since| node.clock.now().since(since));
                metrics::record_queue(kind, label, *waiting, longest.unwrap_or_default());
            }
            if !held.is_empty() {
                let lock = &held[random::within(0..held.len())].queue;
                drop(node.with_store_timeout(check_holder(&node, lock)).await);
            }
        }
        sleep(node.settings.slow_poll().max(rest.min(MAX_REST))).await;
    }
}

/// Takes the sagas that wait for a service which a deploy has renamed, so that they find their new
/// queue. While a node still has the old name, it would only take them back.
async fn adopt_renamed(node: &Node, queues: &[QueueSummary]) -> Result<(), Error> {
    for QueueSummary { queue, .. } in queues {
        if let Some(Queue::Attempt { lack: Lack::Service(name), graph, .. }) = Queue::parse(queue)
            && node.catalog.service(&name).is_none()
            && let Some(definition) = node.catalog.definition(graph).filter(|known| known.runs)
        {
            let serves = |it: &NodeReport| it.runs.contains(&graph) && it.services.contains(&name);
            if !report::read_all(node).await?.iter().any(serves) {
                node.admission.room(&definition.graph.name).slot_backlog.add(queue);
            }
        }
    }
    Ok(())
}

pub(crate) async fn awaited_queues(node: &Node) -> Result<Vec<QueueSummary>, Error> {
    let mut all = Vec::<QueueSummary>::new();
    loop {
        let after = all.last().map_or("", |last| &last.queue);
        let page = node.call_store(node.store.queues(QueueScope::Awaited, after, PAGE)).await?;
        let is_last = page.len() < PAGE;
        all.extend(page);
        if is_last {
            return Ok(all);
        }
    }
}

pub(crate) fn totals(queues: &[QueueSummary]) -> Totals {
    let mut totals = Totals::new();
    for summary in queues {
        let Some(queue) = Queue::parse(&summary.queue) else { continue };
        let (waiting, since) = totals.entry((queue.kind(), summary.label.clone())).or_default();
        *waiting += summary.waiting;
        *since = since.iter().copied().chain(summary.since).min();
    }
    totals
}

/// A saga whose journal was damaged may have been closed without knowing of its lock.
async fn check_holder(node: &Node, lock: &Name) -> Result<(), Error> {
    let first = node.journals.first_places(std::slice::from_ref(lock)).await?.pop().flatten();
    if let Some(holder) = first.filter(|place| place.holds()) {
        let loaded = node.journals.load(&holder.saga_id).await;
        delete_if_abandoned(node, holder, loaded).await;
    }
    Ok(())
}
