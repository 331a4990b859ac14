use saga_core::{Saga, Status, testing::Sweep};
use saga_examples::Supplier;

use crate::{
    v1::{Approval, AwaitApproval, Order, Purchase, Services},
    v2::PurchaseV2,
};

async fn sweep<S: Saga<State = Order>>(saga: fn(&Services, &Supplier) -> S, sends_receipts: bool) {
    let participants = async || (Services::default(), Supplier::default());
    let report =
        Sweep::new(participants, move |(services, mail)| saga(services, mail), Order::new("desk"))
            .answer::<AwaitApproval>(async |_, _| Approval { granted: true })
            .check(async |(services, mail), order| {
                let bought: &[&str] = match order.status() {
                    Status::Succeeded => &["desk"],
                    Status::Compensated => &[],
                    other => panic!("the order ended as {other}"),
                };
                assert_eq!(services.stock.booked(), bought);
                assert_eq!(services.payments.booked(), bought);
                assert_eq!(mail.booked(), if sends_receipts { bought } else { &[] });
            })
            .await;
    assert!(report.unreached.is_empty() && report.unfinished.is_empty(), "{report}");
}

#[tokio::test]
async fn version_1_buys_once_or_not_at_all_whatever_goes_wrong() {
    sweep(|services, _| Purchase::new(services), false).await;
}

#[tokio::test]
async fn version_2_sends_one_receipt_for_each_purchase_whatever_goes_wrong() {
    sweep(PurchaseV2::new, true).await;
}
