//! Real engines in one thread and in virtual time, over a database that fails in every way.
//!
//! Everything is drawn from one seed, so a run that fails can be repeated exactly.

mod baskets;
mod calls;
mod database;
mod deploys;
mod faults;
mod nodes;
mod reaching;
mod transfers;
mod watched;

use std::{
    cell::Cell,
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use saga_core::{
    Engine,
    store::{QueueScope, Store},
    testing::SeededRandomness,
};
use saga_tests::{cluster::PlaceOrder, delivery::Deliver, market};
use tokio::time::{sleep, timeout};

use self::{
    baskets::Buyers,
    database::Database,
    deploys::Office,
    faults::{Fault, World},
    nodes::{Cluster, Services},
    reaching::Senders,
    transfers::Bank,
};
use crate::{
    Args, audit, customer,
    ledger::{Ledger, Loss},
};

/// The longest time between two bursts of orders, each of which meets a fault.
const BURST_INTERVAL: Duration = Duration::from_secs(12);
/// How long after the last burst every order must be over.
const DEADLINE: Duration = Duration::from_secs(120);
const ORDERS_PER_BASKET: u64 = 10;
const ORDERS_PER_CLAIM: u64 = 3;
const ORDERS_PER_PARCEL: u64 = 4;
const ORDERS_PER_TRANSFER: u64 = 2;
/// How long the nodes wait for a listener that is gone, and then for their next look at its sagas.
const LISTENER_ABSENCE: Duration = Duration::from_mins(6);
/// An order needs fewer rows than this, and each fault may add a few.
const MAX_ROWS: u32 = 40;
const MAX_ROWS_PER_FAULT: u32 = 4;

thread_local! {
    /// tokio would only end the task that panics, and the run might still come out right.
    static PANICKED: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
struct Totals {
    sagas: usize,
    orders_with_loss: usize,
    faults: BTreeMap<Fault, u64>,
    /// Of the store's last contents, to show that a seed repeats.
    digest: u64,
    violations: Vec<String>,
}

/// Returns the violations, each with its seed.
pub fn run_all(args: &Args, runs: u64) -> Vec<String> {
    let (next, totals) = (AtomicU64::new(0), Mutex::new(Totals::default()));
    let print_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        PANICKED.set(true);
        print_panic(panic);
    }));
    let work = || {
        while let Some(run) = Some(next.fetch_add(1, Relaxed)).filter(|run| *run < runs) {
            let seed = args.seed + run;
            let _randomness = SeededRandomness::new(seed);
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            let runtime = runtime.enable_time().start_paused(true).build().expect("a runtime");
            let mut run = runtime.block_on(run_one(args, seed));
            if PANICKED.take() {
                run.violations.insert(0, "a task panicked".to_owned());
            }
            let mut totals = totals.lock();
            totals.sagas += run.sagas;
            totals.orders_with_loss += run.orders_with_loss;
            totals.digest ^= run.digest;
            run.faults
                .iter()
                .for_each(|(fault, times)| *totals.faults.entry(*fault).or_default() += times);
            totals
                .violations
                .extend(run.violations.iter().take(3).map(|what| format!("--seed {seed}: {what}")));
        }
    };
    std::thread::scope(|threads| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        (0..cores).for_each(|_| drop(threads.spawn(work)));
    });
    let Totals { sagas, orders_with_loss, faults, digest, violations } = totals.into_inner();
    println!("{runs} runs, {sagas} sagas with their branches, digest {digest:016x}");
    println!("{} faults: {faults:?}", faults.values().sum::<u64>());
    println!("{orders_with_loss} orders lost commits in a failover");
    violations
}

