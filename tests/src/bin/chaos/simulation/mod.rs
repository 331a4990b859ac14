//! Real engines in one thread and in virtual time, over a database that fails in every way.
//!
//! Everything is drawn from one seed, so a run that fails can be repeated exactly.

mod database;
mod faults;
mod nodes;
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

use futures_util::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use saga_core::{Engine, testing::SeededRandomness};
use saga_tests::cluster::PlaceOrder;
use tokio::time::{sleep, timeout};

use self::{
    database::Database,
    faults::{Fault, World},
    nodes::Cluster,
};
use crate::{
    Args, audit, customer,
    ledger::{Ledger, Loss},
};

/// The longest time between two bursts of orders, each of which meets a fault.
const BURST_INTERVAL: Duration = Duration::from_secs(12);
/// How long after the last burst every order must be over.
const DEADLINE: Duration = Duration::from_secs(120);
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
    let cluster = Cluster::boot(&database, args.nodes.get(), participants, &mut random).await;
    let world = World::new(&database, &cluster, &ledger);
    let mut totals = Totals::default();

    let (orders, strikes) = (FuturesUnordered::new(), FuturesUnordered::new());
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
        }
        if args.faults > 0 {
            let strike = faults::draw(burst, at, &mut random);
            *totals.faults.entry(strike.fault).or_default() += 1;
            strikes.push(world.land(strike));
        }
    }
    let traffic = async { tokio::join!(orders.count(), strikes.count()) };
    if timeout(at + DEADLINE, traffic).await.is_err() {
        totals.violations.push("liveness: some orders were not over in time".to_owned());
    }

    let client = Engine::builder(database.primary()).declare::<PlaceOrder>().build().await;
    let client = client.expect("the store is well");
    drop(timeout(DEADLINE, audit::until_settled(&ledger, &client)).await);
    totals.violations.extend(cluster.shut_down().await);
    let stored = audit::stored(&client).await.expect("the store is well");
    let max_rows = MAX_ROWS + MAX_ROWS_PER_FAULT * args.faults as u32;
    totals.violations.extend(audit::check_journals(&client, stored.keys(), max_rows).await);
    totals.violations.extend(audit::audit(&ledger, ledger.accounts.len(), &stored));
    totals.sagas = stored.len();
    let accounts = ledger.accounts.iter();
    totals.orders_with_loss = accounts.filter(|it| it.facts.lock().loss != Loss::Nothing).count();
    for saga in stored.values() {
        let mut hasher = DefaultHasher::new();
        (&saga.id, saga.status, saga.updated_at.since(saga.created_at)).hash(&mut hasher);
        totals.digest ^= hasher.finish();
    }
    totals
}
