//! Searching, looking up and retrying in bulk, as an application does it without the console.

use std::assert_matches;

use saga_core::{
    SagaId, Status,
    operate::{BulkRetry, BulkRetryOptions, Filter, Search, SearchError, Summary},
};
use saga_tests::{
    TestDb,
    kiosk::{Buy, Fate, Kiosk},
    on_every_store, on_stores,
};

on_every_store!(search_pages_through_the_queue_that_needs_a_person);
on_stores!([memory]:
    search_takes_conditions_as_people_type_them,
    mistyped_condition_is_named,
    lookup_puts_an_id_before_a_key_and_prefers_an_exact_key,
    bulk_retry_of_a_search_counts_each_saga_once,
);

fn keys(sagas: &[Summary]) -> Vec<&str> {
    sagas.iter().map(|saga| saga.business_key.as_str()).collect()
}

/// Leaves two stopped sagas and one with a mismatch in the queue, and one saga outside it.
async fn kiosk_with_a_queue(db: &TestDb) -> Kiosk {
    let kiosk = Kiosk::open(db.engine().await).await;
    kiosk.buy("a-stuck", Fate::Refunded).await;
    kiosk.buy("b-mismatched", Fate::Delivered).await;
    kiosk.buy("c-fine", Fate::Delivered).await;
    kiosk.buy("d-stuck", Fate::Refunded).await;
    let mismatched = Filter::default().business_key("b-mismatched");
    let check = async |_: &saga_core::Outcome<Buy>| Ok(Some("the ledger disagrees".to_owned()));
    kiosk.engine.reconcile(&mismatched, check).await.unwrap();
    kiosk
}

async fn search_pages_through_the_queue_that_needs_a_person(db: TestDb) {
    let inspector = kiosk_with_a_queue(&db).await.engine.inspector();
    let queue = Search::default().status(Search::NEEDS_PERSON).oldest_first().limit(2);

    let first = inspector.search(&queue).await.unwrap();
    let second = inspector.search(&queue.after(first.next.unwrap())).await.unwrap();

    assert_eq!(keys(&first.sagas), ["a-stuck", "b-mismatched"]);
    assert_eq!(keys(&second.sagas), ["d-stuck"]);
    assert_eq!(second.next, None);
}

async fn search_takes_conditions_as_people_type_them(db: TestDb) {
    let kiosk = Kiosk::open(db.engine().await).await;
    kiosk.buy("done", Fate::Delivered).await;
    kiosk.buy("stuck", Fate::Refunded).await;
    kiosk.buy("paused", Fate::Paused).await;
    let any = Search::default;
    let searches: [(Search, &[&str]); 6] = [
        (any().status(Status::Running).status("succeeded"), &["paused", "done"]),
        (any().saga("BUY").step("Charge").version("v1"), &["paused", "stuck"]),
        (any().id_or_key(" stuck ").newer_than("1 Hour"), &["stuck"]),
        (any().id_or_key("stuck").status(Status::Running), &[]),
        (any().id_or_key("nothing"), &[]),
        (any().older_than("1h"), &[]),
    ];

    for (search, expected) in searches {
        let page = kiosk.engine.inspector().search(&search).await.unwrap();
        assert_eq!(keys(&page.sagas), expected, "{search:?}");
    }
}

async fn mistyped_condition_is_named(db: TestDb) {
    let inspector = Kiosk::open(db.engine().await).await.engine.inspector();
    let any = Search::default;
    let mistakes = [
        (any().saga("sell"), "`sell` is not a stored saga: there are [buy]"),
        (any().step("ship"), "`ship` is not a stored step: there are [charge, deliver]"),
        (any().older_than("3M"), "`3M` is not a clear age: write `min` or `months` for `M`"),
        (any().after("page 2"), "`page 2` is not the start of a page"),
        (any().limit(0), "`0` is not a page size from 1 to 1000"),
    ];

    for (search, message) in mistakes {
        let error = inspector.search(&search).await.unwrap_err();
        assert_matches!(error, SearchError::Invalid { .. });
        assert_eq!(error.to_string(), message);
    }
}

async fn lookup_puts_an_id_before_a_key_and_prefers_an_exact_key(db: TestDb) {
    let kiosk = Kiosk::open(db.engine().await).await;
    let plain = kiosk.buy("order", Fate::Delivered).await;
    let spaced = kiosk.buy(" order", Fate::Delivered).await;
    let keyed_by_an_id = kiosk.buy(plain.as_str(), Fate::Delivered).await;
    let lookup = async |text: &str| -> Vec<SagaId> {
        let found = kiosk.engine.inspector().lookup(text).await.unwrap();
        found.into_iter().map(|saga| saga.id).collect()
    };

    assert_eq!(lookup(plain.as_str()).await, [plain.clone(), keyed_by_an_id]);
    assert_eq!(lookup(" order").await, [spaced]);
    assert_eq!(lookup("order ").await, [plain]);
    assert_eq!(lookup("Order").await, []);
}

async fn bulk_retry_of_a_search_counts_each_saga_once(db: TestDb) {
    let kiosk = kiosk_with_a_queue(&db).await;
    kiosk.bank.open();
    let queue = Search::default().status(Search::NEEDS_PERSON).limit(1);
    let selection = kiosk.engine.inspector().select(&queue).await.unwrap();
    let mut progress = Vec::new();
    let options = BulkRetryOptions::new("the bank is back")
        .on_progress(|done: BulkRetry| progress.push((done.matched, done.retried)));

    let done = kiosk.engine.operator("ada").retry_all(selection, options).await.unwrap();

    assert_eq!((done.matched, done.retried), (3, 2));
    assert_eq!(progress, [(1, 1), (2, 2), (3, 2)]);
    assert_eq!(kiosk.outcome("d-stuck").await, Status::Compensated);
    assert_eq!(kiosk.bank.refunds(), ["a-stuck", "d-stuck"]);
}
