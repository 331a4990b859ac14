//! Polls the store for sagas that are due or whose owner has died, a page at a time.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use futures_util::FutureExt;
use tokio::{sync::Semaphore, time::sleep};

use super::claim::claim_and_run;
use crate::{
    engine::{node::Node, outage::Outage},
    store::{Claim, Claimable},
};

const PAGE: usize = 1024;

/// Takes the sagas that have no owner as they become due.
pub(crate) async fn run_due(node: Arc<Node>) {
    let poller = Poller::new(node.clone());
    while !node.tasks.draining.is_set() {
        let page = poller.fetch(|| Claimable::DueBy(node.clock.now() + node.settings.poll)).await;
        let is_full = page.len() == PAGE;
        let now = node.clock.now();
        let (mut due, upcoming): (Vec<_>, Vec<_>) =
            page.into_iter().partition(|claim| claim.due_at <= now);
        if due.len() == PAGE {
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
            let is_full = page.len() == PAGE;
            // Ask again, because the fetch may have waited through an outage.
            if node.lease.may_take_over() && poller.claim_all(page).await && is_full {
                continue;
            }
        }
        sleep(node.settings.heartbeat()).await;
    }
}

struct Poller {
    node: Arc<Node>,
    outage: Outage,
    /// One permit for each claim of the page that has not been committed or given up.
    open_claims: Arc<Semaphore>,
}

impl Poller {
    fn new(node: Arc<Node>) -> Self {
        Self { node, outage: Outage::default(), open_claims: Arc::new(Semaphore::new(PAGE)) }
    }

    async fn fetch(&self, which: impl Fn() -> Claimable) -> Vec<Claim> {
        let node = &self.node;
        self.outage.retry(|| node.store.claimable(&node.catalog.runnable, which(), PAGE)).await
    }

    /// Takes a long backlog from both ends, so that new starts and callbacks do not wait for all of it.
    async fn mix_with_latest(&self, oldest: Vec<Claim>) -> Vec<Claim> {
        let latest = self.fetch(|| Claimable::LatestDueBy(self.node.clock.now())).await;
        latest.into_iter().zip(oldest).flat_map(<[Claim; 2]>::from).take(PAGE).collect()
    }

    /// Returns whether the next page may differ. It waits for the claims, or that would list them again.
    async fn claim_all(&self, page: Vec<Claim>) -> bool {
        let node = &self.node;
        let progressed = Arc::new(AtomicBool::new(false));
        for claim in page {
            let Some(active) = node.admission.active.insert(&claim.id) else { continue };
            let Ok(open) = self.open_claims.clone().acquire_owned().await else { break };
            node.tasks.spawn(
                claim_and_run(node.clone(), claim, active, open, progressed.clone()).map(drop),
            );
        }
        drop(self.open_claims.acquire_many(PAGE as u32).await);
        progressed.load(Relaxed)
    }
}
