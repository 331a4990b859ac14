//! Finds the sagas that are due or orphaned, and claims them a bounded page at a time.

use std::{sync::Arc, time::Duration};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep, timeout},
};

use super::{
    batcher::until_it_works,
    driver::Driver,
    error::Error,
    health::Outage,
    journal::{Journal, record},
    node::Node,
    presence::Presence,
    seat::Seat,
};
use crate::{
    model::{
        entry::{Change, Custody, Entry},
        ids::SagaId,
        status::Status,
        time::Timestamp,
    },
    store::{Append, Claim, Claimable, Projection, Write, query::Filter},
};

const PAGE: u32 = 1024;
/// After this many crashes in a row, a saga takes turns with others like it.
const SUSPECT: u32 = 2;
/// After this many, it runs with no other saga beside it.
const ALONE: u32 = 3;
/// At this many, it is parked.
const PARKED: u32 = 5;

/// Tells the dispatcher of work that this node has just made due, ahead of the next poll.
#[derive(Default)]
pub(super) struct Alarm {
    earliest: Mutex<Option<Timestamp>>,
    /// When a start was last handed to a transaction whose commit the engine will not see.
    expecting_since: Mutex<Option<Instant>>,
    moved: Notify,
}

impl Alarm {
    pub fn set(&self, at: Timestamp) {
        let mut earliest = self.earliest.lock();
        if earliest.is_none_or(|earliest| at < earliest) {
            *earliest = Some(at);
            self.moved.notify_one();
        }
    }

    /// Polls soon, and then less and less often.
    pub fn expect_work(&self) {
        *self.expecting_since.lock() = Some(Instant::now());
        self.moved.notify_one();
    }

    async fn wait(&self, node: &Node) {
        let mut next_poll = node.clock.now() + node.settings.poll;
        loop {
            if let Some(since) = *self.expecting_since.lock() {
                let soon = (since.elapsed() / 2).max(Duration::from_millis(5));
                next_poll = next_poll.min(node.clock.now() + soon);
            }
            let at = self.earliest.lock().map_or(next_poll, |earliest| earliest.min(next_poll));
            let left = node.clock.until(at);
            if left.is_zero() || timeout(left, self.moved.notified()).await.is_err() {
                // The poll that follows looks ahead, and sets the alarm again.
                *self.earliest.lock() = None;
                return;
            }
        }
    }
}

pub(super) async fn run(node: Arc<Node>) {
    let (room, outage) = (Arc::new(Semaphore::new(PAGE as usize)), Outage::default());
    while !node.draining.is_thrown() {
        let horizon = || Claimable::DueBy(node.clock.now() + node.settings.poll);
        let page = fetch(&node, &outage, horizon).await;
        let (full, now) = (page.len() == PAGE as usize, node.clock.now());
        let (mut due, ahead): (Vec<_>, Vec<_>) =
            page.into_iter().partition(|claim| claim.due_at <= now);
        if due.len() == PAGE as usize {
            due = from_both_ends(&node, &outage, due).await;
        }
        let claimed = claim_all(&node, due, &room).await;
        match ahead.first() {
            Some(next) => node.alarm.set(next.due_at),
            None if full && claimed => continue,
            None => {}
        }
        node.alarm.wait(&node).await;
    }
}

/// A long backlog must not hold up the starts and callbacks that arrive while it drains.
async fn from_both_ends(node: &Node, outage: &Outage, oldest: Vec<Claim>) -> Vec<Claim> {
    let latest = fetch(node, outage, || Claimable::LatestDueBy(node.clock.now())).await;
    latest.into_iter().zip(oldest).flat_map(<[Claim; 2]>::from).take(PAGE as usize).collect()
}

/// Takes over the sagas of nodes whose lease has run out.
pub(super) async fn recover(node: Arc<Node>) {
    let (room, outage) = (Arc::new(Semaphore::new(PAGE as usize)), Outage::default());
    while !node.draining.is_thrown() {
        let mut more = node.lease.may_take_over();
        if more {
            let page = fetch(&node, &outage, || Claimable::Orphaned).await;
            // The answer may have waited out an outage.
            let page = if node.lease.may_take_over() { page } else { Vec::new() };
            more = (page.len() == PAGE as usize) & claim_all(&node, page, &room).await;
        }
        if !more {
            sleep(node.settings.heartbeat()).await;
        }
    }
}

