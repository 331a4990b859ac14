//! Takes one saga that the dispatcher found, by appending to its journal.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use super::open_claims::OpenClaim;
use crate::{
    engine::{
        admission::{ActiveGuard, Isolation, RunPermit},
        driver::Driver,
        error::Error,
        journal::{Journal, record, unreadable},
        node::Node,
    },
    model::{entry::Change, ids::SagaId, status::Status},
    store::{Append, Claim, Projection, Query, ReadFrom, Write, filter::Filter},
};

/// Sets `progressed` once it has read the saga, unless that is one that this release cannot read.
pub(super) async fn claim_and_run(
    node: Arc<Node>,
    claim: Claim,
    active: ActiveGuard,
    mut open_claim: OpenClaim,
    progressed: Arc<AtomicBool>,
) -> Option<()> {
    let draining = &node.tasks.draining;
    let mut slot = draining.unless_set(node.admission.slot()).await?;
    let loaded = open_claim.during(node.journals.load_to_append(&claim.id)).await;
    progressed.fetch_or(!matches!(loaded, Err(Error::TooNew(_))), Relaxed);
    let journal = open_claim.during(if_unchanged(&node, &claim, loaded)).await?;
    let saga = &journal.instance;
    let isolation = Isolation::after(if saga.running { saga.recoveries + 1 } else { 0 });
    let admission = &node.admission;
    let room = admission.room_for(journal.state_size());
    let memory = match admission.running_bytes.try_reserve(room) {
        Some(memory) => memory,
        // Nothing waits for memory with a slot in hand, since those who hold memory need slots.
        None => {
            drop(slot);
            open_claim.set_aside();
            let memory = draining.unless_set(admission.running_bytes.reserve(room)).await?;
            slot = draining.unless_set(admission.slot()).await?;
            memory
        }
    };
    let mut quarantine = None;
    // Wait before recording the crash. If another suspect kills this node meanwhile, that must not
    // count against this saga.
    if matches!(isolation, Isolation::Suspect(_) | Isolation::Alone) {
        drop(slot);
        open_claim.set_aside();
        let admitted = admission.quarantine(isolation, node.settings.lease);
        let (entered, new_slot) = draining.unless_set(admitted).await?;
        quarantine = Some(entered);
        slot = new_slot;
    }
    let change = match claim.owner {
        Some(_) => Change::Recovered { park: isolation == Isolation::Parked },
        None => Change::Custody,
    };
    let mut driver = Driver::new(&node, RunPermit::new(active, slot, memory), journal)?;
    driver.quarantine = quarantine;
    open_claim.during(driver.commit(change)).await.ok()?;
    admission.active.mark_claimed(&claim.id);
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
