//! One measurement of this SDK, at default settings and through its public API.

use anyhow::{Context, Result, bail, ensure};
use metrics_exporter_prometheus::PrometheusBuilder;
use saga_bench_load::{Args, Measurement, Order, Outcome, Store, drive};
use saga_core::{Delivery, Engine, EngineBuilder, MemoryStore, Run, Saga, Status};
use saga_store_seaorm::{Keyring, SeaOrmStore};

use crate::{child::Sample, sagas::*};

#[derive(clap::Args)]
pub struct Options {
    shape: Shape,
    #[command(flatten)]
    load: Args,
    /// The steps of a loop, or the branches of a fork.
    #[arg(long, default_value_t = 5)]
    size: u32,
    /// Roughly the size of a loop's state.
    #[arg(long, default_value_t = 500)]
    bytes: usize,
    /// Each step of a loop changes both ends of its state.
    #[arg(long)]
    rewrites: bool,
    /// Encrypts the store.
    #[arg(long)]
    encrypted: bool,
    /// How long each step of a loop waits.
    #[arg(long, default_value_t = 0)]
    wait_ms: u64,
    /// The number of the first saga, for runs that share a database.
    #[arg(long, default_value_t = 0)]
    first: u64,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Shape {
    /// The order workload.
    Order,
    /// The order workload with a listener, a Prometheus recorder and tracing spans.
    Observed,
    /// One step, again and again.
    Loop,
    /// The same on the blocking pool.
    Blocking,
    /// A pause, a callback, and the end.
    Pause,
    /// A fork and its join.
    Fork,
}

/// Registers every saga of the benchmark.
pub fn with_sagas(builder: EngineBuilder) -> EngineBuilder {
    builder
        .saga(PlaceOrder::default())
        .saga(Forking { split: Split, branch: Loop { count: Count }, gather: Gather })
        .saga(BlockingLoop { count: BlockingCount })
        .saga(Pausing { ask: Ask })
}

pub fn tally(wanted: u32, bytes: usize) -> Tally {
    Tally {
        wanted,
        count: 0,
        wait_ms: 0,
        rewrites: false,
        padding: "n".repeat(bytes.saturating_sub(65)),
    }
}

pub async fn print(options: &Options) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut store = SeaOrmStore::options();
    if options.encrypted {
        store = store.encrypt(Keyring::parse(&Keyring::generate("k1")?)?);
    }
    let mut builder = with_sagas(match &options.load.store {
        Store::Memory => Engine::builder(MemoryStore::new()),
        Store::Url(url) => Engine::builder(store.connect(url).await?),
        Store::Sqlite => {
            let url = format!("sqlite://{}/bench.db", folder.path().display());
            Engine::builder(store.connect(url).await?)
        }
    });
    if options.shape == Shape::Observed {
        observe()?;
        builder = builder.listener::<PlaceOrder>(Deaf);
    }
    let measurement = measure(builder.build().await?, options).await?;
    println!("{}", serde_json::to_string(&Sample { measurement, peak_mb: peak_mb()? })?);
    // Freeing a full in-memory store takes seconds.
    drop(folder);
    std::process::exit(0)
}

fn observe() -> Result<()> {
    let metrics =
        PrometheusBuilder::new().set_buckets(&[0.001, 0.01, 0.1, 1.0])?.install_recorder()?;
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            metrics.render();
        }
    });
    tracing_subscriber::fmt().with_ansi(false).with_writer(std::io::sink).init();
    Ok(())
}

async fn measure(engine: Engine, options: &Options) -> Result<Measurement> {
    let &Options { shape, size, bytes, rewrites, wait_ms, first, ref load, .. } = options;
    let compensating = load.compensating;
    let one = move |number: u64| {
        let (engine, number) = (engine.clone(), first + number);
        async move {
            let input = || Tally { wait_ms, rewrites, ..tally(size, bytes) };
            let key = || number.to_string();
            match shape {
                Shape::Order | Shape::Observed => place_order(&engine, number, compensating).await,
                Shape::Loop => counts(engine.start::<Loop>(key(), input()).await?).await,
                Shape::Blocking => {
                    counts(engine.start::<BlockingLoop>(key(), input()).await?).await
                }
                Shape::Fork => counts(engine.start::<Forking>(key(), input()).await?).await,
                Shape::Pause => answer(&engine, engine.start(key(), input()).await?).await,
            }
        }
    };
    drive(load, one).await
}

pub async fn place_order(engine: &Engine, number: u64, compensating: bool) -> Result<()> {
    let order = Order::new(number, compensating);
    check_order(engine.start(order.key(), OrderState { order }).await?, number).await
}

pub async fn check_order(run: Run<PlaceOrder>, number: u64) -> Result<()> {
    let done = run.wait().await?;
    let (outcome, events) = match done.status() {
        Status::Succeeded => (Outcome::Completed, Vec::new()),
        // A compensation cannot change the state, so its order is read from the history.
        Status::Compensated => (Outcome::Compensated, done.events()),
        other => bail!("ended {other}"),
    };
    let mut order = done.into_state().order;
    events.iter().filter_map(|event| undone_by(event)).for_each(|step| order.undo(step));
    order.check(number, outcome)
}

pub async fn counts<S: Saga<State = Tally>>(run: Run<S>) -> Result<()> {
    let done = run.wait().await?;
    let Tally { count, wanted, .. } = done.state();
    ensure!(
        done.status() == Status::Succeeded && count == wanted,
        "counted {count} of {wanted}: {done:?}"
    );
    Ok(())
}

async fn answer(engine: &Engine, run: Run<Pausing>) -> Result<()> {
    let paused = run.wait_idle().await?.into_state();
    let token = paused.padding.split(' ').next().unwrap_or_default().parse()?;
    ensure!(engine.resume::<Ask>(&token, paused.wanted).await? == Delivery::Accepted);
    counts(run).await
}

fn peak_mb() -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}
