//! What an engine costs while it has nothing to do.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Result};
use saga_core::Engine;
use saga_store_seaorm::SeaOrmStore;

use super::{Trial, verdict::Target::AtMost};
use crate::run::with_sagas;

const SECONDS: u32 = 20;

pub(super) async fn measure(trial: &Trial<'_>) -> Result<()> {
    let rest = async |url: &str| {
        let statements = Arc::new(AtomicU32::new(0));
        let mut connection = SeaOrmStore::connect(url).await?.connection().clone();
        let counter = statements.clone();
        connection.set_metric_callback(move |_| _ = counter.fetch_add(1, Relaxed));
        let engine =
            with_sagas(Engine::builder(SeaOrmStore::new(connection).await?)).build().await?;
        tokio::time::sleep(Duration::from_secs(1)).await;
        statements.store(0, Relaxed);
        let before = cpu_ticks()?;
        tokio::time::sleep(Duration::from_secs(SECONDS.into())).await;
        let per_second = |count: u32| f64::from(count) / f64::from(SECONDS);
        trial.row("idle, % of a core", per_second(cpu_ticks()? - before), AtMost(1.0));
        trial.row("idle, statements/s", per_second(statements.load(Relaxed)), AtMost(5.0));
        engine.shutdown(Duration::from_secs(5)).await;
        Ok(())
    };
    trial.backend.fresh(rest).await
}

/// This process's user and system time, in hundredths of a second.
fn cpu_ticks() -> Result<u32> {
    let stat = std::fs::read_to_string("/proc/self/stat")?;
    let (_, fields) = stat.rsplit_once(") ").context("no process name")?;
    Ok(fields.split(' ').skip(11).take(2).map(str::parse::<u32>).sum::<Result<_, _>>()?)
}
