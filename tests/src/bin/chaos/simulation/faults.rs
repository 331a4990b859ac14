//! What goes wrong in a simulation. Faults may overlap.

use std::{collections::BTreeSet, ops::Range, time::Duration};

use futures_util::future::join_all;
use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};
use saga_core::{Engine, Error, Refusal, operate::HoldExit};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep},
};

use super::{
    database::{BadRows, Database, Network, State},
    deploys::RELEASES,
    nodes::{Cluster, Host},
    watched::Watched,
};
use crate::ledger::{Account, Ledger};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Kill,
    /// Like a kill, it may bring another release.
    Redeploy,
    Freeze,
    /// One node's calls never return.
    Silence,
    Down,
    ReadOnly,
    LostReplies,
    /// A lagging replica is promoted.
    Failover,
    /// One order's rows fail or block, until every other order is over.
    BadRows,
    /// An operator holds what orders it can, and releases them.
    Holds,
}

const ALL: [Fault; 12] = {
    use Fault::*;
    [
        Kill,
        Redeploy,
        Redeploy,
        Freeze,
        Silence,
        Down,
        ReadOnly,
        LostReplies,
        Failover,
        Failover,
        BadRows,
        Holds,
    ]
};

pub struct Strike<'a> {
    pub fault: Fault,
    at: Duration,
    duration: Duration,
    /// How far the replica is behind.
    lag: Duration,
    node: usize,
    /// What the node has when it is next replaced.
    release: usize,
    burst: &'a [Account],
    order: u64,
    bad_rows: BadRows,
}

/// A fault that strikes while the orders of `burst`, which begins at `at`, are running.
pub fn draw<'a>(burst: &'a [Account], at: Duration, random: &mut StdRng) -> Strike<'a> {
    // As often shorter than a lease as longer.
    let longest = if random.random() { 1_000 } else { 15_000 };
    Strike {
        fault: *ALL.choose(random).expect("there are faults"),
        at: at + Duration::from_millis(random.random_range(0..500)),
        duration: Duration::from_millis(random.random_range(0..longest)),
        lag: Duration::from_millis(random.random_range(1..300)),
        node: random.random::<u8>().into(),
        release: random.random_range(0..RELEASES.len()),
        burst,
        order: burst.choose(random).expect("a burst has orders").number,
        bad_rows: BadRows { reads_too: random.random(), block: random.random() },
    }
}

pub struct World<'a> {
    database: &'a Database,
    pub cluster: &'a Cluster,
    ledger: &'a Ledger,
    open_orders: Watched<BTreeSet<u64>>,
    /// The times whose commits were lost. There is one replica, so a failover holds the lock.
    pub lost: Mutex<Vec<Range<Instant>>>,
}

impl<'a> World<'a> {
    pub fn new(database: &'a Database, cluster: &'a Cluster, ledger: &'a Ledger) -> Self {
        let open_orders = Watched::new(ledger.accounts.iter().map(|it| it.number).collect());
        Self { database, cluster, ledger, open_orders, lost: Mutex::default() }
    }

    pub fn close(&self, order: u64) {
        self.open_orders.change(|open| _ = open.remove(&order));
    }

    /// Does the damage, and returns once it is repaired.
    pub async fn land(&self, strike: Strike<'_>) {
        let Strike { duration, .. } = strike;
        let host = &self.cluster.hosts[strike.node % self.cluster.hosts.len()];
        sleep(strike.at).await;
        host.next_release.set(strike.release);
        match strike.fault {
            Fault::Kill => host.replace(None, duration).await,
            Fault::Redeploy => host.replace(Some(strike.lag), duration).await,
            Fault::Freeze => cut_off(host, |network| &mut network.frozen, duration).await,
            Fault::Silence => cut_off(host, |network| &mut network.silent, duration).await,
            Fault::Down => self.fail(|state| &mut state.down, duration).await,
            Fault::ReadOnly => self.fail(|state| &mut state.read_only, duration).await,
            Fault::LostReplies => self.fail(|state| &mut state.losing_replies, duration).await,
            Fault::Failover => self.fail_over(strike.lag, duration).await,
            Fault::BadRows => self.spoil_rows(strike.order, strike.bad_rows).await,
            Fault::Holds => {
                _ = join_all(strike.burst.iter().map(|it| self.hold(it, duration))).await
            }
        }
    }

    async fn fail(&self, count: fn(&mut State) -> &mut u32, duration: Duration) {
        *count(&mut self.database.0.lock()) += 1;
        sleep(duration).await;
        *count(&mut self.database.0.lock()) -= 1;
    }

    async fn fail_over(&self, lag: Duration, outage: Duration) {
        let mut lost_times = self.lost.lock().await;
        lost_times.push(Instant::now()..Instant::now() + lag);
        let replica = self.database.primary().copy();
        self.database.0.lock().unreplicated = Some(Default::default());
        sleep(lag).await;
        let lost = {
            let mut state = self.database.0.lock();
            state.primary = replica;
            state.unreplicated.take().unwrap_or_default()
        };
        for (order, loss) in lost {
            self.ledger.accounts[order as usize].record_loss(loss);
        }
        self.fail(|state| &mut state.down, outage).await;
    }

    async fn spoil_rows(&self, order: u64, how: BadRows) {
        self.database.0.lock().bad_rows.insert(order, how);
        let only_spoilt_are_left = |open: &BTreeSet<u64>| {
            let state = self.database.0.lock();
            open.iter().all(|order| state.bad_rows.contains_key(order))
        };
        self.open_orders.until(only_spoilt_are_left).await;
        self.database.0.change(|state| state.bad_rows.clear());
    }

    /// Takes the hold over each time, as the answer to an earlier call may have been lost.
    async fn hold(&self, account: &Account, duration: Duration) {
        let Some(id) = account.facts.lock().started.clone() else { return };
        let hold_and_release = async |engine: Engine| {
            let operator = engine.operator("ops");
            let token = match operator.take_over(&id, "a look").await {
                Err(
                    Error::Refused(Refusal::Running | Refusal::Finished(_)) | Error::NotFound(_),
                ) => {
                    return Ok(());
                }
                held => held?,
            };
            sleep(duration).await;
            operator.end_hold(&id, &token, HoldExit::Release, "all is well").await.map(drop)
        };
        self.cluster.call_until_answered(hold_and_release).await;
    }
}

async fn cut_off(host: &Host, count: fn(&mut Network) -> &mut u32, duration: Duration) {
    host.network.change(|network| *count(network) += 1);
    sleep(duration).await;
    host.network.change(|network| *count(network) -= 1);
}
