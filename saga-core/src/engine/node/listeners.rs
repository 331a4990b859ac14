//! Which graphs have a listener on some node. A node without it keeps their notices for that one.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use parking_lot::Mutex;

use crate::{
    machine::instance::Instance,
    model::{ids::GraphId, time::Timestamp},
};

/// A listener that no live node has had for this long has been removed, and is not just restarting.
pub(crate) const ABSENCE: Duration = Duration::from_mins(5);

#[derive(Default)]
pub(crate) struct KnownListeners {
    seen: Mutex<Seen>,
    /// Spares the lock where there is no listener at all.
    any: AtomicBool,
}

/// Only the time in which this node could see the others counts, so an outage removes no listener.
#[derive(Default)]
struct Seen {
    watched: Duration,
    absences: BTreeMap<GraphId, Absence>,
}

#[derive(Default)]
struct Absence {
    /// `None` while a live node has the listener.
    since: Option<Timestamp>,
    watched: Duration,
}

/// A graph with a listener, and since when no live node has had that.
pub(crate) type KnownListener = (GraphId, Option<Timestamp>);

impl KnownListeners {
    /// Records the graphs that live nodes listen to, `interval` after the last call.
    pub fn observe(
        &self,
        graphs: impl Iterator<Item = GraphId>,
        now: Timestamp,
        interval: Duration,
    ) {
        let Seen { watched, absences } = &mut *self.seen.lock();
        *watched = watched.saturating_add(interval);
        for absence in absences.values_mut() {
            absence.since.get_or_insert(now);
            absence.watched += interval;
        }
        absences.extend(graphs.map(|graph| (graph, Absence::default())));
        absences.retain(|_, absence| absence.watched < ABSENCE);
        self.any.store(!absences.is_empty(), Relaxed);
    }

    /// Takes over what older nodes know, since a listener's node may be restarting just now.
    pub fn adopt(&self, known: impl Iterator<Item = KnownListener>, now: Timestamp) {
        let absence =
            |since: Option<_>| Absence { since, watched: now.since(since.unwrap_or(now)) };
        self.seen.lock().absences.extend(known.map(|(graph, since)| (graph, absence(since))));
    }

    pub fn all(&self) -> Vec<KnownListener> {
        self.seen.lock().absences.iter().map(|(graph, absence)| (*graph, absence.since)).collect()
    }

    /// Whether this node has watched for long enough to know that no node has the graph's listener.
    pub fn is_removed(&self, graph: GraphId) -> bool {
        let seen = self.seen.lock();
        seen.watched >= ABSENCE && !seen.absences.contains_key(&graph)
    }

    /// A node that has not yet watched for long enough believes the saga's last owner.
    pub fn may_hear(&self, saga: &Instance) -> bool {
        let was_heard = saga.notices.is_listened_to();
        (was_heard || self.any.load(Relaxed)) && {
            let seen = self.seen.lock();
            seen.absences.contains_key(&saga.graph_id) || (was_heard && seen.watched < ABSENCE)
        }
    }
}
