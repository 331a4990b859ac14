//! Taking over the sagas of a killed process.

use std::{
    process::Stdio,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use saga_bench_load::Order;
use saga_core::{Engine, Status, operate::Filter};
use saga_store_seaorm::SeaOrmStore;
use tokio::{io::AsyncReadExt, process::Command, sync::Notify};

use super::{Trial, loads::PLAIN, verdict::Target::AtLeast};
use crate::sagas::{OrderState, PlaceOrder};

const SAGAS: u32 = 10_000;

pub async fn stall(url: &str, sagas: u32) -> Result<()> {
    let mut saga = PlaceOrder::default();
    saga.validate.stalls = true;
    let builder = Engine::builder(SeaOrmStore::connect(url).await?);
    let engine = builder.saga(saga).concurrency(sagas).build().await?;
    let orders = (0..sagas).map(|number| Order::new(number.into(), false));
    try_join_all(orders.map(|order| engine.start::<PlaceOrder>(order.key(), OrderState { order })))
        .await?;
    println!();
    std::future::pending().await
}

pub(super) async fn measure(trial: &Trial<'_>) -> Result<()> {
    let [plain] = trial.effort.medians(trial.backend, [PLAIN]).await?;
    let rate = f64::from(SAGAS) / trial.backend.fresh(recover).await?.as_secs_f64();
    trial.row("recovering 10,000 sagas, sagas/s", rate, None);
    trial.row("that, over the normal rate", rate / plain.per_second, AtLeast(0.5));
    Ok(())
}

/// The time from the first recovered step until no saga is unfinished.
async fn recover(url: &str) -> Result<Duration> {
    let mut victim = Command::new(std::env::current_exe()?);
    victim.args(["stall", url, &SAGAS.to_string()]).stdout(Stdio::piped()).kill_on_drop(true);
    let mut victim = victim.spawn()?;
    if let Some(ready) = &mut victim.stdout {
        ready.read_u8().await?;
    }
    victim.kill().await?;

    let (mut saga, reached) = (PlaceOrder::default(), Arc::new(Notify::new()));
    saga.validate.reached = Some(reached.clone());
    let first_step = reached.notified();
    let engine = Engine::builder(SeaOrmStore::connect(url).await?).saga(saga).build().await?;
    first_step.await;
    let (began, inspector) = (Instant::now(), engine.inspector());
    while !inspector.list(&Filter::default().status(Status::Running).limit(1)).await?.is_empty() {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let took = began.elapsed();
    let totals = inspector.totals().await?;
    let succeeded: u64 =
        totals.iter().filter_map(|count| count.by_status.get(&Status::Succeeded)).sum();
    ensure!(succeeded == u64::from(SAGAS), "{succeeded} sagas succeeded");
    engine.shutdown(Duration::from_secs(5)).await;
    Ok(took)
}
