use std::{assert_matches, time::Duration};

use saga_core::{
    Cause, Waiting,
    prelude::*,
    testing::{Fault, SagaTest},
};

use crate::{
    paying::{BILL, Bill, DAY, Gateway, Pay, PayBill},
    shop::{Charge, Event, Order, PlaceOrder, Reserve, Ship, Shop, Warn},
};

fn order(shop: &Shop) -> SagaTest<PlaceOrder> {
    let shop = shop.clone();
    SagaTest::new(move || shop.saga(), Order { cents: 500 })
}

fn bill(bill: Bill) -> SagaTest<PayBill> {
    SagaTest::new(|| Gateway::default().saga(), bill)
}

#[tokio::test]
async fn an_injected_error_gives_a_typed_history() {
    let shop = Shop::default();
    let done = order(&shop).inject::<Ship>(Fault::Fatal).finish().await;
    use Event::*;
    assert_eq!(
        done.events(),
        [Checked, Reserved, Charged { cents: 500 }, Warned, Refunded, Released]
    );
    shop.balances(&done).await;
}

#[tokio::test]
async fn crashes_in_both_directions_are_recovered() {
    let shop = Shop::default();
    let mut test = order(&shop);
    test.inject::<Charge>(Fault::Crash).inject::<Ship>(Fault::Fatal);
    let done =
        test.inject::<Warn>(Fault::Crash).inject_revert::<Reserve>(Fault::Crash).idle().await;
    assert_eq!(done.status(), Status::Compensated);
    assert_eq!(test.timeline().await.matches("recovered after a crash   <-- crash").count(), 3);
    shop.balances(&done).await;
}

#[tokio::test]
async fn a_forced_outcome_replaces_the_executor() {
    let shop = Shop::default();
    let mut test = order(&shop);
    test.force::<Charge>(|order, step| {
        order.cents = 1;
        Ok(step.next::<Ship>(Event::Charged { cents: 1 }))
    });
    let done = test.finish().await;
    assert_eq!((done.status(), done.state().cents), (Status::Succeeded, 1));
    assert_eq!(shop.books.lock().charged, 0);
}

#[tokio::test]
async fn hours_of_retries_end_with_a_person_who_can_retry() {
    let shop = Shop::default();
    let mut test = order(&shop);
    test.inject::<Charge>(Fault::Fatal);
    let stopped =
        test.force_revert::<Reserve>(|_, _| Err(NonFatalError::retryable("down"))).idle().await;
    assert_eq!(stopped.status(), Status::FailedManual);
    test.restore::<Reserve>()
        .engine()
        .await
        .operator("ada")
        .retry(stopped.id(), "up")
        .await
        .unwrap();
    let done = test.finish().await;
    assert_eq!(done.status(), Status::Compensated);
    shop.balances(&done).await;
}

#[tokio::test]
async fn a_callback_is_delivered_after_a_restart() {
    let mut test = bill(BILL);
    assert_matches!(test.restart().await.waiting(), Some(Waiting::Callback { .. }));
    assert_eq!(test.take_messages()[0].subject, "bills.pay");
    assert_eq!(test.resume::<Pay>(true).await, Delivery::Accepted);
    assert_eq!(test.resume::<Pay>(true).await, Delivery::Duplicate);
    assert_eq!(test.resume::<Pay>(false).await, Delivery::Stale);
    assert_eq!(test.idle().await.events(), ["ASKED", "PAID"]);
}

#[tokio::test]
async fn time_passes_only_as_far_as_asked() {
    let (mut test, minute) = (bill(BILL), Duration::from_secs(600));
    assert_eq!(test.advance(DAY - minute).await.status(), Status::Running);
    assert_eq!(test.advance(minute * 2).await.events(), ["ASKED", "VOIDED"]);
}

#[tokio::test]
async fn a_pause_without_end_returns_and_can_be_cancelled() {
    let mut test = bill(Bill { patience: None, ..BILL });
    assert_eq!(test.finish().await.waiting(), Some(Waiting::Callback { until: None }));
    let cancelled = test.cancel().await.unwrap();
    assert_eq!(cancelled.failure().unwrap().cause(), Cause::Cancelled);
}

#[tokio::test]
async fn early_and_doubled_callbacks_are_what_they_say() {
    for (fault, first, callbacks) in
        [(Fault::EarlyCallback, "callback", 1), (Fault::DoubledCallback, "paused", 2)]
    {
        let mut test = bill(BILL);
        test.answer::<Pay>(async |pause| pause.messages().len() == 1).inject::<Pay>(fault);
        assert_eq!(test.idle().await.status(), Status::Succeeded);
        let timeline = test.timeline().await;
        assert!(timeline.lines().nth(1).unwrap().contains(first), "{timeline}");
        assert_eq!(timeline.matches(" callback ").count(), callbacks, "{timeline}");
    }
}

#[test]
#[should_panic(expected = "`fatal` cannot happen to this method of `reserve`")]
fn a_fault_that_cannot_happen_is_refused() {
    order(&Shop::default()).inject_revert::<Reserve>(Fault::Fatal);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[should_panic(expected = "use plain #[tokio::test]")]
async fn several_threads_are_refused_with_the_fix() {
    bill(BILL).finish().await;
}
