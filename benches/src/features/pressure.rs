//! What locks and rates cost, and whether sagas that wait slow the others.

use std::{num::NonZeroU32, time::Duration};

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use saga_bench_load::{Args, Measurement, Store, drive};
use saga_core::prelude::*;
use saga_store_seaorm::SeaOrmStore;

use super::{
    Trial,
    verdict::Target::{AtLeast, AtMost},
};
use crate::{
    run::{counts, tally},
    sagas::{Count, Loop, Tally},
};

/// The sagas below take one step before their loop, which makes five.
const LOOPS: u32 = 4;

macro_rules! loop_after {
    ($saga:ident $name:literal: $step:ident($($arguments:tt)*)) => {
        #[saga(name = $name, version = 1)]
        struct $saga(#[start] $step, Count);

        #[saga_executor(query, state = Tally, next(Count), $($arguments)*)]
        struct $step;

        impl Query for $step {
            async fn process(&self, _: &mut Tally, step: Step<Self>) -> StepResult<Self> {
                Ok(step.next::<Count>("BEGUN"))
            }
        }
    };
}

loop_after!(Plain "plain": Begin());
loop_after!(Locked "locked": Lock(lock = account));
loop_after!(Rated "rated": Call(service = "psp"));

fn account(tally: &Tally) -> Option<&str> {
    tally.padding.split(' ').next()
}

fn with_account(account: u64) -> Tally {
    let tally = tally(LOOPS, 500);
    Tally { padding: format!("{account} {}", tally.padding), ..tally }
}

async fn on_fresh_engine<T>(
    trial: &Trial<'_>,
    work: impl AsyncFnOnce(&Engine) -> Result<T>,
) -> Result<T> {
    let run = async |url: &str| {
        let builder = Engine::builder(SeaOrmStore::connect(url).await?)
            .saga(Plain(Begin, Count))
            .saga(Locked(Lock, Count))
            .saga(Rated(Call, Count))
            .saga(Loop { count: Count })
            .service_rate("psp", 100_000);
        let engine = builder.build().await?;
        let result = work(&engine).await;
        engine.shutdown(Duration::from_secs(5)).await;
        result
    };
    trial.backend.fresh(run).await
}

/// A closed loop of `S`, over this many accounts.
async fn load<S: Saga<State = Tally>>(
    trial: &Trial<'_>,
    engine: &Engine,
    in_flight: u32,
    accounts: u64,
) -> Result<Measurement> {
    let args = Args {
        store: Store::Memory,
        in_flight: NonZeroU32::try_from(in_flight)?,
        compensating: false,
        warmup: Duration::try_from_secs_f64(trial.effort.warmup)?,
        seconds: Duration::try_from_secs_f64(trial.effort.seconds)?,
    };
    let (engine, round) = (engine.clone(), engine.inspector().now().as_millis());
    let one = move |number: u64| {
        let (engine, key) = (engine.clone(), format!("{round} {number}"));
        async move { counts(engine.start::<S>(key, with_account(number % accounts)).await?).await }
    };
    drive(&args, one).await
}

async fn rate<S: Saga<State = Tally>>(trial: &Trial<'_>, engine: &Engine) -> Result<f64> {
    Ok(load::<S>(trial, engine, 512, u64::MAX).await?.per_second)
}

async fn add_backlog<S: Saga<State = Tally>>(engine: &Engine, size: u32, of: Tally) -> Result<()> {
    let add = |number| engine.start::<S>(format!("backlog {number}"), of.clone()).into_future();
    let added = stream::iter(0..size).map(add).buffer_unordered(4096);
    Ok(added.map_ok(drop).try_collect().await?)
}

pub(super) async fn measure(trial: &Trial<'_>) -> Result<()> {
    let beside_backlog = async |engine: &Engine| {
        engine.operator("bench").pause_service("psp", "for a backlog").await?;
        add_backlog::<Rated>(engine, 100_000, with_account(0)).await?;
        rate::<Plain>(trial, engine).await
    };
    let mut rounds = Vec::new();
    for _ in 0..trial.effort.repeats {
        let plain = on_fresh_engine(trial, async |it| rate::<Plain>(trial, it).await).await?;
        rounds.push([
            on_fresh_engine(trial, async |it| rate::<Locked>(trial, it).await).await? / plain,
            on_fresh_engine(trial, async |it| rate::<Rated>(trial, it).await).await? / plain,
            on_fresh_engine(trial, beside_backlog).await? / plain,
        ]);
    }
    let rows = [
        ("with a lock that nobody contends for", 0.6),
        ("with a rate that is not reached", 0.95),
        ("while 100,000 sagas wait for a paused service", 0.9),
    ];
    for (column, (what, target)) in rows.into_iter().enumerate() {
        rounds.sort_by(|a, b| a[column].total_cmp(&b[column]));
        let median = rounds[rounds.len() / 2][column];
        trial.row(&format!("{what}, over the plain rate"), median, AtLeast(target));
    }
    let contended = on_fresh_engine(trial, async |it| load::<Locked>(trial, it, 64, 1).await);
    trial.row("hand-overs of one lock a second", contended.await?.per_second, AtLeast(300.0));
    on_fresh_engine(trial, async |it| latency_beside_backlog(trial, it).await).await
}

async fn latency_beside_backlog(trial: &Trial<'_>, engine: &Engine) -> Result<()> {
    let idle = load::<Plain>(trial, engine, 1, 1).await?.p50_ms;
    add_backlog::<Loop>(engine, 20_000, Tally { wait_ms: 2000, ..tally(5, 500) }).await?;
    let busy = load::<Plain>(trial, engine, 1, 1).await?.p50_ms;
    trial.row("one saga alone, ms", idle, None);
    let target = AtMost((5.0 * idle).max(50.0));
    trial.row("beside another name's backlog of 20,000 slow sagas, ms", busy, target);
    Ok(())
}
