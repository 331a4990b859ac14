//! Takes one saga that is due or has its turn, by appending to its journal.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::time::timeout;

use super::{
    abandoned_places,
    open_claims::OpenClaim,
    unreadable::{self, Found},
};
use crate::{
    engine::{
        admission::{ActiveGuard, Isolation, Pass, RunPermit, Slot},
        driver::Driver,
        error::Error,
        journal::Journal,
        node::Node,
    },
    model::{
        entry::{Change, Declined},
        ids::GraphId,
    },
    store::{Claim, Place},
};

/// A saga that is due waits this long for a slot. Then it is queued, out of the way of other names.
const PATIENCE: Duration = Duration::from_millis(100);

/// Sets `progressed` once it has read the saga, unless that is one that this release cannot read.
pub(super) async fn claim_due(
    node: Arc<Node>,
    claim: Claim,
    takes_declined: bool,
    active: ActiveGuard,
    mut open_claim: OpenClaim,
    progressed: Arc<AtomicBool>,
) -> Option<()> {
    let loaded = open_claim.during(node.journals.load_to_append(&claim.id)).await;
    progressed.fetch_or(!matches!(loaded, Err(Error::TooNew(_))), Relaxed);
    let journal = open_claim.during(if_unchanged(&node, &claim, loaded)).await?;
    let saga = &journal.instance;
    if saga.declined.is_some() && !takes_declined {
        return None;
    }
    let slot = slot_if_soon(&node, &saga.graph.name).await;
    let change = match claim.owner {
        Some(_) => Change::Recovered { park: Isolation::of(saga) == Isolation::Parked },
        None if node.only_lacks_listener(saga) => Change::Declined(Declined::NoListener),
        None => Change::Custody,
    };
    let permit = RunPermit::new(active, slot, Default::default());
    take(&node, journal, permit, change, open_claim).await
}

async fn slot_if_soon(node: &Node, saga: &str) -> Option<Slot> {
    let room = node.admission.room(saga);
    match room.slots.try_take() {
        None if !room.slot_backlog.is_blocked() => timeout(PATIENCE, room.slots.take()).await.ok(),
        slot => slot,
    }
}

/// Takes the saga that has `place` in a queue of `graph`, unless it has left that meanwhile.
pub(super) async fn claim_queued(
    node: Arc<Node>,
    graph: GraphId,
    place: Place,
    pass: Pass,
    active: ActiveGuard,
) -> Option<()> {
    let slots = &node.admission.room(&node.catalog.definition(graph)?.graph.name).slots;
    let mut permit = RunPermit::new(active, None, Default::default());
    if !matches!(pass, Pass::Listener(_)) {
        permit.slot = Some(node.tasks.draining.unless_set(slots.take()).await?);
    }
    match pass {
        Pass::Slots(waiting) => drop(waiting),
        Pass::Listener(slot) => permit.listener_slot = Some(slot),
        Pass::Service(service) => permit.service = Some(service),
    }
    let loaded = permit.during(pin!(node.journals.load_to_append(&place.saga_id))).await;
    match loaded {
        Ok(journal) if journal.instance.places().contains(&place) => {
            take(&node, journal, permit, Change::Custody, OpenClaim::default()).await
        }
        Err(Error::Encryption { id, cause }) => {
            drop(permit);
            unreadable::leave_for_key(&node, &id, Found::Queued(place), &cause).await
        }
        loaded => {
            drop(permit);
            abandoned_places::delete_if_abandoned(&node, place, loaded).await
        }
    }
}

/// Waits for memory and for the quarantine, commits `change`, and runs the saga.
async fn take(
    node: &Arc<Node>,
    journal: Arc<Journal>,
    mut permit: RunPermit,
    change: Change,
    mut open_claim: OpenClaim,
) -> Option<()> {
    let (admission, draining) = (&node.admission, &node.tasks.draining);
    let saga = &journal.instance;
    let bytes = admission.bytes_for(journal.state_size());
    permit.memory = match admission.running_bytes.try_reserve(bytes) {
        Some(memory) => memory,
        // Nothing waits for memory with a slot in hand, since those who hold memory need slots.
        None => {
            let had_slot = permit.slot.take().is_some();
            open_claim.set_aside();
            let memory = draining.unless_set(admission.running_bytes.reserve(bytes)).await?;
            if had_slot {
                let slots = &admission.room(&saga.graph.name).slots;
                permit.slot = Some(draining.unless_set(slots.take()).await?);
            }
            memory
        }
    };
    let mut quarantine = None;
    // Wait before recording the crash. If another suspect kills this node meanwhile, that must not
    // count against this saga.
    if let isolation @ (Isolation::Suspect(_) | Isolation::Alone) = Isolation::of(saga) {
        permit.slot = None;
        open_claim.set_aside();
        let admitted = admission.quarantine(&saga.graph.name, isolation, node.settings.lease);
        let (entered, slot) = draining.unless_set(admitted).await?;
        quarantine = Some(entered);
        permit.slot = Some(slot);
    }
    let id = saga.id.clone();
    let mut driver = Driver::new(node, permit, journal)?;
    driver.quarantine = quarantine;
    open_claim.during(driver.commit(change)).await.ok()?;
    admission.active.mark_claimed(&id);
    drop(open_claim);
    driver.run().await;
    Some(())
}

/// The saga, if it is still as the dispatcher found it.
async fn if_unchanged(
    node: &Node,
    claim: &Claim,
    loaded: Result<Arc<Journal>, Error>,
) -> Option<Arc<Journal>> {
    let journal = match loaded {
        Ok(journal) => journal,
        Err(Error::Corrupt { reason, .. }) => {
            unreadable::park(node, &claim.id, reason).await;
            return None;
        }
        Err(Error::Encryption { cause, .. }) => {
            unreadable::leave_for_key(node, &claim.id, Found::Claimable(claim.owner), &cause).await;
            return None;
        }
        Err(_) => return None,
    };
    let saga = &journal.instance;
    let is_due = saga.owner.is_some()
        || saga.declined == Some(Declined::NoKey)
        || saga.due().is_some_and(|due| due <= node.clock.now());
    if !is_due {
        node.schedule(saga);
    }
    (is_due && saga.owner == claim.owner).then_some(journal)
}
