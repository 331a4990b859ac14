//! A key is not sent again once its participant may have forgotten it.

use std::assert_matches;

use saga_core::operate::HoldExit;

use super::*;

on_stores!([memory]:
    late_retry_of_a_compensation_asks_the_person,
    late_attempt_gives_way_to_confirm,
    crash_and_long_outage_expire_the_key,
    keys_that_were_never_in_doubt_or_last_forever_are_sent_again,
);

const LIFETIME: Duration = Duration::from_secs(60);

command!(Debit(in_doubt = revert, key_lifetime = LIFETIME) next());
command!(Post(in_doubt = revert, key_lifetime = forever) next());
command!(Buy(in_doubt = confirm, key_lifetime = "1m") next());
forward!(Route: Query(query, key_lifetime = "1m") next(Debit, Post, Buy, Settle));
forward!(Settle: Pivot(pivot, in_doubt = confirm, key_lifetime = "1m") next());
scripted_saga!(Brief(name = "brief", version = 1) {
    route: Route, debit: Debit, post: Post, buy: Buy, settle: Settle,
});

impl Confirm for Buy {
    async fn confirm(&self, order: &mut Order, step: Check<Self>) -> ConfirmResult<Self> {
        self.0.confirm(order, &step).await.map(|_| step.applied("FOUND"))
    }
}

impl Confirm for Settle {
    async fn confirm(&self, order: &mut Order, step: Check<Self>) -> ConfirmResult<Self> {
        self.0.confirm(order, &step).await.map(|_| step.applied_and_complete("FOUND"))
    }
}

/// A failed attempt is tried again after the keys have expired.
async fn slow_rig(db: TestDb) -> Rig {
    let slowly = RetryPolicy::attempts(3).first_delay(3 * LIFETIME);
    Rig::with(db, move |engine, world| engine.saga(Brief::new(world)).retry(slowly)).await
}

async fn run_brief(rig: &Rig, step: &str) -> Outcome<Brief> {
    rig.engine.start::<Brief>(step, Order::via(&[step])).await.unwrap().wait().await.unwrap()
}

/// By default a key lasts a day, which is longer than the other tests may take.
#[tokio::test(start_paused = true)]
async fn late_retry_of_a_step_in_doubt_asks_the_person() {
    let db = TestDb::create(saga_tests::Backend::Memory).await.unwrap();
    let rig = Rig::with(db, |engine, _| engine.poll_interval(HOUR).lease(480 * HOUR)).await;
    rig.script("notify", [Act::Unknown; 6]);
    let id = rig.run(&["notify"]).await.id().clone();
    let operator = rig.engine.operator("ops");
    sleep(23 * HOUR).await;
    operator.retry(&id, "it is back").await.unwrap();
    assert_eq!(rig.outcome().await.status(), Status::FailedManual);
    sleep(2 * HOUR).await;

    operator.retry(&id, "it is really back").await.unwrap();

    let stopped = rig.outcome().await;
    assert!(stopped.failure().unwrap().message().contains("forgotten its key"));
    assert_matches!(
        operator.retry(&id, "again").await,
        Err(Error::Refused(Refusal::KeyExpired { .. }))
    );
    assert_eq!(rig.calls_of("notify").len(), 6);
    let token = operator.hold(&id, "asking the provider").await.unwrap();
    operator.end_hold(&id, &token, HoldExit::Retry, "it never arrived").await.unwrap();
    assert_eq!(rig.outcome().await.status(), Status::Succeeded);
}

async fn late_retry_of_a_compensation_asks_the_person(db: TestDb) {
    let rig = slow_rig(db).await;
    rig.always("debit", Act::Pause(None));
    rig.script("undo debit", [Act::Unknown]);
    let run = rig.engine.start::<Brief>(KEY, Order::via(&["debit"])).await.unwrap();
    run.wait_idle().await.unwrap();

    rig.engine.cancel(run.id(), "changed my mind").await.unwrap();

    assert_eq!(run.wait().await.unwrap().status(), Status::FailedManual);
    assert_eq!(rig.calls(), ["route", "debit", "undo debit"]);
}

async fn late_attempt_gives_way_to_confirm(db: TestDb) {
    let rig = slow_rig(db).await;
    rig.script("buy", [Act::Unknown]);
    rig.script("settle", [Act::Unknown]);

    assert_eq!(run_brief(&rig, "buy").await.status(), Status::Compensated);
    assert_eq!(run_brief(&rig, "settle").await.status(), Status::Succeeded);

    let calls = ["route", "buy", "confirm buy", "undo buy", "route", "settle", "confirm settle"];
    assert_eq!(rig.calls(), calls);
}

async fn crash_and_long_outage_expire_the_key(db: TestDb) {
    let mut rig = slow_rig(db).await;
    rig.script("debit", [Act::Hang]);
    rig.engine.start::<Brief>(KEY, Order::via(&["debit"])).await.unwrap();
    rig.reached("debit", 1).await;
    rig.crash().await;
    sleep(LIFETIME).await;

    rig.restart().await;

    assert_eq!(rig.find::<Brief>().await.wait().await.unwrap().status(), Status::FailedManual);
    assert_eq!(rig.calls(), ["route", "debit"]);
}

async fn keys_that_were_never_in_doubt_or_last_forever_are_sent_again(db: TestDb) {
    let rig = slow_rig(db).await;
    rig.script("route", [Act::Unknown]);
    rig.script("debit", [Act::Retryable]);
    rig.script("post", [Act::Unknown]);

    assert_eq!(run_brief(&rig, "debit").await.status(), Status::Succeeded);
    assert_eq!(run_brief(&rig, "post").await.status(), Status::Succeeded);
}
