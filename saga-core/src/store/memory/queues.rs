//! The in-memory store's queues.

use std::{collections::BTreeMap, ops::Bound};

use crate::{
    model::ids::SagaId,
    store::{Name, Place, QueueEnd, QueueScope, QueueSummary},
};

/// By queue, and then by ticket. No queue is empty.
#[derive(Clone, Default)]
pub(super) struct Queues(BTreeMap<Name, BTreeMap<Name, Place>>);

impl Queues {
    pub fn is_taken(&self, place: &Place) -> bool {
        self.0.get(&place.queue).is_some_and(|places| places.contains_key(&place.ticket))
    }

    pub fn insert(&mut self, place: &Place) {
        self.0.entry(place.queue.clone()).or_default().insert(place.ticket.clone(), place.clone());
    }

    pub fn remove(&mut self, place: &Place) {
        let Some(places) = self.0.get_mut(&place.queue) else { return };
        let is_same = |stored: &Place| (&stored.saga_id, stored.seq) == (&place.saga_id, place.seq);
        if places.get(&place.ticket).is_some_and(is_same) {
            places.remove(&place.ticket);
        }
        if places.is_empty() {
            self.0.remove(&place.queue);
        }
    }

    pub fn remove_saga(&mut self, id: &SagaId) {
        self.0.retain(|_, places| {
            places.retain(|_, place| place.saga_id != *id);
            !places.is_empty()
        });
    }

    pub fn places(&self, queue: &Name, from: QueueEnd, limit: usize) -> Vec<Place> {
        let places = self.0.get(queue).into_iter().flat_map(BTreeMap::values).cloned();
        match from {
            QueueEnd::Front => places.take(limit).collect(),
            QueueEnd::Back => places.rev().take(limit).collect(),
        }
    }

    pub fn summaries(&self, which: QueueScope, after: &str) -> impl Iterator<Item = QueueSummary> {
        let sum_up = |(queue, places): (&Name, &BTreeMap<_, Place>)| {
            let is_held = places.contains_key("");
            let since = places.values().find(|place| !place.holds()).map(|place| place.since);
            let label = places.values().next().map(|place| &place.label);
            let waiting = (places.len() - usize::from(is_held)) as u64;
            let label = label.cloned().unwrap_or_default();
            QueueSummary { queue: queue.clone(), label, is_held, waiting, since }
        };
        let past = self.0.range::<str, _>((Bound::Excluded(after), Bound::Unbounded));
        past.map(sum_up).filter(move |queue| which == QueueScope::All || queue.waiting > 0)
    }
}
