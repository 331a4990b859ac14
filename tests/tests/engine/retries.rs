//! Error classes, backoff, time-outs and panics.

use std::io;

use crate::support::*;

on_stores!([memory]:
    failed_attempts_leave_no_trace_in_the_state,
    spent_retries_skip_a_step_that_did_not_happen,
    backoff_doubles_up_to_its_cap,
    long_first_delay_is_not_cut_to_the_default_cap,
    count_and_due_time_survive_a_restart,
    timed_out_attempt_is_dropped_and_retried_as_unknown,
    panic_turns_the_saga_back_without_a_retry,
    panic_while_a_timed_out_attempt_is_dropped_turns_the_saga_back,
    nearest_policy_counts,
    classified_error_keeps_its_class_and_its_sources,
);

async fn failed_attempts_leave_no_trace_in_the_state(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.script("pay", [Act::Retryable, Act::Unknown]);

    let done = rig.run(&["pay"]).await;

    assert_eq!(done.state().trail, ["create", "pay"]);
    assert_eq!(failures(done.history()), ["pay is busy", "pay went silent"]);
}

async fn spent_retries_skip_a_step_that_did_not_happen(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.always("pay", Act::Retryable);

    let done = rig.run(&["pay"]).await;

    assert_eq!(rig.calls(), ["create", "pay", "pay", "pay", "undo create"]);
    assert_eq!(done.failure().unwrap().cause(), Cause::Retryable);
}

fn gaps(calls: &[Call]) -> Vec<Duration> {
    calls.windows(2).map(|pair| pair[1].at - pair[0].at).collect()
}

#[track_caller]
fn assert_jittered(gap: Duration, full: Duration) {
    let rounding = Duration::from_millis(3);
    assert!(gap + rounding >= full / 2 && gap <= full + rounding, "{gap:?} for {full:?}");
}

async fn backoff_doubles_up_to_its_cap(db: TestDb) {
    let policy = RetryPolicy::attempts(12).first_delay(SECOND).max_delay(8 * SECOND);
    let rig = Rig::with(db, move |engine, _| engine.retry(policy)).await;
    rig.always("create", Act::Retryable);

    rig.run(&[]).await;

    let gaps = gaps(&rig.all_calls());
    assert_eq!(gaps.len(), 11);
    for (doublings, gap) in gaps.iter().enumerate() {
        assert_jittered(*gap, SECOND * (1 << doublings.min(3)));
    }
    assert!(gaps[3..].iter().any(|gap| gap.abs_diff(gaps[3]) > SECOND / 100), "no jitter");
}

async fn long_first_delay_is_not_cut_to_the_default_cap(db: TestDb) {
    let policy = RetryPolicy::attempts(2).first_delay(12 * MINUTE);
    let rig = Rig::with(db, move |engine, _| engine.retry(policy).poll_interval(MINUTE)).await;
    rig.script("create", [Act::Retryable]);

    rig.run(&[]).await;

    assert_jittered(gaps(&rig.all_calls())[0], 12 * MINUTE);
}

#[tokio::test(start_paused = true)]
async fn default_policy_retries_at_once_and_rides_out_hours() {
    let world = World::default();
    world.always("create", Act::Retryable);
    let engine = Engine::builder(saga_core::MemoryStore::new()).saga(Shop::new(&world));
    let engine = engine.lease(10 * MINUTE).poll_interval(MINUTE).build().await.unwrap();

    let run = engine.start::<Shop>(KEY, Order::default()).await.unwrap();

    assert_eq!(run.wait().await.unwrap().status(), Status::Compensated);
    let gaps = gaps(&world.all_calls());
    assert!(gaps[0] < SECOND / 5);
    assert!(gaps.iter().sum::<Duration>() > 120 * MINUTE);
}

async fn count_and_due_time_survive_a_restart(db: TestDb) {
    let policy = RetryPolicy::attempts(3).first_delay(20 * SECOND);
    let mut rig = Rig::with(db, move |engine, _| engine.retry(policy)).await;
    rig.always("pay", Act::Retryable);
    rig.start(&["pay"]).await;
    let second = rig.reached("pay", 2).await;
    let Some(Waiting::Retry { at }) = rig.snapshot().await.waiting() else { panic!("no backoff") };
    let due = Instant::now() + at.since(rig.engine.inspector().now());

    sleep(10 * SECOND).await;
    rig.restart().await;

    assert_eq!(rig.outcome().await.status(), Status::Compensated);
    let calls = rig.calls_of("pay");
    assert_eq!(calls.iter().map(|call| call.attempt).collect::<Vec<_>>(), [1, 2, 3]);
    assert!((calls[2].at - second.at).abs_diff(due - second.at) < SECOND / 100);
}

