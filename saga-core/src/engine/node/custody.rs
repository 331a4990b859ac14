//! Whether this node takes or keeps a saga, and whether it has room for its next attempt.

use super::Node;
use crate::{
    engine::admission::{Reservation, RunPermit},
    machine::instance::Instance,
    model::{entry::Custody, ids::NodeId, queue::Lack},
};

impl Node {
    /// A permit to run a saga that is due and has no owner, if this node has a slot for it right now.
    pub(in crate::engine) fn try_admit(
        &self,
        saga: &Instance,
        memory: Reservation,
    ) -> Option<RunPermit> {
        let is_due = saga.due().is_some_and(|due| due <= saga.updated_at);
        let runs_here = self.catalog.definition(saga.graph_id).is_some_and(|known| known.runs);
        if !is_due || !runs_here || saga.owner.is_some() || self.tasks.draining.is_set() {
            return None;
        }
        let slot = self.admission.room(&saga.graph.name).slots.try_take()?;
        Some(RunPermit::new(self.admission.active.insert(&saga.id)?, Some(slot), memory))
    }

    /// Decides whether this node, `me`, keeps the saga after an entry. It does while there is an
    /// attempt to run, a signal to answer, a lock to ask for, or a notice past the `delivered` ones.
    pub(in crate::engine) fn custody(
        &self,
        me: NodeId,
        permit: &mut RunPermit,
        saga: &Instance,
        delivered: u32,
    ) -> Custody {
        let may_keep = saga.declined.is_none();
        let may_work = may_keep && !self.tasks.draining.is_set();
        let is_due = may_work && saga.can_attempt();
        let lacks = if is_due { self.make_room(permit, saga).err() } else { None };
        let starts = is_due && lacks.is_none();
        let works = starts || (may_work && (saga.due_signal().is_some() || saga.wants_locks()));
        if !works {
            permit.service = None;
        } else if starts {
            permit.listener_slot = None;
        }
        let has_listener = self.has_listener(saga);
        let delivered = delivered.max(saga.notices.delivered());
        let notifies = may_keep
            && has_listener
            && delivered < saga.notices.issued()
            && saga.may_notify()
            && (saga.notices.queued.is_none() || permit.listener_slot.is_some());
        Custody {
            owner: (works || notifies || saga.running).then_some(me),
            starts,
            delivered: (has_listener || self.listeners.may_hear(saga)).then_some(delivered),
            lacks,
        }
    }

    /// Adds to the permit what the attempt that is due needs.
    fn make_room(&self, permit: &mut RunPermit, saga: &Instance) -> Result<(), Lack> {
        let service = self.catalog.service_at(saga);
        permit.service.take_if(|held| !service.is_some_and(|service| service.has_issued(held)));
        let service = service.filter(|_| permit.service.is_none());
        if let Some(service) = service.filter(|service| service.backlog.is_blocked()) {
            return Err(Lack::Service(service.name.clone()));
        }
        if permit.slot.is_none() {
            let slot = self.admission.room(&saga.graph.name).slots.try_take();
            permit.slot = Some(slot.ok_or(Lack::Slot)?);
        }
        if let Some(service) = service {
            let lack = || Lack::Service(service.name.clone());
            permit.service = Some(service.try_enter().ok_or_else(lack)?);
        }
        Ok(())
    }

    pub(in crate::engine) fn has_listener(&self, saga: &Instance) -> bool {
        self.catalog.definition(saga.graph_id).is_some_and(|known| known.listener.is_some())
    }

    /// Whether the saga's steps have nothing to do, and its notices are for another node.
    pub(in crate::engine) fn only_lacks_listener(&self, saga: &Instance) -> bool {
        saga.steps_due().is_none_or(|due| due > self.clock.now())
            && !self.has_listener(saga)
            && self.listeners.may_hear(saga)
    }
}
