//! Tells the tasks that serve the stored queues when one needs a look.

use super::Node;
use crate::{
    engine::{admission::Gate, telemetry::metrics},
    model::{
        Name,
        queue::{Lack, Queue},
        time::Timestamp,
    },
    store::Write,
};

impl Node {
    pub(in crate::engine) fn gates(&self) -> impl Iterator<Item = Gate> {
        self.admission.gates().chain(self.catalog.services.iter().cloned().map(Gate::Service))
    }

    /// Call it once a write that joins or leaves queues is committed.
    pub(super) fn note_moves(&self, write: &Write, now: Timestamp) {
        for place in write.places.iter().filter(|place| !place.holds()) {
            self.note_queue(&place.queue);
        }
        let is_granted = write.places.iter().any(|place| place.holds());
        for place in &write.old_places {
            let Some(queue) = Queue::parse(&place.queue) else { continue };
            if !place.holds() {
                metrics::record_wait(queue.kind(), &place.label, now.since(place.since));
            }
            if matches!(queue, Queue::Lock(_)) && !is_granted {
                self.note_queue(&place.queue);
            }
        }
    }

    /// The saga at the head of this queue may be able to go on.
    pub(in crate::engine) fn note_queue(&self, key: &Name) {
        let Some(queue) = Queue::parse(key).filter(|_| !self.catalog.runnable.is_empty()) else {
            return;
        };
        let runs = |graph| self.catalog.definition(graph).filter(|known| known.runs);
        match queue {
            Queue::Lock(_) => self.wakeups.locks.add(key),
            Queue::Attempt { lack, graph, .. } => {
                let Some(definition) = runs(graph) else { return };
                match lack {
                    Lack::Slot => self.admission.room(&definition.graph.name).slot_backlog.add(key),
                    Lack::Service(name) => {
                        self.catalog.service(&name).inspect(|service| service.backlog.add(key));
                    }
                }
            }
            Queue::Listener(graph) => {
                let Some(definition) = runs(graph) else { return };
                if definition.listener.is_some() || self.listeners.is_removed(graph) {
                    self.admission.room(&definition.graph.name).listener_backlog.add(key);
                }
            }
        }
    }
}