async fn timed_out_attempt_is_dropped_and_retried_as_unknown(db: TestDb) {
    let rig = Rig::with(db, |engine, _| engine.timeout(5 * SECOND)).await;
    rig.script("pay", [Act::Hang]);

    let done = rig.run(&["pay"]).await;

    let calls = rig.calls_of("pay");
    assert_eq!((done.status(), rig.peak("pay")), (Status::Succeeded, 1));
    assert_eq!(gaps(&calls)[0].as_secs(), 5);
    assert!(calls[1].last_attempt_unknown);
}

async fn panic_turns_the_saga_back_without_a_retry(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.always("look", Act::Panic);

    let done = rig.run(&["look"]).await;

    let failure = done.failure().unwrap();
    assert_eq!((failure.cause(), failure.message()), (Cause::Panicked, "look panicked"));
    assert_eq!(rig.calls(), ["create", "look", "undo create"]);
}

async fn panic_while_a_timed_out_attempt_is_dropped_turns_the_saga_back(db: TestDb) {
    struct MustCommit;

    impl Drop for MustCommit {
        fn drop(&mut self) {
            panic!("dropped without a commit");
        }
    }

    let rig = Rig::with(db, |engine, _| engine.timeout(SECOND)).await;
    rig.on("pay", async |_| {
        let _guard = MustCommit;
        std::future::pending().await
    });

    rig.start(&["pay"]).await;

    assert!(rig.reached("undo pay", 1).await.in_doubt);
    assert_eq!(rig.outcome().await.failure().unwrap().cause(), Cause::Panicked);
}

forward!(Plain: Query(query) next(Picky));
forward!(Picky: Query(query, retry = RetryPolicy::attempts(5), timeout = "3s") next());
scripted_saga!(
    Tuned(name = "tuned", version = 1, retry = RetryPolicy::attempts(2), timeout = "9s") {
        plain: Plain, picky: Picky
    }
);

async fn nearest_policy_counts(db: TestDb) {
    let rig = Rig::with(db, |engine, world| engine.saga(Tuned::new(world))).await;
    for (step, attempts, timeout) in [("picky", 5, 3 * SECOND), ("plain", 2, 9 * SECOND)] {
        rig.always(step, Act::Retryable);

        let run = rig.engine.start::<Tuned>(step, Order::via(&["picky"])).await.unwrap();
        run.wait().await.unwrap();

        let last = rig.all_calls().pop().unwrap();
        assert_eq!((&*last.name, last.attempt, last.remaining), (step, attempts, timeout));
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the gateway call failed")]
struct GatewayError(#[source] io::Error);

#[saga_executor(query, state = Order)]
struct Classifying;

impl Query for Classifying {
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        let kinds = [io::ErrorKind::ConnectionRefused, io::ErrorKind::TimedOut];
        let kind = kinds.get(step.attempt() as usize - 1).unwrap_or(&io::ErrorKind::InvalidInput);
        Err(GatewayError((*kind).into())).classify(|error| match error.0.kind() {
            io::ErrorKind::ConnectionRefused => ErrorClass::Retryable,
            io::ErrorKind::TimedOut => ErrorClass::Unknown,
            _ => ErrorClass::Fatal,
        })
    }
}

#[saga(name = "classified", version = 1, retry = RetryPolicy::attempts(9))]
struct Classified(#[start] Classifying);

async fn classified_error_keeps_its_class_and_its_sources(db: TestDb) {
    let engine = db.engine().await.saga(Classified(Classifying)).build().await.unwrap();

    let run = engine.start::<Classified>(KEY, Order::default()).await.unwrap();

    let done = run.wait().await.unwrap();
    let lines: Vec<_> = done.history().entries.iter().map(|one| one.what.to_string()).collect();
    let expected = [
        "started",
        "failed (retryable, will retry): the gateway call failed: connection refused",
        "failed (unknown, will retry): the gateway call failed: timed out",
        "failed (fatal): the gateway call failed: invalid input parameter",
    ];
    assert_eq!(lines, expected);
}
