//! Polls the store for sagas that are due, or that no node runs any more, a page at a time.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use futures_util::FutureExt;
use tokio::time::{sleep, timeout};

use super::{
    claim::claim_due,
    open_claims::{OpenClaims, PAGE},
};
use crate::{
    engine::{node::Node, outage::Outage},
    store::{Claim, Claimable},
};

/// Takes the sagas that have no owner as they become due.
pub(crate) async fn run_due(node: Arc<Node>) {
    let poller = Poller::new(node.clone());
    while !node.tasks.draining.is_set() {
        let page = poller.fetch(|| Claimable::DueBy(node.clock.now() + node.settings.poll)).await;
        let is_full = page.len() >= PAGE;
        let now = node.clock.now();
        let (mut due, upcoming): (Vec<_>, Vec<_>) =
            page.into_iter().partition(|claim| claim.due_at <= now);
        if due.len() >= PAGE {
            due = poller.mix_with_latest(due).await;
        }
        let claimed_any = poller.claim_all(due).await;
        match upcoming.first() {
            Some(next) => node.wakeups.dispatch_at(next.due_at),
            None if is_full && claimed_any => continue,
            None => {}
        }
        node.wakeups.next_poll(&node.clock, node.settings.poll).await;
    }
}

/// Takes over the sagas of nodes whose lease has run out.
pub(crate) async fn run_orphaned(node: Arc<Node>) {
    let poller = Poller::new(node.clone());
    while !node.tasks.draining.is_set() {
        if node.lease.may_take_over() {
            let page = poller.fetch(|| Claimable::Orphaned).await;
            let is_full = page.len() >= PAGE;
            // Ask again, because the fetch may have waited through an outage.
            if node.lease.may_take_over() && poller.claim_all(page).await && is_full {
                continue;
            }
        }
        sleep(node.settings.heartbeat() / 2).await;
    }
}

/// Takes back the sagas that are stored as this node's, and that it does not have. The database may
/// have lost the commit that let one go. No other node would take it while this one lives.
pub(crate) async fn run_owned(node: Arc<Node>) {
    let poller = Poller::new(node.clone());
    while !node.tasks.draining.is_set() {
        let interval = node.settings.lease.min(node.settings.call_timeout());
        drop(timeout(interval, node.wakeups.dropped_saga.notified()).await);
        while let Some(me) = node.lease.current().filter(|_| !node.tasks.draining.is_set()) {
            let size = PAGE + node.admission.active.len();
            let page = poller.fetch_up_to(size, || Claimable::OwnedBy(me)).await;
            let is_full = page.len() == size;
            if !(poller.claim_all(page).await && is_full) {
                break;
            }
        }
        // Many drivers may drop their sagas at once, and one poll finds them all.
        sleep(node.settings.poll.min(interval)).await;
    }
}

pub(super) struct Poller {
    node: Arc<Node>,
    outage: Arc<Outage>,
    open_claims: OpenClaims,
    /// Whether it has checked that this node can run the declined sagas that it claims.
    takes_declined: bool,
}

impl Poller {
    fn new(node: Arc<Node>) -> Self {
        Self {
            outage: node.outages.add(),
            node,
            open_claims: OpenClaims::new(),
            takes_declined: false,
        }
    }

    pub fn of_declined(node: Arc<Node>) -> Self {
        Self { takes_declined: true, ..Self::new(node) }
    }

    async fn fetch(&self, which: impl Fn() -> Claimable) -> Vec<Claim> {
        self.fetch_up_to(self.open_claims.page_size(), which).await
    }

    pub async fn fetch_up_to(&self, size: usize, which: impl Fn() -> Claimable) -> Vec<Claim> {
        let node = &self.node;
        node.retry(&self.outage, || node.store.claimable(&node.catalog.runnable, which(), size))
            .await
    }

    /// Takes a long backlog from both ends, so that new starts and callbacks do not wait for all of it.
    async fn mix_with_latest(&self, oldest: Vec<Claim>) -> Vec<Claim> {
        let latest = self.fetch(|| Claimable::LatestDueBy(self.node.clock.now())).await;
        let mixed = latest.into_iter().zip(oldest).flat_map(<[Claim; 2]>::from);
        mixed.filter(|claim| !self.node.admission.active.contains(&claim.id)).take(PAGE).collect()
    }

    /// Returns whether the next page may differ. It waits for the claims, or that would list them again.
    pub async fn claim_all(&self, page: Vec<Claim>) -> bool {
        let node = &self.node;
        let progressed = Arc::new(AtomicBool::new(false));
        for claim in page {
            let Some(active) = node.admission.active.insert_candidate(&claim.id) else { continue };
            let open = self.open_claims.open().await;
            node.tasks.spawn(
                claim_due(
                    node.clone(),
                    claim,
                    self.takes_declined,
                    active,
                    open,
                    progressed.clone(),
                )
                .map(drop),
            );
        }
        self.open_claims.settled().await;
        progressed.load(Relaxed)
    }
}
