//! What a node needs in hand before it takes a saga.

use tokio::sync::OwnedSemaphorePermit;

use super::{node::Node, presence::Presence};
use crate::{
    machine::instance::Instance,
    model::{entry::Custody, ids::NodeId},
};

pub(super) struct Seat {
    pub presence: Presence,
    /// Given up while the saga only waits for its listener or its service.
    pub slot: Option<OwnedSemaphorePermit>,
}

impl Seat {
    /// A seat for a saga that nobody has and that is due, if one is free at once.
    pub fn try_take(node: &Node, saga: &Instance) -> Option<Self> {
        let due = saga.due().filter(|_| saga.owner.is_none() && !node.draining.is_thrown());
        due.filter(|due| *due <= saga.updated_at)?;
        node.catalog.definition(saga.graph_id).filter(|known| known.runs)?;
        let slot = Some(node.slots.clone().try_acquire_owned().ok()?);
        Some(Self { slot, presence: node.present.enter(&saga.id)? })
    }

    /// Keeps the saga while it has an attempt to run or a notice past `told`, and else lets it go.
    pub fn custody(&self, node: &Node, me: NodeId, saga: &Instance, told: u32) -> Custody {
        let starts = self.slot.is_some() && saga.can_attempt() && !node.draining.is_thrown();
        let definition = node.catalog.definition(saga.graph_id);
        let told = definition
            .and_then(|known| known.listener.as_ref())
            .map(|_| told.max(saga.notices.told()));
        let tells = told.is_some_and(|told| told < saga.notices.issued()) && saga.may_tell();
        Custody { owner: (starts || tells || saga.running).then_some(me), starts, told }
    }
}
