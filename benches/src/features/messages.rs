//! The barrier against a bare transaction, and remote steps from end to end.

use std::{num::NonZeroU32, time::Duration};

use anyhow::{Result, ensure};
use saga_bench_load::{Args, Measurement, Store, drive};
use saga_core::{BoxError, Envelope, SagaId, prelude::*};
use saga_nats::Nats;
use saga_store_seaorm::{Messaging, Participant, Reply, SeaOrmStore};
use sea_orm::{ConnectionTrait, DatabaseTransaction, DbErr, sea_query::Query as Sql};

use super::{Trial, verdict::Target::AtMost};
use crate::{
    run::{counts, tally},
    sagas::Tally,
};

pub(super) async fn measure(trial: &Trial<'_>) -> Result<()> {
    for in_flight in [1, 8] {
        let mut ratios = Vec::new();
        for _ in 0..trial.effort.repeats {
            let once = |guarded| {
                trial
                    .backend
                    .fresh(async move |url| writes(url, &load(trial, in_flight)?, guarded).await)
            };
            let (bare, guarded) = (once(false).await?, once(true).await?);
            ratios.push((bare.per_second / guarded.per_second, guarded.per_second));
        }
        ratios.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (ratio, rate) = ratios[ratios.len() / 2];
        trial.row(&format!("barrier, {in_flight} at once, calls/s"), rate, None);
        trial.row("its time over a bare transaction's", ratio, AtMost(2.0));
    }
    let Ok(broker) = std::env::var("NATS_URL") else {
        eprintln!("skipping remote steps: NATS_URL is not set");
        return Ok(());
    };
    let broker = broker.as_str();
    let remotely = |in_flight| {
        trial.backend.fresh(async move |near| {
            let load = load(trial, in_flight)?;
            trial.backend.fresh(async |far| remote(near, far, broker, &load).await).await
        })
    };
    trial.row("one remote step, ms", remotely(1).await?.p50_ms, None);
    trial.row("remote steps, 512 in flight, sagas/s", remotely(512).await?.per_second, None);
    Ok(())
}

fn load(trial: &Trial<'_>, in_flight: u32) -> Result<Args> {
    Ok(Args {
        store: Store::Memory,
        in_flight: NonZeroU32::try_from(in_flight)?,
        compensating: false,
        warmup: Duration::try_from_secs_f64(trial.effort.warmup)?,
        seconds: Duration::try_from_secs_f64(trial.effort.seconds)?,
    })
}

async fn open(url: &str) -> Result<SeaOrmStore> {
    let store = SeaOrmStore::connect(url).await?;
    store
        .connection()
        .execute_unprepared("CREATE TABLE ledger (id VARCHAR(64) PRIMARY KEY)")
        .await?;
    Ok(store)
}

/// The participant's work: one row.
async fn post(transaction: &DatabaseTransaction, id: &str) -> Result<(), DbErr> {
    let mut insert = Sql::insert();
    insert.into_table("ledger").columns(["id"]).values_panic([id.into()]);
    transaction.execute(&insert).await.map(drop)
}

async fn writes(url: &str, load: &Args, guarded: bool) -> Result<Measurement> {
    let store = open(url).await?;
    let write = move |number| {
        let (store, key) = (store.clone(), format!("{:032x}", rand::random::<u128>()));
        async move {
            if guarded {
                let work = async |transaction: &DatabaseTransaction| {
                    Ok(Reply::Done(post(transaction, &key).await?))
                };
                return Ok(store.barrier("post").run(&key.clone().into(), &number, work).await?);
            }
            let transaction = store.begin().await?;
            post(&transaction, &key).await?;
            Ok(transaction.commit().await?)
        }
    };
    drive(load, write).await
}

#[saga(name = "remote", version = 1)]
struct Remote {
    #[start]
    ask: AskFar,
}

#[saga_executor(pivot, state = Tally, resume = Reply<u32>)]
struct AskFar;

impl Pivot for AskFar {
    async fn process(&self, tally: &mut Tally, step: Step<Self>) -> StepResult<Self> {
        if let Wake::Resumed(reply) = step.wake() {
            tally.count = *reply.done()?;
            return Ok(step.complete("ANSWERED"));
        }
        step.send(Echo::SUBJECT, &tally.wanted, 1)?;
        Ok(step.pause("ASKED", None))
    }
}

struct Echo;

impl Participant for Echo {
    const SUBJECT: &str = "echo";
    type Request = u32;
    type Output = u32;

    async fn apply(
        &self,
        transaction: &DatabaseTransaction,
        call: &Envelope,
        wanted: u32,
    ) -> Result<Reply<u32>, BoxError> {
        post(transaction, &call.key).await?;
        Ok(Reply::Done(wanted))
    }

    async fn undo(&self, _: &DatabaseTransaction, _: &Envelope, _: u32) -> Result<(), BoxError> {
        Err("a pivot is not undone".into())
    }
}

async fn remote(near: &str, far: &str, broker: &str, load: &Args) -> Result<Measurement> {
    const GRACE: Duration = Duration::from_secs(5);
    let namespace = format!("bench-{}", SagaId::generate());
    let nats = Nats::connect(broker).await?.namespace(&namespace)?;
    let (near, far) = (open(near).await?, open(far).await?);
    let engine = Engine::builder(near.clone()).saga(Remote { ask: AskFar }).build().await?;
    let services = [
        Messaging::builder("near", &near, nats.clone()).replies_to(&engine).start().await?,
        Messaging::builder("far", &far, nats.clone()).serve(Echo).start().await?,
    ];
    let caller = engine.clone();
    let one = move |number: u64| {
        let engine = caller.clone();
        async move { counts(engine.start::<Remote>(number.to_string(), tally(7, 500)).await?).await }
    };
    let measurement = drive(load, one).await?;
    for service in services {
        ensure!(service.shutdown(GRACE).await, "a service did not stop");
    }
    engine.shutdown(GRACE).await;
    nats.jetstream().delete_stream(format!("{namespace}-queue")).await?;
    Ok(measurement)
}
