//! Retries, holds and their exits, from a node that has none of the saga's code.

use std::time::Duration;

use saga_core::{
    Engine, Error, Happening, Json, Refusal, RetryPolicy, Status,
    operate::{ActionKind, BulkRetryOptions, Filter, HoldExit},
};
use saga_tests::{
    TestDb,
    kiosk::{Fate, Kiosk},
    on_every_store, on_stores,
};
use tokio::time::{Instant, sleep};

on_every_store!(
    two_operators_and_the_retry_loop_racing_on_a_failed_refund_make_one_refund,
    each_exit_of_a_hold_has_its_effect_and_is_journalled,
);
on_stores!([memory]:
    hold_queues_callbacks_and_checks_its_token,
    bulk_retry_has_a_dry_run_and_a_rate,
);

async fn without_the_code(db: &TestDb) -> Engine {
    db.engine().await.build().await.unwrap()
}

async fn two_operators_and_the_retry_loop_racing_on_a_failed_refund_make_one_refund(db: TestDb) {
    let often = RetryPolicy::attempts(u32::MAX).max_delay(Duration::from_millis(80));
    let nodes = [without_the_code(&db).await, without_the_code(&db).await];
    let mut by_hand = 0;
    for round in 0..12 {
        let (kiosk, key) =
            (Kiosk::with(db.engine().await.retry(often)).await, format!("order-{round}"));
        let run = kiosk.start(&key, Fate::Refunded).await;
        let fails = async || run.snapshot().await.unwrap().status() == Status::Compensating;
        saga_tests::eventually("a failing refund", fails).await;
        let refund_by_hand = async |node: &Engine| {
            let operator = node.operator("ada");
            let token = operator.hold(run.id(), "paying it by hand").await.ok()?;
            kiosk.bank.refund(&key);
            sleep(Duration::from_millis(100)).await;
            let undone = HoldExit::MarkUndone { next: None };
            Some(operator.end_hold(run.id(), &token, undone, "paid").await.unwrap())
        };
        let retry = async {
            sleep(Duration::from_millis(round % 3 * 20)).await;
            kiosk.bank.open();
            kiosk.engine.operator("cy").retry(run.id(), "the bank is back").await
        };

        let (_, one, other) =
            tokio::join!(retry, refund_by_hand(&nodes[0]), refund_by_hand(&nodes[1]));

        assert_eq!(kiosk.outcome(&key).await, Status::Compensated);
        assert_eq!(kiosk.bank.refunds(), [key]);
        by_hand += one.iter().chain(&other).count();
        kiosk.engine.shutdown(saga_tests::PATIENCE).await;
    }
    assert!(by_hand > 0, "no operator ever won");
}

async fn each_exit_of_a_hold_has_its_effect_and_is_journalled(db: TestDb) {
    let (kiosk, node) = (Kiosk::open(db.engine().await).await, without_the_code(&db).await);
    let cases = [
        ("released", Fate::Refunded, HoldExit::Release, Status::FailedManual),
        ("retried", Fate::Refunded, HoldExit::Retry, Status::Compensated),
        ("undone", Fate::Refunded, HoldExit::MarkUndone { next: None }, Status::Compensated),
        ("resolved", Fate::Refunded, HoldExit::Resolve, Status::Resolved),
        ("applied", Fate::InDoubt, HoldExit::MarkApplied { next: None }, Status::Compensated),
        ("not applied", Fate::InDoubt, HoldExit::MarkNotApplied, Status::Compensated),
    ];
    let mut ids = Vec::new();
    for (key, fate, ..) in &cases {
        ids.push(kiosk.buy(key, *fate).await);
    }
    kiosk.bank.open();

    for (id, (key, _, exit, status)) in ids.iter().zip(cases) {
        let token = node.operator("ada").hold(id, "looking").await.unwrap();
        assert_eq!(kiosk.outcome(key).await, Status::ManualProcessing);
        let abandoned = node.operator("bo").end_hold(id, &token, exit, key).await.unwrap();

        assert_eq!(kiosk.outcome(key).await, status, "{key}");
        assert_eq!(abandoned == ["charge"], status == Status::Resolved);
        let history = node.inspector().report(id).await.unwrap().history;
        let acts = history.entries.iter().filter_map(|entry| match &entry.what {
            Happening::Operated { by, reason, .. } => Some((by.as_str(), reason.as_str())),
            _ => None,
        });
        assert_eq!(acts.collect::<Vec<_>>(), [("ada", "looking"), ("bo", key)]);
    }
    assert_eq!(kiosk.bank.refunds(), ["retried", "applied"]);
}

async fn hold_queues_callbacks_and_checks_its_token(db: TestDb) {
    let kiosk = Kiosk::open(db.engine().await).await;
    let id = kiosk.buy("order", Fate::Paused).await;
    let (ada, bo) = (kiosk.engine.operator("ada"), kiosk.engine.operator("bo"));
    let report = async || kiosk.engine.inspector().report(&id).await.unwrap();
    let held_by = |by: &str| Error::from(Refusal::Held { by: by.into() });
    assert_eq!(report().await.actions, [ActionKind::Cancel, ActionKind::Hold]);
    assert_eq!(ada.hold(&id, " ").await, Err(Error::Empty("reason")));

    let lost = ada.hold(&id, "looking").await.unwrap();
    let callback = report().await.resume_token.unwrap();
    kiosk.engine.resume_json(&callback, Json::new(&true).unwrap()).await.unwrap();
    sleep(Duration::from_secs(60)).await;

    assert_eq!(report().await.summary.status, Status::ManualProcessing);
    assert_eq!(bo.hold(&id, "me too").await, Err(held_by("ada")));
    assert_eq!(bo.retry(&id, "me too").await, Err(held_by("ada")));
    let token = bo.take_over(&id, "ada is away").await.unwrap();
    assert_eq!(ada.end_hold(&id, &lost, HoldExit::Resolve, "back").await, Err(held_by("bo")));
    for mark in [HoldExit::MarkNotApplied, HoldExit::MarkApplied { next: None }] {
        let unread = Refusal::UnreadCallback { step: "charge".into() };
        assert_eq!(bo.end_hold(&id, &token, mark, "no answer").await, Err(unread.into()));
    }
    bo.end_hold(&id, &token, HoldExit::Release, "it is fine").await.unwrap();
    assert_eq!(kiosk.outcome("order").await, Status::Succeeded);
}

async fn bulk_retry_has_a_dry_run_and_a_rate(db: TestDb) {
    let kiosk = Kiosk::open(db.engine().await).await;
    for number in 0..20 {
        kiosk.buy(&number.to_string(), Fate::Refunded).await;
    }
    kiosk.buy("needs a outcome", Fate::InDoubt).await;
    kiosk.buy("fine", Fate::Delivered).await;
    kiosk.bank.open();
    let (ada, stuck) =
        (kiosk.engine.operator("ada"), Filter::default().status(Status::FailedManual));

    let options = || BulkRetryOptions::new("the bank is back").per_second(10);

    let dry = ada.retry_all(&stuck, options().dry_run(true)).await.unwrap();
    assert_eq!((dry.matched, dry.retried, kiosk.bank.refunds().len()), (21, 20, 0));
    let began = Instant::now();
    let done = ada.retry_all(&stuck, options()).await.unwrap();

    assert_eq!((done, began.elapsed()), (dry, Duration::from_secs(2)));
    assert_eq!(kiosk.bank.refunds().len(), 20);
}