async fn run_one(args: &Args, seed: u64) -> Totals {
    let mut random = StdRng::seed_from_u64(seed);
    let ledger = Ledger::new(args.sagas.get(), &mut random);
    let database = Arc::new(Database::new(StdRng::from_rng(&mut random)));
    let participants = ledger.participants(&mut random);
    let (office, bank, buyers) = (Office::default(), Bank::default(), Buyers::default());
    let market = buyers.market.clone();
    let services = Services { participants, office: office.clone(), bank: bank.clone(), market };
    let cluster = Cluster::boot(&database, args.nodes.get(), services, &mut random).await;
    let world = World::new(&database, &cluster, &ledger);
    let mut totals = Totals::default();

    let (orders, claims, strikes) =
        (FuturesUnordered::new(), FuturesUnordered::new(), FuturesUnordered::new());
    let senders = Senders::default();
    let (parcels, transfers, baskets) =
        (FuturesUnordered::new(), FuturesUnordered::new(), FuturesUnordered::new());
    let mut at = Duration::ZERO;
    for burst in ledger.accounts.chunks(ledger.accounts.len().div_ceil(args.faults.max(1) as usize))
    {
        at += BURST_INTERVAL.mul_f64(random.random());
        for account in burst {
            let (world, delay) = (&world, at + Duration::from_millis(random.random_range(0..300)));
            orders.push(async move {
                sleep(delay).await;
                customer::place(account, world.cluster).await;
                world.close(account.number);
            });
            if account.number % ORDERS_PER_PARCEL == 0 {
                let send = senders.send(world.cluster, account.number, random.random());
                parcels.push(async move {
                    sleep(delay).await;
                    send.await;
                });
            }
            if account.number % ORDERS_PER_TRANSFER == 0 {
                let transfer = bank.transfer(world.cluster, account.number, random.random());
                transfers.push(sleep(delay).then(|()| transfer));
            }
            if account.number % ORDERS_PER_BASKET == 0 {
                let basket = buyers.buy(world.cluster, account.number, random.random());
                baskets.push(sleep(delay).then(|()| basket));
            }
            if account.number % ORDERS_PER_CLAIM == 0 {
                let (office, review) =
                    (&office, BURST_INTERVAL.mul_f64(2.0 * random.random::<f64>()));
                claims.push(async move {
                    sleep(delay).await;
                    office.claim(world.cluster, account.number, review).await;
                });
            }
        }
        if args.faults > 0 {
            let strike = faults::draw(burst, at, &mut random);
            *totals.faults.entry(strike.fault).or_default() += 1;
            strikes.push(world.land(strike));
        }
    }
    let traffic = async {
        tokio::join!(
            orders.count(),
            claims.count(),
            parcels.count(),
            transfers.count(),
            baskets.count(),
            strikes.count()
        )
    };
    if timeout(at + DEADLINE, traffic).await.is_err() {
        totals.violations.push("liveness: some orders were not over in time".to_owned());
    }

    if random.random_ratio(1, 4) {
        office.remove_listeners();
    }
    cluster.deploy_last_release().await;

    let client = Engine::builder(database.primary())
        .declare::<PlaceOrder>()
        .declare::<Deliver>()
        .build()
        .await;
    let client = client.expect("the store is well");
    let has_lost_commits = totals.faults.contains_key(&Fault::Failover);
    match timeout(DEADLINE, senders.audit(&client, has_lost_commits)).await {
        Ok(Ok(violations)) => totals.violations.extend(violations),
        failure => totals.violations.push(format!("reaching: {failure:?}")),
    }
    if let failure @ (Err(_) | Ok(Err(_))) = timeout(DEADLINE, Bank::until_over(&client)).await {
        totals.violations.push(format!("locks: some transfers did not end: {failure:?}"));
    }
    totals.violations.extend(bank.audit(&world.lost.lock().await));
    match timeout(DEADLINE, buyers.audit(&client, &world.lost.lock().await)).await {
        Ok(Ok(violations)) => totals.violations.extend(violations),
        failure => totals.violations.push(format!("baskets: {failure:?}")),
    }
    drop(timeout(DEADLINE + LISTENER_ABSENCE, audit::until_settled(&ledger, &client)).await);
    totals.violations.extend(cluster.shut_down().await);
    let queues =
        database.primary().queues(QueueScope::All, "", 10).await.expect("the store is well");
    totals.violations.extend(queues.iter().map(|queue| format!("left behind: {queue:?}")));
    let mut stored = audit::stored(&client).await.expect("the store is well");
    let unfinished = client.inspector().unfinished().await.expect("the store is well");
    let unsettled = unfinished.into_iter().filter(|count| count.total > 0);
    totals.violations.extend(unsettled.map(|count| format!("unsettled: {count:?}")));
    let max_rows = MAX_ROWS + MAX_ROWS_PER_FAULT * args.faults as u32;
    totals.violations.extend(audit::check_journals(&client, stored.keys(), max_rows).await);
    totals.sagas = stored.len();
    let claims: BTreeMap<_, _> = stored.extract_if(|_, saga| saga.saga == deploys::NAME).collect();
    stored.retain(|_, saga| {
        let name = saga.saga.as_str();
        !reaching::NAMES.contains(&name)
            && !market::NAMES.contains(&name)
            && name != transfers::NAME
    });
    totals.violations.extend(office.audit(claims.values(), has_lost_commits));
    totals.violations.extend(audit::audit(&ledger, ledger.accounts.len(), &stored));
    let accounts = ledger.accounts.iter();
    totals.orders_with_loss = accounts.filter(|it| it.facts.lock().loss != Loss::Nothing).count();
    for saga in stored.values().chain(claims.values()) {
        let mut hasher = DefaultHasher::new();
        (&saga.id, saga.status, saga.updated_at.since(saga.created_at)).hash(&mut hasher);
        totals.digest ^= hasher.finish();
    }
    totals
}
