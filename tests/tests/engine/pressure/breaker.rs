//! Through an outage, a breaker lets only probes through.

use std::sync::Arc;

use parking_lot::Mutex;
use saga_core::MemoryStore;

use futures_util::FutureExt;

use super::*;

on_stores!([memory]:
    sagas_that_always_fail_do_not_open_it,
    compensation_that_always_fails_is_not_the_only_probe,
    sagas_that_make_no_call_do_not_use_up_the_probes,
    many_sagas_that_always_fail_do_not_keep_it_open,
    node_that_starts_during_an_outage_sends_only_probes,
);

#[derive(Serialize, Deserialize, SagaState)]
struct Payment;

#[saga(name = "pay", version = 1)]
struct Payments {
    #[start]
    charge: Charge,
}

/// It has the time at which the outage ends, and those of all calls.
#[saga_executor(pivot, state = Payment, service = "psp", retry = RetryPolicy::attempts(3))]
struct Charge(Instant, Arc<Mutex<Vec<Instant>>>);

impl Pivot for Charge {
    async fn process(&self, _: &mut Payment, step: Step<Self>) -> StepResult<Self> {
        let now = Instant::now();
        self.1.lock().push(now);
        sleep(Duration::from_millis(50)).await;
        if now < self.0 { Err(StepError::retryable("503")) } else { Ok(step.complete("PAID")) }
    }
}

/// `SAGA_TEST_BACKLOG` sets the number of sagas.
#[tokio::test(start_paused = true)]
async fn four_hour_outage_costs_a_backlog_only_probes() {
    let sagas = std::env::var("SAGA_TEST_BACKLOG").map_or(3000, |number| number.parse().unwrap());
    let (store, calls) = (MemoryStore::new(), Arc::<Mutex<Vec<_>>>::default());
    let over = Instant::now() + 4 * HOUR;
    let node = || {
        let saga = Payments { charge: Charge(over, calls.clone()) };
        Engine::builder(store.clone())
            .saga(saga)
            .service_breaker("psp")
            .lease(MINUTE)
            .poll_interval(MINUTE)
    };
    let nodes = [node().build().await.unwrap(), node().build().await.unwrap()];
    for number in 0..sagas {
        nodes[number % 2].start::<Payments>(number.to_string(), Payment).await.unwrap();
        sleep(Duration::from_millis(10)).await;
    }
    sleep(2 * MINUTE).await;
    let inspector = nodes[0].inspector();
    let service = inspector.services().await.unwrap().remove(0);
    assert!(service.failing && service.waiting >= sagas as u64 - 2, "{service:?}");

    tokio::time::sleep_until(over + 5 * MINUTE).await;

    let totals = inspector.totals().await.unwrap().remove(0);
    assert_eq!(Vec::from_iter(totals.by_status), [(Status::Succeeded, sagas as u64)]);
    let calls = calls.lock();
    let (during, after) = calls.split_at(calls.partition_point(|at| *at < over));
    // Each node opens after ten sagas, and then probes twice a minute.
    assert!(during.len() <= 2 * (30 + 4 * 120), "{} calls", during.len());
    assert_eq!(after.len(), sagas);
    let mut by_second = [0; 300];
    after.iter().for_each(|at| by_second[(*at - over).as_secs() as usize] += 1);
    let is_gradual = |pair: &[usize]| pair[1] <= (pair[0] * 3 / 2 + 5).min(pair[0] + 250);
    assert!(by_second.windows(2).all(is_gradual), "{by_second:?}");
}

async fn rig(db: TestDb) -> Rig {
    let policy = RetryPolicy::attempts(30).first_delay(SECOND).max_delay(SECOND);
    Rig::with(db, move |engine, _| engine.service_breaker("stock").retry(policy)).await
}

async fn is_failing(rig: &Rig) -> bool {
    rig.engine.inspector().services().await.unwrap()[0].failing
}

async fn sagas_that_always_fail_do_not_open_it(db: TestDb) {
    let rig = rig(db).await;
    rig.always("reserve", Act::Retryable);

    let runs = start_many::<Shop>(&rig.engine, "order", 9, &["reserve"]).await;

    all_end(&runs, Status::Compensated).await;
    assert_eq!((rig.calls_of("reserve").len(), is_failing(&rig).await), (9 * 30, false));
}

async fn compensation_that_always_fails_is_not_the_only_probe(db: TestDb) {
    let rig = rig(db).await;
    rig.always("look", Act::Fatal);
    rig.always("undo reserve", Act::Retryable);
    rig.close("look");
    start_many::<Shop>(&rig.engine, "doomed", 12, &["reserve", "look"]).await;
    rig.reached("look", 12).await;
    rig.open("look");
    eventually("the breaker", async || is_failing(&rig).await).await;

    all_end(&start_many::<Shop>(&rig.engine, "sound", 1, &["reserve"]).await, Status::Succeeded)
        .await;
}

async fn node_that_starts_during_an_outage_sends_only_probes(db: TestDb) {
    let rig = rig(db).await;
    rig.always("reserve", Act::Unknown);
    let runs = start_many::<Shop>(&rig.engine, "order", 200, &["reserve"]).await;
    eventually("the breaker", async || is_failing(&rig).await).await;
    let before = rig.calls_of("reserve").len();

    let _other = rig.another_node().await;
    sleep(MINUTE).await;

    assert!(rig.calls_of("reserve").len() - before <= 2 * 6);
    rig.always("reserve", Act::Go);
    all_end(&runs, Status::Succeeded).await;
}

command!(Debit(in_doubt = revert, service = "stock", key_lifetime = "1m") next());
scripted_saga!(Brief(name = "brief", version = 1) { debit: Debit });

async fn sagas_that_make_no_call_do_not_use_up_the_probes(db: TestDb) {
    let setup = |engine: EngineBuilder, world: &World| {
        engine.saga(Brief::new(world)).service_breaker("stock").retry(RetryPolicy::attempts(30))
    };
    let rig = Rig::with(db, setup).await;
    rig.on("debit", async |_| sleep(SECOND).map(|()| Act::Unknown).await);
    let runs = start_many::<Brief>(&rig.engine, "order", 60, &[]).await;
    let began = Instant::now();

    all_end(&runs, Status::FailedManual).await;

    assert!(began.elapsed() < 3 * MINUTE, "{:?}", began.elapsed());
}

async fn many_sagas_that_always_fail_do_not_keep_it_open(db: TestDb) {
    let rig = rig(db).await;
    rig.on(
        "reserve",
        async |call| {
            if call.business_key.starts_with("bad") { Act::Retryable } else { Act::Go }
        },
    );
    start_many::<Shop>(&rig.engine, "bad", 30, &["reserve"]).await;
    sleep(3 * SECOND).await;
    assert!(is_failing(&rig).await);
    let began = Instant::now();

    all_end(&start_many::<Shop>(&rig.engine, "good", 20, &["reserve"]).await, Status::Succeeded)
        .await;

    assert!(began.elapsed() < 2 * MINUTE, "{:?}", began.elapsed());
}
