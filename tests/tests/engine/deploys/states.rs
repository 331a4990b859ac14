//! States whose type has changed.

use std::collections::HashSet;

use super::*;

on_every_store!(
    old_node_leaves_a_new_field_to_a_new_node,
    renamed_field_makes_the_undo_wait_with_its_data_intact,
    earlier_revision_is_converted_and_a_later_one_waits,
);
on_stores!([memory]:
    null_is_not_data,
    field_that_is_declared_as_removed_may_go,
    start_is_repeated_across_a_revision,
    start_is_repeated_whatever_the_order_of_a_set,
    migration_drops_no_field,
    secret_stays_hidden_after_its_field_is_gone,
);

async fn old_node_leaves_a_new_field_to_a_new_node(db: TestDb) {
    let site = Site::new(db).await;
    let new = site.boot(added_field::saga).await;
    let token = site.pause::<added_field::Purchase>(&new, KEY).await;
    let old = site.boot(unchanged::saga).await;

    approve(&old, &token).await;

    site.ends(token.saga_id(), Status::Succeeded).await;
    assert_eq!(site.bank.books().shipped[0]["points"], 17);
    let history = site.report(token.saga_id()).await.history.to_string();
    assert_eq!(history.matches("left to another node").count(), 1, "{history}");
}

async fn renamed_field_makes_the_undo_wait_with_its_data_intact(db: TestDb) {
    let site = Site::new(db).await;
    let token = site.paused_by(unchanged::saga).await;
    let (id, new) = (token.saga_id(), site.boot(renamed_field::saga).await);

    new.cancel(id, "changed my mind").await.unwrap();

    assert_eq!(
        site.stranded(id).await,
        "no live node can read the state of `purchase`: this code would drop `auth`"
    );
    assert!(site.bank.books().undone.is_empty());
    let _rolled_back = site.boot(unchanged::saga).await;
    site.ends(id, Status::Compensated).await;
    assert!(site.bank.books().authorized.is_empty());
    assert_eq!(site.queue().await, []);
}

async fn earlier_revision_is_converted_and_a_later_one_waits(db: TestDb) {
    let site = Site::new(db).await;
    let first = site.paused_by(unchanged::saga).await;
    let new = site.boot_listening(second_revision::saga).await;
    let second = site.pause::<second_revision::Purchase>(&new, "second").await;
    let found = new.find::<second_revision::Purchase>(KEY).await.unwrap().unwrap();
    assert_eq!(found.snapshot().await.unwrap().state().price.cents, 900);

    new.cancel(first.saga_id(), "changed my mind").await.unwrap();
    site.ends(first.saga_id(), Status::Compensated).await;
    new.shutdown(PATIENCE).await;
    approve(&site.boot(unchanged::saga).await, &second).await;

    assert_eq!(site.bank.books().undone, [json!({"price": {"cents": 900}, "payment": "auth-1"})]);
    let reason = site.stranded(second.saga_id()).await;
    assert!(reason.ends_with("it has revision 2, which is newer than this code's"), "{reason}");
    let shown = site.report(second.saga_id()).await.state.unwrap();
    assert!(shown.as_str().contains(r#""price":{"cents":900}"#));
}

async fn null_is_not_data(db: TestDb) {
    saga_tests::release!(no_coupon {
        saga_tests::order!({ total: u32, auth: Option<String>, method: Method, address: Address });
    });
    let site = Site::new(db).await;
    let token = site.paused_by(unchanged::saga).await;

    approve(&site.boot(no_coupon::saga).await, &token).await;

    site.ends(token.saga_id(), Status::Succeeded).await;
}

async fn field_that_is_declared_as_removed_may_go(db: TestDb) {
    let site = Site::new(db).await;
    let token = site.paused_by(unchanged::saga).await;

    approve(&site.boot(declared_removal::saga).await, &token).await;

    site.ends(token.saga_id(), Status::Succeeded).await;
    assert_eq!(site.bank.books().shipped[0]["address"], json!({"city": "Oslo"}));
}

async fn start_is_repeated_across_a_revision(db: TestDb) {
    use second_revision::{Money, Order, Purchase};
    let site = Site::new(db).await;
    let token = site.paused_by(unchanged::saga).await;
    let (old, new) = (site.boot(unchanged::saga).await, site.boot(second_revision::saga).await);
    new.start::<Purchase>("second", Order::default()).await.unwrap();

    let same = new.start::<Purchase>(KEY, Order::default()).await;
    let other =
        new.start::<Purchase>(KEY, Order { price: Money { cents: 1 }, payment: None }).await;
    let by_old = old.start::<unchanged::Purchase>("second", Default::default()).await;

    assert_eq!(same.unwrap().id(), token.saga_id());
    assert_eq!(other.unwrap_err(), Error::KeyConflict { existing: token.saga_id().clone() });
    assert!(by_old.unwrap_err().to_string().contains("revision 2"));
}

async fn start_is_repeated_whatever_the_order_of_a_set(db: TestDb) {
    saga_tests::release!(sets {
        saga_tests::order!(#[serde(default)] { tags: Vec<std::collections::HashSet<u32>>, lines: Vec<u32> });
    });
    let engine = Site::new(db).await.boot(sets::saga).await;
    let order = |lines: [u32; 2]| sets::Order {
        tags: vec![(0..64).collect::<HashSet<_>>()],
        lines: lines.into(),
    };
    let start = async |lines| {
        engine.start::<sets::Purchase>(KEY, order(lines)).await.map(|run| run.id().clone())
    };
    let first = start([1, 2]).await.unwrap();

    assert_eq!(start([1, 2]).await, Ok(first.clone()));
    assert_eq!(start([2, 1]).await, Err(Error::KeyConflict { existing: first }));
    let digest = |lines| saga_core::Json::new(&order(lines)).unwrap().digest();
    assert_eq!(digest([1, 2]), digest([1, 2]));
    assert_ne!(digest([1, 2]), digest([2, 1]));
}

async fn migration_drops_no_field(db: TestDb) {
    let site = Site::new(db).await;
    let token = site.paused_by(added_field::saga).await;
    let builder = site.builder(unchanged::saga).await.saga(second_version::saga(&site.bank));
    let old = builder.build().await.unwrap();

    let moved =
        old.migrate::<unchanged::Purchase, second_version::Purchase>(token.saga_id(), |it| it);

    assert!(moved.await.unwrap_err().to_string().ends_with("would drop `points`"));
}

async fn secret_stays_hidden_after_its_field_is_gone(db: TestDb) {
    let site = Site::new(db).await;
    let token = site.paused_by(second_revision::saga).await;

    let _rolled_back = site.boot(unchanged::saga).await;

    assert!(!site.report(token.saga_id()).await.state.unwrap().as_str().contains("auth-1"));
}
