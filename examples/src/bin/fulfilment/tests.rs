use saga_core::{Envelope, Status, testing::Sweep};
use saga_examples::Supplier;
use saga_store_seaorm::{Reply, Undone};

use crate::saga::{Fulfil, HandOver, Order, Reserve};

/// The participants, with the broker left out.
#[derive(Default)]
struct Far {
    stock: Supplier,
    carrier: Supplier,
}

#[tokio::test]
async fn stock_stays_reserved_only_for_a_parcel_that_has_left() {
    let reply = |booked: Result<_, saga_examples::SupplierError>| {
        booked.map_or_else(|refusal| Reply::refused(refusal.to_string()), |_| Reply::Done(()))
    };
    let desk = Order { item: "desk".to_owned() };
    let report = Sweep::new(async || Far::default(), |_| Fulfil::default(), desk)
        .answer::<Reserve>(async move |far, step| reply(far.stock.book(step.key(), "desk").await))
        .answer::<HandOver>(async move |far, step| {
            reply(far.carrier.book(step.key(), "desk").await)
        })
        .answer_revert::<Reserve>(async |far, step| {
            let undo = Envelope::from_headers(&step.messages()[0].headers).unwrap();
            far.stock.cancel(&undo.forward_key.unwrap()).await;
            Undone
        })
        .check(async |far, order| {
            let expected = usize::from(order.status() == Status::Succeeded);
            if order.status().is_finished() {
                assert_eq!(
                    (far.stock.booked().len(), far.carrier.booked().len()),
                    (expected, expected)
                );
            }
        })
        .await;
    assert!(report.unreached.is_empty(), "{report}");
}
