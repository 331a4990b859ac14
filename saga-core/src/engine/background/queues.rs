//! Takes sagas from the queues behind one gate, as room comes free.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::FutureExt;
use tokio::time::{Instant, sleep, timeout};

use super::{claim::claim_queued, open_claims::PAGE};
use crate::{
    engine::{
        admission::{Gate, Pass},
        node::Node,
        outage::backoff,
    },
    model::{
        Name,
        ids::{GraphId, SagaId},
        queue::Queue,
    },
    store::{Place, QueueEnd},
};

/// A saga that is still in its place this long after a claim began is tried again.
const RETRY: Duration = Duration::from_secs(1);
/// Where each read must look past this many sagas, a moment's wait lets it find several more.
const MANY_SKIPPED: usize = 64;
const GATHERING: Duration = Duration::from_millis(5);
/// Every second probe is the least tried of this many of the newest in a queue.
const PROBE_CHOICE: usize = 128;

/// Reads one end of a gate's queues.
struct Reader {
    node: Arc<Node>,
    gate: Gate,
    end: QueueEnd,
    /// The places that are being claimed, or could not be.
    tried: HashMap<(SagaId, u32), Instant>,
    /// How many places the next round must look past.
    skipped: usize,
    /// For each queue, the number of the last claim from it.
    served: HashMap<Name, u64>,
    claims: u64,
}

pub(crate) async fn run(node: Arc<Node>, gate: Gate) {
    let outage = node.outages.add();
    let backlog = gate.backlog();
    let [mut front, mut back] =
        [QueueEnd::Front, QueueEnd::Back].map(|end| Reader::new(&node, &gate, end));
    let mut from_back = false;
    let mut pass = None;
    let mut delay = backoff(RETRY);
    while !node.tasks.draining.is_set() {
        let queues = backlog.take().await;
        let reader = if from_back { &mut back } else { &mut front };
        let Reader { end, claims, skipped, .. } = *reader;
        // One more than there is room for shows whether any must go on waiting.
        let limit = (gate.room() + usize::from(pass.is_some()) + 1).min(PAGE) + skipped;
        let seeks_untried = from_back && gate.only_probes();
        let limit = if seeks_untried { limit + PROBE_CHOICE } else { limit };
        let mut found = node.retry(&outage, || node.store.places(&queues, end, limit)).await;
        if seeks_untried {
            // Each failed attempt has made a journal longer.
            found.iter_mut().for_each(|places| places.sort_by_key(|place| place.seq));
        }
        found
            .iter()
            .filter_map(|places| places.first())
            .for_each(|it| backlog.give_back(&it.queue));
        let is_blocked = reader.claim_all(found, pass.take());
        backlog.set_blocked(is_blocked);
        from_back = is_blocked && !from_back && gate.takes_both_ends();
        if is_blocked {
            pass = Some(gate.enter().await);
            if reader.skipped > MANY_SKIPPED {
                sleep(GATHERING).await;
            }
        } else if reader.claims == claims && (1..=skipped).contains(&reader.skipped) {
            // All that are left are being claimed.
            drop(timeout(delay(), backlog.grown.notified()).await);
            continue;
        }
        delay = backoff(RETRY);
    }
}

impl Reader {
    fn new(node: &Arc<Node>, gate: &Gate, end: QueueEnd) -> Self {
        let (tried, served) = Default::default();
        Self { node: node.clone(), gate: gate.clone(), end, tried, skipped: 0, served, claims: 0 }
    }

    /// Returns whether it ran out of room.
    fn claim_all(&mut self, heads: Vec<Vec<Place>>, mut spare: Option<Pass>) -> bool {
        let node = self.node.clone();
        let mut tried = std::mem::take(&mut self.tried);
        let mut is_blocked = false;
        self.skipped = 0;
        let mut open = Vec::new();
        for mut head in heads {
            head.retain(|place| {
                let key = (place.saga_id.clone(), place.seq);
                let recent = tried.remove(&key).filter(|at| at.elapsed() < RETRY);
                self.tried.extend(recent.map(|at| (key, at)));
                let is_skipped = recent.is_some() || node.admission.active.contains(&place.saga_id);
                self.skipped += usize::from(is_skipped);
                !is_skipped
            });
            open.push(head);
        }
        for (graph, place) in self.in_order(open) {
            let Some(pass) = spare.take().or_else(|| self.gate.try_enter()) else {
                is_blocked = true;
                break;
            };
            self.skipped += 1;
            let Some(active) = node.admission.active.insert_candidate(&place.saga_id) else {
                spare = Some(pass);
                continue;
            };
            self.claims += 1;
            self.served.insert(place.queue.clone(), self.claims);
            self.tried.insert((place.saga_id.clone(), place.seq), Instant::now());
            node.tasks.spawn(claim_queued(node.clone(), graph, place, pass, active).map(drop));
        }
        is_blocked
    }

    /// Compensations come first. Within that, the queues take turns.
    fn in_order(&self, heads: Vec<Vec<Place>>) -> impl Iterator<Item = (GraphId, Place)> + use<> {
        // Probes take no side, or one compensation that always fails would be the only one.
        let compensations_first = !self.gate.only_probes();
        let mut ranked = Vec::new();
        for head in heads {
            let Some(key) = head.first().map(|place| &place.queue) else { continue };
            let Some(queue @ (Queue::Attempt { graph, .. } | Queue::Listener(graph))) =
                Queue::parse(key)
            else {
                continue;
            };
            let comes_later = !(compensations_first && queue.is_for_compensations());
            let served = self.served.get(key).copied();
            let rank = |(depth, place)| ((comes_later, depth, served), graph, place);
            ranked.extend(head.into_iter().enumerate().map(rank));
        }
        ranked.sort_by_key(|(rank, ..)| *rank);
        ranked.into_iter().map(|(_, graph, place)| (graph, place))
    }
}
