//! Finding one saga among a million, of which each has an indexed value and a correlation id.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use saga_core::{operate::Filter, prelude::*};
use saga_store_seaorm::SeaOrmStore;
use serde::{Deserialize, Serialize};

use super::{Trial, verdict::Target::AtMost};

/// One saga in this many is left paused, and a customer has as many.
const GROUP: u64 = 10;
const SAMPLES: u64 = 201;

#[derive(Serialize, Deserialize, SagaState)]
struct Payment {
    number: u64,
    #[saga_state(index)]
    customer: u64,
}

#[saga(name = "pay", version = 1)]
struct Pay {
    #[start]
    charge: Charge,
}

#[saga_executor(query, state = Payment, resume = bool)]
struct Charge;

impl Query for Charge {
    async fn process(&self, payment: &mut Payment, step: Step<Self>) -> StepResult<Self> {
        step.correlate(format!("pi-{}", payment.number));
        let waits = payment.number.is_multiple_of(GROUP) && matches!(step.wake(), Wake::First);
        Ok(if waits { step.pause("ASKED", None) } else { step.complete("PAID") })
    }
}

pub(super) async fn measure(trial: &Trial<'_>) -> Result<()> {
    let compare = async |url: &str| {
        let few = fill_and_time(url, 0..10_000).await?;
        let many = fill_and_time(url, 10_000..1_000_000).await?;
        let what = ["a search by an indexed field", "a correlated callback"];
        for ((what, few), many) in what.into_iter().zip(few).zip(many) {
            trial.row(&format!("{what} with 1,000,000 stored, ms"), many, None);
            trial.row(&format!("{what}, over its time with 10,000"), many / few, AtMost(3.0));
        }
        Ok(())
    };
    trial.backend.fresh(compare).await
}

/// The median times in milliseconds, over sagas spread through `numbers`.
async fn fill_and_time(url: &str, numbers: Range<u64>) -> Result<[f64; 2]> {
    let store = SeaOrmStore::connect(url).await?;
    let engine = Engine::builder(store).saga(Pay { charge: Charge }).build().await?;
    let add = |number: u64| {
        let (engine, payment) = (engine.clone(), Payment { number, customer: number / GROUP });
        tokio::spawn(async move {
            engine.start::<Pay>(number.to_string(), payment).await?.wait_idle().await.map(drop)
        })
    };
    let added = stream::iter(numbers.clone()).map(add).buffer_unordered(2048);
    added.map(|joined| anyhow::Ok(joined??)).try_collect::<()>().await?;

    let (first, stride) = (numbers.start / GROUP, (numbers.end - numbers.start) / GROUP / SAMPLES);
    let (mut searches, mut callbacks) = (Vec::new(), Vec::new());
    for customer in (0..SAMPLES).map(|sample| first + sample * stride) {
        let began = Instant::now();
        let filter = Filter::field("customer", customer.to_string());
        ensure!(engine.inspector().list(&filter).await?.len() as u64 == GROUP, "a saga is missing");
        searches.push(began.elapsed());

        let began = Instant::now();
        let sent = engine.resume_correlated::<Charge>(format!("pi-{}", customer * GROUP), true);
        ensure!(sent.await? == Delivery::Accepted, "a callback was not accepted");
        callbacks.push(began.elapsed());
    }
    engine.shutdown(Duration::from_secs(5)).await;
    Ok([searches, callbacks].map(|mut times| {
        times.sort();
        times[times.len() / 2].as_secs_f64() * 1000.0
    }))
}
