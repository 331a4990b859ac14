//! Runs an example as several processes, each with a SQLite file of its own, joined by NATS.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use saga_nats::Nats;
use saga_store_seaorm::SeaOrmStore;
use tokio::{process::Command, time::sleep};

use crate::ledger;

const NO_SERVER: &str = "this example needs a NATS server: run `nats-server -js`, \
    and set NATS_URL=nats://127.0.0.1:4222";

/// What is ordered, in turn.
const ITEMS: [&str; 3] = ["desk", TOO_HEAVY, SOLD_OUT];
/// The item that the carrier refuses.
pub const TOO_HEAVY: &str = "piano";
/// The item that is not in stock.
pub const SOLD_OUT: &str = "unicorn";

/// The effects that an order of each item leaves in all ledgers together, sorted.
const BALANCED: [&[&str]; 3] = [
    &["completed", "placed", "reserved", "shipped"],
    &["cancelled", "placed", "released", "reserved"],
    &["cancelled", "placed"],
];

/// With no arguments, starts every service, checks their ledgers and exits.
#[derive(Parser)]
pub struct Deployment {
    /// Runs only this service, until it is killed. `audit` waits for the orders and checks them.
    #[arg(requires_all = ["folder", "namespace"])]
    role: Option<String>,
    /// Where the services keep their databases.
    #[arg(long)]
    folder: Option<PathBuf>,
    /// What the NATS streams and subjects begin with.
    #[arg(long)]
    namespace: Option<String>,
    /// How many orders to place.
    #[arg(long, default_value_t = 3)]
    orders: usize,
}

/// One process of an example.
pub struct Service {
    /// Its name.
    pub name: String,
    /// Its own database, which has a [`ledger`].
    pub store: SeaOrmStore,
    /// Its connection to the broker.
    pub nats: Nats,
    orders: usize,
}

impl Service {
    /// Calls `place` with the id and the item of each order, forty times a second.
    pub async fn take_orders(&self, place: impl AsyncFn(&str, &str) -> Result<()>) -> Result<()> {
        for (id, item) in (0..self.orders).map(order_id).zip(ITEMS.iter().cycle()) {
            place(&id, item).await?;
            sleep(Duration::from_millis(25)).await;
        }
        Ok(())
    }
}

fn order_id(number: usize) -> String {
    format!("order-{number}")
}

impl Deployment {
    /// Does what the command line says. `serve` starts one of the `services`, and `show` prints the
    /// story of one order from the database of the first.
    pub async fn run(
        services: [&str; 3],
        serve: impl AsyncFnOnce(Service) -> Result<()>,
        show: impl AsyncFn(&SeaOrmStore, &str) -> Result<()>,
    ) -> Result<()> {
        let (args, scratch) = (Self::parse(), tempfile::tempdir()?);
        let url = std::env::var("NATS_URL").ok().context(NO_SERVER)?;
        let namespace = args.namespace.unwrap_or_else(|| format!("demo{}", rand::random::<u32>()));
        let nats = Nats::connect(url).await.context(NO_SERVER)?.namespace(&namespace)?;
        let folder = args.folder.unwrap_or_else(|| scratch.path().to_owned());
        let open = async |name: &str| {
            let store = SeaOrmStore::connect(format!("sqlite://{}/{name}.db", folder.display()));
            let store = store.await?;
            ledger::create(store.connection()).await?;
            anyhow::Ok(store)
        };
        let mut children = Vec::new();
        match args.role {
            Some(name) if services.contains(&name.as_str()) => {
                drop(scratch);
                serve(Service { store: open(&name).await?, name, nats, orders: args.orders })
                    .await?;
                return std::future::pending().await;
            }
            Some(name) => ensure!(name == "audit", "the services are {services:?}"),
            None => {
                for name in services {
                    let mut command = Command::new(std::env::current_exe()?);
                    command.args([name, "--namespace", &namespace, "--folder"]).arg(&folder);
                    command.args(["--orders", &args.orders.to_string()]);
                    children.push(command.kill_on_drop(true).spawn()?);
                }
            }
        }

        let stores = [open(services[0]).await?, open(services[1]).await?, open(services[2]).await?];
        audit(&stores, args.orders).await?;
        for number in 0..args.orders.min(ITEMS.len()) {
            show(&stores[0], &order_id(number)).await?;
        }
        println!("The ledgers of {} orders balance.", args.orders);
        for child in &mut children {
            child.kill().await?;
        }
        for stream in ["queue", "events"] {
            // An example uses only one of the two.
            nats.jetstream().delete_stream(format!("{namespace}-{stream}")).await.ok();
        }
        Ok(())
    }
}

/// Waits until every order has ended, and checks that each effect happened once or was undone.
async fn audit(stores: &[SeaOrmStore], orders: usize) -> Result<()> {
    for _ in 0..1200 {
        // An order ends in the first database, after everything that the others do to it.
        let mut effects = BTreeMap::new();
        ledger::read_into(stores[0].connection(), &mut effects).await?;
        if effects.values().filter(|placed_and_ended| placed_and_ended.len() > 1).count() < orders {
            sleep(Duration::from_millis(100)).await;
            continue;
        }
        for store in &stores[1..] {
            ledger::read_into(store.connection(), &mut effects).await?;
        }
        for (id, expected) in (0..orders).map(order_id).zip(BALANCED.iter().cycle()) {
            let mut found = effects.remove(&id).unwrap_or_default();
            found.sort();
            ensure!(found == *expected, "{id} has the effects {found:?}, and not {expected:?}");
        }
        return Ok(());
    }
    bail!("some orders have not ended after two minutes")
}
