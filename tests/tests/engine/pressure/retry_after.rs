//! Delays that an error chooses, and budgets in time.

use super::*;

on_stores!([memory]:
    throttled_step_waits_once_and_keeps_its_key,
    wait_survives_a_restart,
    lasting_policy_tries_until_its_time_is_up,
    wait_past_the_budget_gives_up_at_once,
    time_in_a_queue_is_not_taken_from_the_budget,
);

async fn throttled_step_waits_once_and_keeps_its_key(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.script("pay", [Act::Throttled(30 * SECOND)]);
    rig.script("undo pay", [Act::Throttled(30 * SECOND)]);
    rig.always("look", Act::Fatal);

    assert_eq!(rig.run(&["pay", "look"]).await.status(), Status::Compensated);

    for name in ["pay", "undo pay"] {
        let [first, second] = &rig.calls_of(name)[..] else { panic!("{:?}", rig.calls()) };
        assert!((30 * SECOND..34 * SECOND).contains(&(second.at - first.at)));
        assert_eq!(first.key, second.key);
    }
}

async fn wait_survives_a_restart(db: TestDb) {
    let mut rig = Rig::new(db).await;
    rig.script("pay", [Act::Throttled(MINUTE)]);
    rig.start(&["pay"]).await;
    rig.backs_off().await;

    rig.restart().await;

    assert_eq!(rig.outcome().await.status(), Status::Succeeded);
    let calls = rig.calls_of("pay");
    assert!(calls[1].at - calls[0].at >= MINUTE);
}

async fn lasting_policy_tries_until_its_time_is_up(db: TestDb) {
    let policy = RetryPolicy::lasting(10 * MINUTE).first_delay(SECOND).factor(4.0).max_delay(HOUR);
    let rig = Rig::with(db, move |engine, _| engine.retry(policy)).await;
    rig.always("pay", Act::Retryable);

    assert_eq!(rig.run(&["pay"]).await.status(), Status::Compensated);

    let times: Vec<_> = rig.calls_of("pay").iter().map(|call| call.at).collect();
    assert_eq!((times[times.len() - 1] - times[0]).as_secs(), 600);
    for (pair, longest) in times.windows(2).zip([1, 4, 16, 64, 256].map(Duration::from_secs)) {
        assert!((longest / 2..=longest + SECOND / 10).contains(&(pair[1] - pair[0])));
    }
}

async fn wait_past_the_budget_gives_up_at_once(db: TestDb) {
    let rig = Rig::with(db, |engine, _| engine.retry(RetryPolicy::lasting(MINUTE))).await;
    rig.always("pay", Act::Throttled(HOUR));

    assert_eq!(rig.run(&["pay"]).await.status(), Status::Compensated);
    assert_eq!(rig.calls(), ["create", "pay", "undo create"]);
}

async fn time_in_a_queue_is_not_taken_from_the_budget(db: TestDb) {
    let policy = RetryPolicy::lasting(MINUTE).first_delay(4 * SECOND);
    let rig = Rig::with(db, move |engine, _| engine.retry(policy)).await;
    rig.script("reserve", [Act::Retryable, Act::Retryable]);
    let operator = rig.engine.operator("ops");
    rig.start(&["reserve"]).await;
    rig.backs_off().await;

    operator.pause_service("stock", "maintenance").await.unwrap();
    sleep(10 * MINUTE).await;
    operator.resume_service("stock").await.unwrap();

    assert_eq!(rig.outcome().await.status(), Status::Succeeded);
}
