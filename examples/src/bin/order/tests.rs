use saga_core::{Saga, Status, testing::Sweep};
use saga_examples::scratch_store;

use crate::{
    participants::{Records, Services},
    saga::{Order, PlaceOrder},
};

#[tokio::test]
async fn an_order_is_paid_once_or_undone_whatever_goes_wrong() {
    let participants = async || {
        let (store, folder) = scratch_store().await.unwrap();
        let services = Services::open(&store).await.unwrap();
        services.stock.deliver("book", 10).await.unwrap();
        (services, folder)
    };
    let order = Order::new("ada", "book", 2, 3_800);
    let report = Sweep::new(participants, |(services, _)| PlaceOrder::new(services), order)
        .check(async |(services, _), order| {
            let records = services.records(order.business_key()).await.unwrap();
            let books = services.stock.available("book").await.unwrap();
            if order.status() == Status::Succeeded {
                assert_eq!((records, books), (Records::paid(), Some(8)));
            } else {
                assert_eq!((order.status(), books), (Status::Compensated, Some(10)));
                assert!(records.are_undone(), "{records:?}");
            }
        })
        .await;
    assert!(report.unreached.is_empty() && report.unfinished.is_empty(), "{report}");
}

#[test]
fn the_readme_shows_the_current_graph() {
    let readme = include_str!("../../../../README.md").replace("\r\n", "\n");
    let blocks = readme.split("```mermaid\n").skip(1);
    let shown: Vec<_> = blocks.filter_map(|rest| rest.split("```").next()).collect();
    let current = PlaceOrder::graph().mermaid();
    assert!(shown == [current.as_str()], "the README's one Mermaid block should be:\n{current}");
}
