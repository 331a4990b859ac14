use saga_core::{Outcome, Saga, Status, testing::Sweep};

use crate::{
    first,
    second::{AwaitApproval, Money, Order, Purchase, PurchaseV2},
    services::{Approval, Services},
};

async fn is_bought_once_or_not_at_all<S: Saga>(services: &Services, order: &Outcome<S>) {
    let (reserved, charged): (&[&str], &[&str]) = match order.status() {
        Status::Succeeded => (&["desk"], &["desk for 249.99"]),
        Status::Compensated => (&[], &[]),
        other => panic!("the order ended as {other}"),
    };
    assert_eq!(services.stock.booked(), reserved);
    assert_eq!(services.payments.booked(), charged);
}

#[tokio::test]
async fn second_release_finishes_what_the_first_has_stored_whatever_goes_wrong() {
    // In a real project this is a folder under version control, such as `tests/sagas`.
    let snapshots = tempfile::tempdir().unwrap();
    let desk = first::Order { item: "desk".to_owned(), price: 249.99 };
    Sweep::new(async || Services::default(), first::Purchase::new, desk)
        .answer::<first::AwaitApproval>(async |_, _| Approval { granted: true })
        .snapshot(snapshots.path())
        .check(is_bought_once_or_not_at_all)
        .await;

    let desk = Order { item: "desk".to_owned(), price: Money { cents: 24_999 } };
    let report = Sweep::new(async || Services::default(), PurchaseV2::new, desk)
        .configure(|services, engine| engine.saga(Purchase::new(services)))
        .answer::<AwaitApproval>(async |_, _| Approval { granted: true })
        .snapshot(snapshots.path())
        .check(is_bought_once_or_not_at_all)
        .await;

    assert!(report.unreached.is_empty() && report.unfinished.is_empty(), "{report}");
}