async fn fetch(node: &Node, outage: &Outage, which: impl Fn() -> Claimable) -> Vec<Claim> {
    let page = || node.store.claimable(&node.catalog.runnable, which(), PAGE as usize);
    until_it_works(outage, page).await
}

/// Returns once the page is claimed, since until then the store would list the same sagas again.
async fn claim_all(node: &Arc<Node>, page: Vec<Claim>, room: &Arc<Semaphore>) -> bool {
    let mut any = false;
    for claim in page {
        let Some(presence) = node.present.enter(&claim.id) else { continue };
        let Ok(ticket) = room.clone().acquire_owned().await else { break };
        let ours = node.clone();
        node.spawn(take(ours, claim, presence, ticket).map(drop));
        any = true;
    }
    drop(room.acquire_many(PAGE).await);
    any
}

async fn take(
    node: Arc<Node>,
    claim: Claim,
    presence: Presence,
    ticket: OwnedSemaphorePermit,
) -> Option<()> {
    let slot = || node.draining.unless_thrown(node.slots.clone().acquire_owned());
    let mut held = Some(slot().await?.ok()?);
    let journal = load(&node, &claim).await?;
    let saga = &journal.instance;
    let crashes = if saga.running { saga.recoveries + 1 } else { 0 };
    let (mut ticket, mut quarantine) = (Some(ticket), None);
    // The crash is counted only once it is this saga's turn, so that those who wait are not blamed.
    if (SUSPECT..PARKED).contains(&crashes) {
        (held, ticket) = (None, None);
        let turn = node.draining.unless_thrown(node.quarantine.clone().lock_owned()).await?;
        held.replace(slot().await?.ok()?);
        let others = if crashes >= ALONE { node.settings.concurrency - 1 } else { 0 };
        let others = timeout(node.settings.lease, node.slots.clone().acquire_many_owned(others));
        quarantine = Some((turn, others.await.ok().and_then(Result::ok)));
    }
    let change = match claim.owner {
        Some(_) => Change::Recovered { park: crashes >= PARKED },
        None => Change::Custody,
    };
    let mut driver = Driver::new(&node, Seat { presence, slot: held }, journal)?;
    driver.quarantine = quarantine;
    driver.commit(change).await.ok()?;
    drop(ticket);
    driver.run().await;
    Some(())
}

/// The saga, if it is still as the claim found it.
async fn load(node: &Node, claim: &Claim) -> Option<Arc<Journal>> {
    let journal = match node.load_to_write(&claim.id).await {
        Ok(journal) => journal,
        Err(Error::Corrupt { reason, .. }) => {
            return park_unreadable(node, &claim.id, reason).await.and(None);
        }
        Err(_) => return None,
    };
    let saga = &journal.instance;
    let due = saga.owner.is_some() || saga.due().is_some_and(|due| due <= node.clock.now());
    if !due {
        node.schedule(&journal);
    }
    (due && saga.owner == claim.owner).then_some(journal)
}

/// Stops a saga whose journal cannot be folded, and leaves every stored byte as it is.
async fn park_unreadable(node: &Node, id: &SagaId, reason: String) -> Option<()> {
    tracing::error!(saga.id = %id, reason, "a saga's journal is damaged; it is parked");
    let head = node.journals.ask((id.clone(), 0)).await.ok()?.last()?.seq;
    let row = node.store.list(&Filter::default().id(id.clone())).await.ok()?.pop()?;
    let (at, change) = (node.clock.now(), Change::Unreadable { reason });
    let entry = Entry { at, change, state: false, custody: Some(Custody::default()) };
    let projection = Projection {
        status: Status::FailedManual,
        waiting: false,
        owner: None,
        due_at: None,
        updated_at: at,
        ..row.projection
    };
    let record = record(head + 1, &entry, None);
    let append =
        Append { saga_id: id.clone(), record, identity: None, projection: Some(projection) };
    node.writer
        .ask(Arc::new(Write { appends: vec![append], ..Write::default() }))
        .await
        .ok()
        .map(drop)
}
