//! One run: places the orders while the faults strike, stops the nodes, and audits.

use std::{
    cell::Cell,
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::Context;
use futures_util::{StreamExt, future::join_all, stream};
use rand::{SeedableRng, rngs::StdRng};
use saga_core::{Engine, Status, operate::Summary};
use saga_store_seaorm::{SeaOrmStore, StoreOptions};
use saga_tests::{
    PATIENCE,
    cluster::{NodeSettings, OwnServer, PlaceOrder},
};
use sea_orm::ConnectionTrait;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use crate::{
    Args, audit, customer,
    faults::{self, Fault, Strike},
    fleet::Fleet,
    ledger::{Account, Facts, Ledger, Loss},
};

/// No saga needs this many, whatever it goes through.
const MAX_ROWS: u32 = 200;

/// Returns the violations.
pub async fn run(args: &Args) -> anyhow::Result<Vec<String>> {
    let mut random = StdRng::seed_from_u64(args.seed);
    let strikes = faults::schedule(args, &mut random)?;
    let ledger = Ledger::new(args.sagas.get(), &mut random);
    let mut server = None;
    let url = match &args.server {
        Some(name) => server.insert(OwnServer::start(name).await?).url(),
        None => args.store.as_deref().context("no database")?,
    };
    let prefix = format!("chaos_{:08x}_", rand::random::<u32>());
    let options = SeaOrmStore::options().table_prefix(&prefix);
    let settings = NodeSettings {
        url: url.to_owned(),
        prefix: Some(prefix.clone()),
        lease: Some(Duration::from_millis(args.lease_ms)),
        poll: Some(Duration::from_millis(100)),
        ..NodeSettings::default()
    };
    let program = args.upgrade_from.clone().map_or_else(std::env::current_exe, Ok)?;
    let fleet =
        Fleet::boot(&program, args.nodes.get(), &settings, &ledger.participants(&mut random))
            .await?;

    if let Some(first) = strikes.first() {
        first.prepare(server.as_ref()).await?;
    }
    let (began, progress) = (Instant::now(), Progress::default());
    let traffic = async {
        let orders = place_orders(args, &ledger, &fleet, &strikes, &progress);
        tokio::try_join!(orders, strike(&strikes, &ledger, &fleet, server.as_ref(), &progress))
    };
    let stall = tokio::select! {
        ended = traffic => ended.map(|_| None)?,
        () = progress.stalled() => Some(format!("hanging: no order has ended for {PATIENCE:?}")),
    };
    let took = began.elapsed();

    let store = options.clone().verify_only().connect(&settings.url).await?;
    let reader = Engine::builder(store.clone())
        .declare::<PlaceOrder>()
        .store_timeout(PATIENCE)
        .build()
        .await?;
    let mut violations = wind_down(&ledger, &fleet, &reader).await;
    violations.extend(stall);
    let stored = audit::stored(&reader).await?;
    let was_exposed = |saga: &&Summary| {
        let root = saga.root.as_ref().and_then(|root| stored.get(root)).unwrap_or(saga);
        let account =
            root.business_key.parse().ok().and_then(|order: usize| ledger.accounts.get(order));
        account.is_none_or(|account| account.facts.lock().loss != Loss::Nothing)
    };
    let exposed = stored.values().filter(was_exposed).map(|saga| &saga.id);
    violations.extend(audit::check_journals(&reader, exposed, MAX_ROWS).await);
    violations.extend(audit::audit(&ledger, *progress.placed.borrow() as usize, &stored));
    print_figures(&ledger, &strikes[..*progress.repaired.borrow()], stored.len(), took);
    if violations.is_empty() {
        drop_tables(&store, &options).await?;
    } else if server.is_none() {
        println!("the tables {prefix}* are left for you to look at");
    }
    Ok(violations)
}

#[derive(Default)]
struct Progress {
    placed: watch::Sender<u64>,
    repaired: watch::Sender<usize>,
    ended: Cell<u64>,
}

impl Progress {
    async fn stalled(&self) {
        let (mut ended, mut since) = (0, Instant::now());
        while since.elapsed() < PATIENCE {
            sleep(Duration::from_secs(1)).await;
            if self.ended.get() > ended {
                (ended, since) = (self.ended.get(), Instant::now());
            }
        }
    }
}

/// Orders and strikes wait for each other, so that every strike finds sagas running.
async fn place_orders(
    args: &Args,
    ledger: &Ledger,
    fleet: &Fleet,
    strikes: &[Strike],
    progress: &Progress,
) -> anyhow::Result<()> {
    let admitted = stream::iter(&ledger.accounts).then(async |account| {
        let before = strikes.partition_point(|strike| strike.holds_from <= account.number);
        drop(progress.repaired.subscribe().wait_for(|repaired| *repaired >= before).await);
        account
    });
    let place = async |account| {
        progress.placed.send_modify(|placed| *placed += 1);
        customer::place(account, fleet).await;
        progress.ended.update(|ended| ended + 1);
    };
    admitted.for_each_concurrent(args.in_flight.get(), place).await;
    Ok(())
}

async fn strike(
    strikes: &[Strike],
    ledger: &Ledger,
    fleet: &Fleet,
    server: Option<&OwnServer>,
    progress: &Progress,
) -> anyhow::Result<()> {
    let mut exposed = strikes.first().map_or_else(Vec::new, |first| exposed_to(first, ledger));
    for (number, strike) in strikes.iter().enumerate() {
        let account = &ledger.accounts[strike.order as usize];
        account.until(|facts| facts.started.is_some().then_some(())).await;
        sleep(strike.delay).await;
        strike.land(fleet, server).await?;
        if strike.fault == Fault::LaggingFailover {
            // The replica was whole when it was prepared. Any order that has run since may be hit.
            for (account, loss) in exposed.drain(..) {
                account.record_loss(loss);
            }
        }
        if let Some(next) = strikes.get(number + 1) {
            exposed = exposed_to(next, ledger);
            next.prepare(server).await?;
        }
        progress.repaired.send_modify(|repaired| *repaired += 1);
    }
    Ok(())
}

/// The orders that are not over, of those that may be placed before `strike` is repaired, and the
/// most that each could lose from now on.
fn exposed_to<'a>(strike: &Strike, ledger: &'a Ledger) -> Vec<(&'a Account, Loss)> {
    let exposure = |account: &'a Account| {
        let facts = account.facts.lock();
        audit::owed(&account.plan, &facts)?;
        Some((account, if facts.started.is_some() { Loss::Entries } else { Loss::Start }))
    };
    ledger.accounts[..strike.holds_from as usize].iter().filter_map(exposure).collect()
}

