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

use super::{abandoned_places, open_claims::OpenClaim};
use crate::{
    engine::{
        admission::{ActiveGuard, Isolation, Pass, RunPermit, Slot},
        driver::Driver,
        error::Error,
        journal::{Journal, record, unreadable},
        node::Node,
    },
    model::{
        entry::{Change, Declined},
        ids::{GraphId, SagaId},
        status::Status,
    },
    store::{Append, Claim, Place, Projection, Query, ReadFrom, Write, filter::Filter},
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
            park_unreadable(node, &claim.id, reason).await;
            return None;
        }
        Err(_) => return None,
    };
    let saga = &journal.instance;
    let is_due = saga.owner.is_some() || saga.due().is_some_and(|due| due <= node.clock.now());
    if !is_due {
        node.schedule(saga);
    }
    (is_due && saga.owner == claim.owner).then_some(journal)
}

/// Stops a saga whose journal cannot be folded, and leaves every stored byte as it is.
pub(crate) async fn park_unreadable(node: &Node, id: &SagaId, reason: String) -> Option<()> {
    tracing::error!(saga.id = %id, reason, "a saga's journal is damaged; it is parked");
    let head = node.journals.records(id, ReadFrom::Position(0)).await.ok()?.pop()?;
    let query = Query::from(&Filter::default().id(id.clone()));
    let row = node.call_store(node.store.list(&query)).await.ok()?.pop()?;
    let at = node.clock.now();
    let entry = unreadable(reason, at);
    let projection = Projection {
        status: Status::FailedManual,
        waiting: false,
        owner: None,
        needs: None,
        due_at: None,
        settled: false,
        updated_at: at,
        ..row.projection
    };
    let record = record(head.seq.checked_add(1)?, &entry, None);
    let append = Append {
        saga_id: id.clone(),
        record,
        predecessor: Some(head.id),
        identity: None,
        projection: Some(projection),
    };
    let write = Write { appends: vec![append], ..Write::default() };
    node.journals.commit(Arc::new(write)).await.ok().map(drop)
}