/// Once the orders are over, no saga may need a node, and no node may hold on to one.
async fn wind_down(ledger: &Ledger, fleet: &Fleet, reader: &Engine) -> Vec<String> {
    let mut violations = Vec::new();
    let mut calls = ledger.books.lock().calls;
    while timeout(PATIENCE, audit::until_settled(ledger, reader)).await.is_err() {
        // A slow machine still makes calls. Sagas that hang make none, and those that loop run out.
        let before = std::mem::replace(&mut calls, ledger.books.lock().calls);
        if calls == before || calls > u64::from(MAX_ROWS) * ledger.accounts.len() as u64 {
            violations.push("hanging: the store has sagas that are not settled".to_owned());
            break;
        }
    }
    let stop =
        fleet.hosts.iter().map(async |host| timeout(PATIENCE, host.node().shut_down()).await);
    for (node, stopped) in join_all(stop).await.into_iter().enumerate() {
        if !matches!(stopped, Ok(Ok(true))) {
            violations.push(format!("hanging: node {node} did not drain at shutdown: {stopped:?}"));
        }
    }
    violations
}

fn print_figures(ledger: &Ledger, strikes: &[Strike], sagas: usize, took: Duration) {
    let count = |which: fn(&Facts) -> bool| {
        ledger.accounts.iter().filter(|account| which(&account.facts.lock())).count()
    };
    println!(
        "{} orders, {sagas} sagas with their branches, in {took:.1?}: {} succeeded, {} compensated",
        count(|facts| facts.started.is_some()),
        count(|facts| facts.ended() == Some(Status::Succeeded)),
        count(|facts| facts.ended() == Some(Status::Compensated)),
    );
    println!(
        "{} cancelled, {} called back, {} timed out, {} forked",
        count(|facts| facts.cancelled),
        count(|facts| !facts.deliveries.is_empty()),
        count(|facts| facts.timed_out),
        count(|facts| facts.listeners.len() > 1),
    );
    println!(
        "{} were exposed to a lagging failover, and are judged only by their keys and journals",
        count(|facts| facts.loss != Loss::Nothing),
    );
    let mut kinds = BTreeMap::<_, u32>::new();
    strikes.iter().for_each(|strike| *kinds.entry(strike.fault).or_default() += 1);
    println!("{} faults: {kinds:?}", strikes.len());
    let books = ledger.books.lock();
    println!(
        "{} calls, {} of them after an attempt that a fault cut short",
        books.calls, books.recovered
    );
}

async fn drop_tables(store: &SeaOrmStore, options: &StoreOptions) -> anyhow::Result<()> {
    let script = options.ddl(store.connection().get_database_backend())?;
    for statement in script.split("CREATE TABLE IF NOT EXISTS ").skip(1) {
        let table = statement.split_whitespace().next().context("a table has no name")?;
        store.connection().execute_unprepared(&format!("DROP TABLE {table}")).await?;
    }
    Ok(())
}
